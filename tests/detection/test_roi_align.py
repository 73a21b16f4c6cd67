import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.export import DisabledSafetyCheck
from jax.sharding import PartitionSpec as P

import jaxops
from tests import oracle
from tests.detection.pooling import random_boxes, with_transpose
from tests.meshes import KINDS, make_mesh, run_sharded
from tests.support import assert_same_bits, pattern, python_output, region_cases, temporary_mib

TOLERANCES = {"float64": 1e-12, "bfloat16": 2e-2, "float16": 2e-3}


@pytest.mark.parametrize("case", region_cases("roi_align"), ids=lambda case: str(case["shape"]))
def test_torchvisions_cases(any_implementation, case):
    features, boxes = pattern(case["shape"]), np.float32(case["boxes"])
    cotangent = pattern((len(boxes), *case["args"]["output_size"], features.shape[-1]))

    @jax.jit
    def run(features, boxes, cotangent):
        pool = functools.partial(jaxops.roi_align, boxes=boxes, **case["args"])
        return with_transpose(pool, features, cotangent)

    pooled, gradient = run(features, boxes, cotangent)
    np.testing.assert_allclose(pooled.ravel(), case["out"], atol=1e-4)
    np.testing.assert_allclose(gradient.ravel(), case["grad"], atol=1e-4)


@pytest.mark.parametrize(
    ("size", "channels", "n", "bins", "ratio", "aligned", "dtype"),
    [
        ((40, 52), 260, 9, (7, 7), 2, True, "float32"),
        ((300, 700), 1, 6, (28, 37), 0, True, "float32"),
        ((90, 70), 3, 4, (45, 33), 0, False, "float32"),
        ((200, 260), 3, 7, (2, 3), 1, True, "float32"),
        ((30, 33), 19, 140, (3, 2), 5, True, "float64"),
        ((21, 64), 24, 8, (5, 4), 0, True, "bfloat16"),
        ((9, 9), 7, 5, (20, 18), 2, False, "float16"),
        ((6, 5), 2, 3, (1, 1), 256, True, "float32"),
        # Pixels of 1 KiB or more are summed in one step, unless the box has many samples.
        ((40, 52), 256, 9, (7, 7), 2, True, "float32"),
        ((90, 12), 128, 6, (3, 4), 0, False, "float64"),
        ((9, 11), 512, 4, (18, 3), 1, True, "bfloat16"),
    ],
)
def test_a_pyramid_matches_numpy(
    implementation, x64, size, channels, n, bins, ratio, aligned, dtype
):
    rng, scales = np.random.default_rng(0), [1, 0.3]
    sizes = [size, (size[0] // 3, size[1] // 3)]
    maps = [rng.normal(size=(2, *sides, channels)).astype(jnp.dtype(dtype)) for sides in sizes]
    boxes = random_boxes(rng, (2, n), size, "float64" if dtype == "float64" else "float32")
    levels = rng.choice([0, 0, 0, 1, 1, 1, -1, 2], (2, n))
    cotangent = rng.normal(size=(2, n, *bins, channels)).astype(jnp.dtype(dtype))

    @jax.jit
    def run(maps, boxes, levels, cotangent):
        options = dict(spatial_scale=scales, sampling_ratio=ratio, aligned=aligned, levels=levels)
        return with_transpose(
            lambda m: jaxops.roi_align(m, boxes, bins, **options), maps, cotangent
        )

    pooled, gradients = jax.device_get(run(maps, boxes, levels, cotangent))
    assert {a.dtype.name for a in (pooled, *gradients)} == {dtype}
    tolerance = TOLERANCES.get(dtype, 2e-4)
    for i in range(2):
        options = scales, ratio, aligned, levels[i]
        expected = [
            oracle.roi_align([m[i] for m in maps], boxes[i], bins, *options),
            *oracle.roi_align_transpose(cotangent[i], sizes, boxes[i], *options),
        ]
        for got, wanted in zip([pooled, *gradients], expected, strict=True):
            np.testing.assert_allclose(np.float64(got[i]), wanted, rtol=tolerance, atol=tolerance)
    if dtype not in ("bfloat16", "float16"):
        back = sum(np.vdot(np.float64(m), g) for m, g in zip(maps, gradients, strict=True))
        assert np.vdot(np.float64(pooled), cotangent) == pytest.approx(back, rel=tolerance)


@pytest.mark.parametrize(
    ("dtype", "channels"), [("uint8", 3), ("uint8", 32), ("uint8", 1024), ("bool", 1)]
)
def test_bytes_give_float32(implementation, dtype, channels):
    rng = np.random.default_rng(0)
    image = rng.integers(0, 2 if dtype == "bool" else 256, (50, 61, channels)).astype(dtype)
    boxes = np.concatenate([random_boxes(rng, (5,), (50, 61)), np.float32([[0, 0, 61, 50]])])
    pooled = jaxops.roi_align(image, boxes, (17, 23))
    assert pooled.dtype == np.float32
    np.testing.assert_allclose(pooled, oracle.roi_align([image], boxes, (17, 23)), atol=5e-3)


def test_a_box_on_whole_pixels_is_an_exact_crop(implementation):
    features = pattern((9, 11, 3))
    features[1], features[:, 8] = np.nan, np.inf
    assert_same_bits(jaxops.roi_align(features, [[3, 2, 8, 9]], (7, 5))[0], features[2:, 3:8])


@pytest.mark.parametrize("ratio", [0, 2])
def test_a_nan_goes_only_where_it_is_read(implementation, ratio):
    features, cotangent = np.ones((12, 12, 4), np.float32), np.ones((1, 2, 2, 4), np.float32)
    features[3, 3, 1] = cotangent[0, 1, 0, 2] = np.nan
    boxes = np.float32([[2, 2, 10, 10]])
    pool = functools.partial(jaxops.roi_align, boxes=boxes, output_size=2, sampling_ratio=ratio)
    pooled, gradient = with_transpose(pool, features, cotangent)
    assert np.argwhere(np.isnan(pooled)).tolist() == [[0, 0, 0, 1]]
    (read,) = oracle.roi_align_transpose(np.isnan(cotangent), [(12, 12)], boxes, ratio=ratio)
    np.testing.assert_array_equal(np.isnan(gradient), read > 0)


@pytest.mark.parametrize("ratio", [0, 3])
@pytest.mark.parametrize("aligned", [False, True])
def test_wild_boxes(implementation, ratio, aligned):
    options = dict(output_size=2, sampling_ratio=ratio, aligned=aligned)
    nothing = [[np.nan, 0, 4, 4], [0, 0, np.inf, 4], [0, 0, 4, -np.inf], [-np.inf, 0, 4, 4]]
    nothing += [[50, 0, 60, 4], [0, -90, 4, -80], [1e30, 1e30, 2e30, 2e30], [-3e38, 0, 3e38, 4]]
    vast = [[0, 0, 1e30, 1e30], [-1e30, -1e30, 1e30, 1e30], [-1e30, 1, 1e30, 3], [1, -3e38, 3, 2]]
    plain = [[2, 2, 2, 2], [4, 3, 1, 1], [1, 1, 1, 4], [-5000, 1, 7000, 3], [0, 0, 9000, 9000]]
    boxes, features = np.float32(nothing + vast + plain), pattern((5, 6, 2)) + 1

    @jax.jit
    def run(features, boxes):
        def alone(box):
            pool = functools.partial(jaxops.roi_align, boxes=box[None], **options)
            return with_transpose(pool, features, jnp.ones((1, 2, 2, 2)))

        return jax.vmap(alone)(boxes)

    pooled, gradients = run(features, boxes)
    for results in pooled, gradients:
        assert not results[: len(nothing)].any() and abs(results[: -len(plain)]).max() < 1e-20
    expected = oracle.roi_align([features], np.float32(plain), (2, 2), 1, ratio, aligned)
    np.testing.assert_allclose(pooled[-len(plain) :, 0], expected, rtol=1e-3)
    assert not jaxops.roi_align(features * np.nan, nothing, **options).any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("ratio", [0, 2])
def test_boxes_as_large_as_their_dtype_allows(implementation, x64, dtype, ratio):
    most = np.finfo(dtype).max
    boxes = np.array([[0, 0, most, 4], [-most, -most, 4, 4], [most, 0, 0, 4]], dtype)
    pool = functools.partial(jaxops.roi_align, boxes=boxes, output_size=7, sampling_ratio=ratio)
    for result in with_transpose(pool, jnp.ones((8, 8, 1), dtype), jnp.ones((3, 7, 7, 1), dtype)):
        assert abs(result).max() < 1e-20


def test_a_sample_exactly_on_an_edge_counts(implementation):
    """Thirds are not exact, and these boxes put their outer samples on -1 and on 3."""
    boxes = np.float32([[-1.5, 0, 4.5, 1], [4.5, 0, -1.5, 1], [-1.75, 0, 4.25, 1]])
    pooled = jaxops.roi_align(np.ones((1, 3, 1), np.float32), boxes, 1, sampling_ratio=3)
    np.testing.assert_allclose(pooled.ravel(), [1, 1, 2 / 3], rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "n", "bins"),
    [((0, 4, 2), 2, 3), ((4, 4, 0), 2, 3), ((4, 4, 2), 0, 3), ((4, 4, 2), 2, 0)],
)
def test_empty_arrays(implementation, shape, n, bins):
    pool = functools.partial(jaxops.roi_align, boxes=[[-1, -1, 2, 2]] * n, output_size=bins)
    pooled, gradient = with_transpose(pool, jnp.ones(shape), jnp.ones((n, bins, bins, shape[-1])))
    assert gradient.shape == shape and not pooled.any() and not gradient.any()


def test_only_features_have_a_gradient(any_implementation):
    def total(fine, coarse, boxes, scale):
        options = dict(spatial_scale=[scale, 0.5], levels=[0, 1])
        return jaxops.roi_align([fine, coarse], boxes, 2, **options).sum()

    arguments = jnp.ones((4, 4, 1)), jnp.ones((2, 2, 1)), jnp.array([[0.0, 0, 4, 4]] * 2), 1.0
    coarse, boxes, scale = jax.grad(total, (1, 2, 3))(*arguments)
    assert coarse.ravel().tolist() == [1] * 4 and not boxes.any() and scale == 0
    of_bytes = jax.grad(lambda b: jaxops.roi_align(np.ones((4, 4, 1), np.uint8), b, 2).sum())
    assert not of_bytes(arguments[2]).any()


def test_arguments_as_people_write_them():
    fine, coarse = pattern((8, 8, 2)), pattern((4, 4, 2))
    boxes = np.float32([[1, 1, 6, 7], [0, 2, 8, 8], [0, 0, 8, 8]])
    tidy = jaxops.roi_align(
        [fine, coarse], boxes, (3, 3), spatial_scale=[1, 0.5], levels=np.int32([0, 1, -1])
    )
    loose = jax.jit(
        lambda level, scales: jaxops.roi_align(
            (fine, coarse),
            boxes.astype(int).tolist(),
            np.int64(3),
            spatial_scale=scales,
            sampling_ratio=-1,
            aligned=np.True_,
            levels=[0, level, 2**32],
        )
    )(np.uint8(1), np.array([1, 0.5]))
    assert_same_bits(loose, tidy)
    assert_same_bits(jaxops.roi_align([fine], boxes[:1], [3]), tidy[:1])


def test_more_levels_than_the_kernels_take():
    maps, options = [np.full((1, 1, 1), level, np.float32) for level in range(33)], {"levels": [32]}
    options["spatial_scale"] = [1] * 33
    with pytest.raises(ValueError, match="more than 32 levels"):
        jaxops.roi_align(maps, [[0, 0, 1, 1]], 1, implementation="ffi", **options)


def energy_gradient(pool):
    return jax.value_and_grad(lambda *arguments: (pool(*arguments) ** 2).sum())


def test_a_vmap_over_boxes_does_not_copy_a_shared_map(implementation):
    features = jax.ShapeDtypeStruct((2, 256, 256, 8), "float32")
    pool = jax.vmap(jax.vmap(lambda f, box: jaxops.roi_align(f, box[None], 2), (None, 0)))
    compiled = jax.jit(energy_gradient(pool)).lower(features, jnp.ones((2, 64, 4))).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < features.size * 4 / 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("specs", [(P("a"), P("a")), (P("a"), P("a", "b"))], ids=["outer", "both"])
def test_a_vmap_over_boxes_on_a_mesh(kernel, kind, specs):
    features, boxes = (
        pattern((2, 6, 7, 3)),
        random_boxes(np.random.default_rng(0), (2, 8, 3), (6, 7)),
    )
    step = energy_gradient(jax.vmap(jax.vmap(lambda f, b: jaxops.roi_align(f, b, 2), (None, 0))))
    results, text = run_sharded(step, make_mesh(kind, (2, 2), ("a", "b")), [features, boxes], specs)
    assert "jaxops_roi_align_transpose" in text
    whole = energy_gradient(lambda f, b: jaxops.roi_align(f, b.reshape(2, -1, 4), 2))
    for got, wanted in zip(results, whole(features, boxes), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.exhaustive
def test_gradients_have_the_same_bits_on_any_number_of_threads():
    script = """
import hashlib, jax, jaxops, numpy as np
from tests.detection.pooling import random_boxes, with_transpose
rng, digest = np.random.default_rng(0), hashlib.sha256()
for channels in (1, 3, 67, 256):
    boxes, features = random_boxes(rng, (300,), (120, 150)), np.zeros((120, 150, channels), "f")
    cotangent = rng.standard_normal((300, 9, 9, channels), "f")
    _, gradient = with_transpose(lambda f: jaxops.roi_align(f, boxes, 9), features, cotangent)
    digest.update(np.asarray(gradient).tobytes())
print(digest.hexdigest())
"""
    digests = {python_output("-c", script, NPROC=str(n), PJRT_NPROC=str(n)) for n in (1, 2, 7)}
    assert len(digests) == 1


@pytest.mark.parametrize("channels", [1, 19, 40])
def test_the_gradient_of_large_boxes_with_few_samples(implementation, channels):
    """Most tiles lie between the samples, and some samples lie on the edges of tiles."""
    rng, size = np.random.default_rng(0), (150, 700)
    boxes = np.concatenate([random_boxes(rng, (30,), size), np.float32([[0, 0, 512, 128]])])
    cotangent = rng.standard_normal((31, 2, 4, channels), "f")
    pool = functools.partial(jaxops.roi_align, boxes=boxes, output_size=(2, 4), sampling_ratio=1)
    _, gradient = with_transpose(pool, np.zeros((*size, channels), "f"), cotangent)
    (expected,) = oracle.roi_align_transpose(cotangent, [size], boxes, ratio=1)
    np.testing.assert_allclose(gradient, expected, atol=5e-4)


def test_the_mean_of_a_very_large_box(implementation):
    pooled = jaxops.roi_align(np.full((2000, 2000, 1), 0.7, "f"), [[0, 0, 2000, 2000]], 1)
    assert pooled.item() == pytest.approx(0.7, rel=1e-4)


def test_an_enlargement_to_more_bins_than_a_block_has(implementation):
    features, boxes = pattern((9, 12, 3)), np.float32([[-1, 0.5, 12, 8]])
    cotangent = pattern((1, 301, 450, 3))
    pool = functools.partial(jaxops.roi_align, boxes=boxes, output_size=(301, 450))
    pooled, gradient = with_transpose(pool, features, cotangent)
    np.testing.assert_allclose(pooled, oracle.roi_align([features], boxes, (301, 450)), atol=1e-5)
    (expected,) = oracle.roi_align_transpose(cotangent, [(9, 12)], boxes)
    np.testing.assert_allclose(gradient, expected, rtol=1e-4)


@pytest.mark.parametrize(("batch", "bins"), [((), 2048), ((64,), 256)])
def test_the_gradient_of_an_enlargement_holds_less_than_its_bins(implementation, batch, bins):
    def gradient(cotangent, boxes):
        features = jnp.zeros((*batch, bins // 4, bins // 4, 3))
        return with_transpose(lambda f: jaxops.roi_align(f, boxes, bins), features, cotangent)[1]

    assert temporary_mib(gradient, (*batch, 1, bins, bins, 3), (*batch, 1, 4)) < 48


def test_pyramid_levels():
    sides = np.float32([1, 111.9, 112, 223.9, 224, 447.9, 448, 1e30])
    boxes = np.stack([0 * sides, 0 * sides, sides, sides], -1)
    assert_same_bits(jaxops.pyramid_levels(boxes), np.int32([0, 0, 1, 1, 2, 2, 3, 3]))
    levels = jax.jit(lambda b: jaxops.pyramid_levels(b, 3, 7, canonical_size=56, canonical_level=3))
    assert levels(boxes[None]).tolist() == [[0, 0, 1, 1, 2, 2, 3, 4]]
    empty = [[5, 5, 5, 900], [900, 900, 0, 0], [0, 0, np.nan, 900], [0, 0, np.inf, 0]]
    assert jaxops.pyramid_levels([*empty, [10, 0, 122, 448]]).tolist() == [0, 0, 0, 0, 2]
    assert jaxops.pyramid_levels([]).shape == (0,)


@pytest.mark.parametrize(
    "numbers", [(2, 3, 4, 5), (3, 4, 5), (5, 4, 3), (0, 1), (4, 5, 6, 7)], ids=str
)
def test_a_pyramid_chooses_each_level_from_the_scales(any_implementation, numbers):
    sides = np.float32([9, 111, 112, 223, 224, 447, 448, 900, 2000])
    maps = [np.full((2048 >> max(k, 3),) * 2 + (1,), k, "f") for k in numbers]
    boxes, scales = np.outer(sides, np.float32([0, 0, 1, 1])), [1.02 * 2.0**-k for k in numbers]
    pooled = jaxops.roi_align(maps, boxes, 8, spatial_scale=scales, aligned=False)[:, 0, 0, 0]
    expected = np.clip([0, 2, 3, 3, 4, 4, 5, 6, 7], min(numbers), max(numbers))
    np.testing.assert_allclose(pooled, expected, rtol=1e-4)


@pytest.mark.exhaustive
@pytest.mark.parametrize("batch", ["symbolic", "padded"])
def test_a_huge_bin_keeps_its_mean_whatever_is_beside_it(implementation, batch):
    features, boxes = np.full((1, 2000, 3000, 1), 0.7, "f"), np.full((1, 7001, 4), np.nan, "f")
    boxes[0, 3] = 0, 0, 3000, 2000
    pool = jax.jit(lambda *operands: jaxops.roi_align(*operands, 1))
    if batch == "symbolic":
        boxes, (size,) = boxes[:, :4], jax.export.symbolic_shape("batch")
        types = [jax.ShapeDtypeStruct((size, *x.shape[1:]), "f") for x in (features, boxes)]
        checks = [
            *jaxops.export_checks(),
            DisabledSafetyCheck.custom_call("host_jaxops_roi_align_v1"),
        ]
        pool = jax.export.export(pool, disabled_checks=checks)(*types).call
    assert pool(features, boxes)[0, 3].item() == pytest.approx(0.7, abs=1e-3)


@pytest.mark.exhaustive
@pytest.mark.parametrize("bins", [1, 3])
def test_more_samples_than_float32_has_halves_for(implementation, bins):
    width = 2**23 + 2 * bins
    pooled = jaxops.roi_align(np.ones((1, width, 1), "f"), [[0, 0, width, 1]], (1, bins))
    np.testing.assert_allclose(pooled, 1, atol=1e-3)
