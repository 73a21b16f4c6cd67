"""`connected_components`, `remove_small_components` and `measure_labels`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from benchmarks.patterns import PATTERNS
from tests import oracle
from tests.back_ends import FFI, LAX_FORM
from tests.catalog import run_together
from tests.meshes import make_mesh, run_sharded
from tests.support import INT32_MAX, INT32_MIN, assert_same_bits, temporary_mib


def assert_labels(found, images, connectivity):
    expected = [oracle.connected_components(image, connectivity) for image in images]
    for got, wanted in zip(found, zip(*expected, strict=True), strict=True):
        assert_same_bits(got, np.stack(wanted))


def random_maps(count, sides, seed=0):
    """From nearly empty to full, of one to three classes, and half of them in blocks."""
    rng = np.random.default_rng(seed)

    def one(k):
        values = rng.integers(1, 2 + k % 3, sides) * (rng.random(sides) < rng.uniform(0.1, 1.1))
        return values[tuple(np.indices(sides) // (1 + 2 * (k % 2)))]

    return np.uint8([one(k) for k in range(count)])


@pytest.mark.parametrize("connectivity", [4, 8, 6, 18, 26])
def test_random_maps_of_classes(implementation, connectivity):
    shapes = [(37, 70), (65, 1), (1, 130)] if connectivity in (4, 8) else [(4, 34, 35), (9, 1, 5)]
    label = functools.partial(jaxops.connected_components, connectivity=connectivity)
    batches = [random_maps(24, sides) for sides in shapes]
    for images, found in zip(batches, run_together([(label, [x]) for x in batches]), strict=True):
        assert_labels(found, images, connectivity)


@pytest.mark.parametrize("side", [201, pytest.param(640, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("connectivity", [4, 8])
def test_hard_patterns(implementation, connectivity, side):
    masks = np.stack([make(side) for make in PATTERNS.values()])
    masks = np.concatenate([masks, masks[:, ::-1].swapaxes(1, 2)])
    found = jaxops.connected_components(masks, connectivity)
    assert_labels(found, masks, connectivity)
    assert found.count[list(PATTERNS).index("a spiral")] == 1


@pytest.mark.parametrize(
    ("sides", "connectivity"), [((600, 501), 8), ((40, 90, 70), 18), ((2, 400, 300), 26)]
)
def test_one_image_that_the_threads_share(sides, connectivity):
    for image in random_maps(4, sides):
        assert_labels(jaxops.connected_components(image[None], connectivity), [image], connectivity)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.parametrize("side", [1024, 3238])
def test_hard_patterns_at_full_size(name, side):
    from scipy import ndimage

    labels, count = jaxops.connected_components(mask := PATTERNS[name](side), 4)
    expected, expected_count = ndimage.label(mask)
    assert np.array_equal(labels, expected) and count == expected_count


def test_pixels_are_compared_by_all_their_bits(implementation, x64):
    cases = []
    for dtype in ("int8", "uint16", "int32", "uint64"):
        top = np.array(1, dtype) << np.array(8 * np.dtype(dtype).itemsize - 1, dtype)
        image = np.array([[top, top, top + 1, 1, 0, top]], dtype)
        cases.append((lambda x: jaxops.connected_components(x, 4).labels, [image]))
    assert np.concatenate(run_together(cases)).tolist() == [[1, 1, 2, 3, 0, 4]] * 4


def test_masks_as_people_hold_them():
    mask = random_maps(1, (9, 11))[0] > 0
    expected = jaxops.connected_components(mask, 4).labels
    assert expected.max() > 1
    for form in np.uint8(mask) * 255, np.int64(mask) * -3, jnp.asarray(mask, "int4"):
        assert_same_bits(jaxops.connected_components(form, np.int8(4)).labels, expected)


@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 0, 4), (2, 3, 0)])
def test_no_images_or_no_pixels(implementation, shape):
    labels, count = jaxops.connected_components(np.ones(shape, bool), 8)
    assert labels.shape == shape and count.tolist() == [0] * shape[0]
    assert jaxops.measure_labels(labels, 2).areas.tolist() == [[0, 0]] * shape[0]
    assert jaxops.distance_transform(labels).shape == shape


@pytest.mark.parametrize("connectivity", [4, 26])
def test_removing_small_components(implementation, connectivity):
    images = random_maps(12, (40, 70) if connectivity == 4 else (3, 9, 40))
    least = np.int32([1, 2, 3, 5, 9, 40] * 2)
    kept = jax.jit(jaxops.remove_small_components, static_argnums=2)(images, least, connectivity)
    pairs = zip(images, least, strict=True)
    assert_same_bits(
        kept, np.stack([oracle.remove_small_components(*p, connectivity) for p in pairs])
    )
    assert (kept != images).any() and kept.any()


@pytest.mark.parametrize(
    ("min_area", "kept"),
    [
        (2, 5),
        (2.0, 5),
        (2.0000000001, 3),
        (np.uint8(3), 3),
        (jnp.float16(2.5), 3),
        (-1, 6),
        (2**70, 0),
        (np.inf, 0),
    ],
)
def test_min_area_as_people_write_it(min_area, kept):
    mask = np.array([[1, 0, 1, 1, 0, 1, 1, 1]], bool)
    assert jaxops.remove_small_components(mask, min_area, 4).sum() == kept


@pytest.mark.parametrize("sides", [(70, 37), (3, 34, 40), (400, 700)])
def test_measures(implementation, sides):
    labels = np.int32(random_maps(4, sides)) * 3 - 2
    labels[0].flat[:3] = INT32_MIN, INT32_MAX, 6
    found = jaxops.measure_labels(labels, 6, rank=len(sides))
    areas, windows, centroids = zip(*(oracle.measure_labels(x, 6) for x in labels), strict=True)
    assert_same_bits(found.areas, np.stack(areas))
    assert_same_bits(found.windows, np.stack(windows))
    np.testing.assert_allclose(found.centroids, centroids, 3e-7)


def test_windows_are_those_of_mask_windows():
    labels = jaxops.connected_components(random_maps(1, (12, 15))[0], 4).labels
    masks = labels == np.arange(1, 41)[:, None, None]
    assert_same_bits(jaxops.measure_labels(labels, 40).windows, jaxops.mask_windows(masks))


def test_a_centroid_whose_sum_passes_32_bits(implementation):
    labels = np.ones((2, 100_001), "int32")
    labels[1, :7] = 0
    found = jaxops.measure_labels(labels, 1)
    np.testing.assert_allclose(found.centroids, oracle.measure_labels(labels, 1)[2], 3e-7)


def test_labels_beyond_int32_are_ignored():
    for dtype in ("int64", "uint64"):
        labels = np.array([[1, 2**32 + 1, 2**32 + 2]], dtype)
        assert jaxops.measure_labels(labels, 2).areas.tolist() == [1, 0]
        with jax.enable_x64(True):
            assert jaxops.measure_labels(jnp.asarray(labels), 2).areas.tolist() == [1, 0]


def test_under_grad_they_act_as_constants():
    def loss(logits):
        mask = jaxops.remove_small_components(logits > 0, 2, 4)
        labels, count = jaxops.connected_components(mask, 4)
        return (logits * labels).sum() * jaxops.measure_labels(labels, 1).centroids[0, 0] / count

    assert jax.grad(loss)(np.float32([[1, -1, 2, 3]])).tolist() == [[0, 0, 3, 3]]


@pytest.mark.parametrize("implementation", [FFI, LAX_FORM], indirect=True)
def test_memory_follows_the_pixels(implementation):
    def step(mask):
        return jaxops.connected_components(mask, 8), jaxops.distance_transform(mask)

    assert temporary_mib(step, jax.ShapeDtypeStruct((2048, 2048), bool)) < 4 * 80


@pytest.mark.parametrize("kind", ["auto", "explicit"])
def test_a_sharded_batch_without_vmap(kind):
    def step(masks):
        kept = jaxops.remove_small_components(masks, np.arange(8), 4)
        labels, count = jaxops.connected_components(kept, 4)
        return (
            count,
            jaxops.measure_labels(labels, 5),
            jaxops.distance_transform(kept, spacing=(1, 2)),
        )

    masks = random_maps(8, (9, 11))
    found, _ = run_sharded(step, make_mesh(kind), [masks], [jax.P("data")])
    jax.tree.map(assert_same_bits, found, jax.jit(step)(masks))
