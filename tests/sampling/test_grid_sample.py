import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests import oracle
from tests.sampling.gradients import TOLERANCES, sampled, with_gradients
from tests.support import assert_same_bits, pattern, python_output, sampling_cases, temporary_mib

PADDINGS = ["zeros", "border", "reflection"]


def assert_matches_numpy(image, grid, **options):
    rng = np.random.default_rng(1)
    cotangent = rng.normal(size=(*grid.shape[:-1], image.shape[-1])).astype(image.dtype)
    results = sampled(image, grid, cotangent, **options)
    assert [r.dtype for r in results] == [image.dtype, image.dtype, grid.dtype]
    expected = oracle.grid_sample_with_gradients(image, grid, cotangent, **options)
    tolerance = TOLERANCES.get(image.dtype.name, 2e-4)
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(np.float64(got), wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("part", range(4))
def test_pytorchs_cases(any_implementation, part):
    cases = sampling_cases("grid_sample")[part::4]
    assert len(cases) == 9
    for case in cases:
        image, grid = pattern(case["shape"]), np.float32(case["grid"])
        results = sampled(image, grid, pattern((*grid.shape[:-1], image.shape[-1])), **case["args"])
        for got, name in zip(results, ("out", "grad_image", "grad_grid"), strict=True):
            np.testing.assert_allclose(got.ravel(), case[name], atol=2e-4)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("padding_mode", PADDINGS)
@pytest.mark.parametrize("shape", [(4, 8, 3), (2, 1, 5, 1)], ids=["image", "volume"])
def test_every_mode_on_whole_pixels_ties_and_clamps(implementation, mode, padding_mode, shape):
    """Sixteenths are exact, and often fall on a pixel, halfway between two, or on an edge."""
    rng = np.random.default_rng(0)
    image, grid = rng.standard_normal(shape, "f"), rng.integers(-56, 57, (150, len(shape) - 1)) / 16
    grid[:100] = rng.integers(-16, 17, grid[:100].shape) / 16
    frames = list(itertools.product([False, True], repeat=2))
    # Each frame meets each mode and each padding, but not each of their pairs in both ranks.
    for align_corners, normalized in frames[::3] if len(shape) == 3 else frames[1:3]:
        options = dict(mode=mode, padding_mode=padding_mode, align_corners=align_corners)
        scaled = np.float32(grid if normalized else 4 * grid + 2)
        assert_matches_numpy(image, scaled, normalized=normalized, **options)


@pytest.mark.parametrize(
    ("shape", "points", "dtype"),
    [
        ((13, 9, 1), (700,), "float32"),
        ((13, 9, 2), (3, 5, 20), "float64"),
        ((7, 11, 4), (), "float16"),
        ((5, 6, 19), (9, 31), "bfloat16"),
        ((5, 6, 64), (150,), "float32"),
        ((3, 2, 133), (40,), "float32"),
        ((3, 4, 5, 9), (90,), "float64"),
        ((3, 4, 5, 1), (90,), "bfloat16"),
        ((1, 1, 3), (1200,), "float32"),
    ],
)
def test_shapes_and_dtypes(implementation, x64, shape, points, dtype):
    rng = np.random.default_rng(0)
    grid = rng.uniform(-1.3, 1.3, (*points, len(shape) - 1))
    image = rng.normal(size=shape).astype(jnp.dtype(dtype))
    assert_matches_numpy(image, grid if dtype == "float64" else np.float32(grid))


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize(
    ("channels", "dtype"),
    [(1, "float32"), (1, "uint8"), (1, "float16"), (3, "float32"), (3, "uint8"), (21, "float32")],
)
def test_a_warp_that_mostly_stays_inside(kernel, mode, channels, dtype):
    """Long runs of points lie inside, up to the last pixel, and their count is odd."""
    rng = np.random.default_rng(0)
    image = rng.integers(0, 256, (23, 71, channels)).astype(dtype)
    y, x = np.meshgrid(np.arange(-1, 23.5, 0.375), np.arange(-1, 72, 0.625), indexing="ij")
    grid = np.float32(np.stack([x, y + x // 16 / 8], -1))[1:]
    options = {"mode": mode, "normalized": False, "align_corners": True}
    expected = oracle.grid_sample(np.float64(image), grid, **options)
    samples = np.float64(jaxops.grid_sample(image, grid, **options))
    np.testing.assert_allclose(samples, expected, rtol=TOLERANCES.get(dtype, 1e-6))


@pytest.mark.parametrize("padding_mode", PADDINGS)
@pytest.mark.parametrize("shape", [(0, 4, 2), (3, 0, 1, 1), (4, 4, 0), (1, 1, 2)])
def test_sides_of_0_and_1(implementation, padding_mode, shape):
    grid = np.float32(np.random.default_rng(0).uniform(-2, 2, (7, len(shape) - 1)))
    assert_matches_numpy(pattern(shape) + 1, grid, padding_mode=padding_mode, align_corners=True)


def test_no_points(implementation):
    assert_matches_numpy(pattern((3, 4, 2)), np.zeros((5, 0, 2), np.float32))


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("uint8", 32), ("bool", 1)])
def test_bytes_give_float32(implementation, dtype, channels):
    rng = np.random.default_rng(0)
    image = rng.integers(0, 2 if dtype == "bool" else 256, (9, 8, channels)).astype(dtype)
    grid, cotangent = np.float32(rng.uniform(-1.2, 1.2, (70, 2))), pattern((70, channels))
    result, of_grid = with_gradients(functools.partial(jaxops.grid_sample, image), cotangent, grid)
    expected, _, wanted = oracle.grid_sample_with_gradients(image, grid, cotangent)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, expected, atol=1e-3)
    np.testing.assert_allclose(of_grid, wanted, rtol=1e-4, atol=2e-2)


def test_a_wide_bfloat16_image_is_sampled_at_the_right_place(implementation):
    image = jnp.asarray(np.arange(2000) % 101, "bfloat16").reshape(1, -1, 1)
    grid = np.float32(np.stack([(2 * np.arange(2000) + 1) / 2000 - 1, np.zeros(2000)], -1))
    np.testing.assert_allclose(
        np.float32(jaxops.grid_sample(image, grid)), np.float32(image[0]), atol=0.03
    )


@pytest.mark.parametrize("padding_mode", PADDINGS)
@pytest.mark.parametrize(("mode", "channels"), [("bilinear", 1), ("bilinear", 5), ("nearest", 1)])
def test_wild_points(implementation, mode, padding_mode, channels):
    wild = [[np.nan, 0], [0, np.inf], [-np.inf, np.nan], [0.5, -np.inf]]
    huge = [[3e38, 0], [-3e38, 3e38], [0, 2.0**31], [-(2.0**32), 1e20]]
    image, grid = pattern((4, 6, channels)) + 1, np.float32(wild + huge)
    cotangent = np.float32([[np.nan]] * 4 + [[1]] * 4).repeat(channels, 1)
    result, of_image, of_grid = sampled(
        image, grid, cotangent, mode=mode, padding_mode=padding_mode
    )
    assert not result[:4].any() and not of_grid[:4].any() and np.isfinite(of_grid).all()
    assert of_image.sum() == pytest.approx(0 if padding_mode == "zeros" else 4 * channels)
    assert not result.any() if padding_mode == "zeros" else (result[4:] >= 1).all()


@pytest.mark.parametrize("channels", [1, 3, 20])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_a_nan_goes_only_where_it_is_read(implementation, mode, channels):
    image = np.full((2, 4, 4, channels), np.nan, np.float32)
    image[1, 1:3, 1:3] = 1
    grid = np.float32([[[5, 5], [-3, 1]], [[1.25, 1.5], [1, 1]]])
    options = dict(mode=mode, normalized=False, align_corners=True)
    result, _, of_grid = sampled(image, grid, np.ones((2, 2, channels), "f"), **options)
    assert not result[0].any() and (result[1] == 1).all() and not of_grid.any()


def test_a_third_derivative_in_a_volume(implementation):
    """The value is x * y * z, whose only third derivative is the mixed one."""
    volume = np.float32(np.indices((3, 3, 3)).prod(0))[..., None]

    def value(point):
        return jaxops.grid_sample(volume, point, normalized=False, align_corners=True)[0]

    third = jax.jit(jax.jacrev(jax.jacfwd(jax.grad(value))))(np.float32([0.25, 1.5, 0.75]))
    expected = [len({i, j, k}) == 3 for i, j, k in np.ndindex(3, 3, 3)]
    np.testing.assert_allclose(third.ravel(), expected, atol=1e-6)


def test_a_vmap_over_grids_does_not_copy_a_shared_image(implementation):
    def step(image, grids):
        warp = jax.vmap(jaxops.grid_sample, (None, 0))
        return jax.grad(lambda *a: (warp(*a) ** 2).sum(), (0, 1))(image, grids)

    assert temporary_mib(step, (512, 512, 8), (64, 5, 2)) < 4


@pytest.mark.parametrize("grids_axes", list(itertools.product((None, 0), repeat=3)), ids=str)
def test_nested_vmaps_that_share_a_grid(implementation, grids_axes):
    rng, batch = np.random.default_rng(0), (2, 3, 4)
    images = np.float32(rng.integers(-8, 9, (*batch, 5, 6, 2)))
    ones = [1 if axis is None else n for axis, n in zip(grids_axes, batch, strict=True)]
    grids = np.float32(2 * rng.integers(-20, 20, (*ones, 19, 2)) + 1) / 32
    nested = jaxops.grid_sample
    for axis in reversed(grids_axes):
        nested = jax.vmap(nested, (0, axis))

    def with_copies(images, grids):
        return jaxops.grid_sample(images, jnp.broadcast_to(grids, (*batch, 19, 2)))

    def results(function):
        samples, pull_back = jax.vjp(function, images, grids)
        return samples, *pull_back(jnp.sign(samples))

    shared = jax.jit(lambda: results(lambda images, grids: nested(images, grids.squeeze())))()
    for got, wanted in zip(shared, jax.jit(lambda: results(with_copies))(), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("grids_axes", [(None, None), (0, None), (None, 0)], ids=str)
def test_a_vmap_over_images_does_not_copy_a_shared_grid(kernel, grids_axes):
    warp = jax.vmap(jax.vmap(jaxops.grid_sample, (0, grids_axes[1])), (0, grids_axes[0]))
    grids = (*[8 for axis in grids_axes if axis == 0], 256, 256, 2)
    assert temporary_mib(warp, (8, 8, 16, 16, 1), grids) < 0.5


def test_arguments_as_people_write_them():
    image = pattern((3, 4, 2))
    tidy = jaxops.grid_sample(image, np.float32([[1, 2], [3, 0]]), normalized=False)
    loose = jax.jit(lambda x: jaxops.grid_sample(image, [(1, 2), [x, 0]], normalized=np.False_))
    assert_same_bits(loose(np.uint8(3)), tidy)
    assert_same_bits(jaxops.grid_sample(image, np.array([1, 2]), normalized=0), tidy[0])


@pytest.mark.exhaustive
def test_gradients_have_the_same_bits_on_any_number_of_threads():
    script = """
import hashlib, jax, jaxops, numpy as np
from tests.sampling.gradients import sampled
rng, digest = np.random.default_rng(0), hashlib.sha256()
for channels in (1, 3, 32, 37):
    shapes = (60, 70, channels), (30_000, 2), (30_000, channels)
    for result in sampled(*(rng.standard_normal(shape, "f") for shape in shapes)):
        digest.update(np.asarray(result).tobytes())
print(digest.hexdigest())
"""
    digests = {python_output("-c", script, NPROC=str(n), PJRT_NPROC=str(n)) for n in (1, 2, 7)}
    assert len(digests) == 1


@pytest.mark.parametrize("dtype", ["int4", "int8", "uint16", "int32", "uint32", "int64"])
def test_a_map_of_ids_keeps_every_bit(implementation, x64, dtype):
    rng, limits = np.random.default_rng(0), jnp.iinfo(dtype)
    ids = rng.integers(limits.min, limits.max, (2, 3, 5, 7, 2), endpoint=True).astype(dtype)
    ids[0, 0, 0, 0] = limits.min, limits.max
    places = np.arange(1.0, 1 + ids.size).reshape(ids.shape)
    for axes, padding in (2, "zeros"), (3, "border"):
        grid = rng.uniform(-1.3, 1.3, (*ids.shape[: 4 - axes], 99, axes))
        sample = functools.partial(jaxops.grid_sample, mode="nearest", padding_mode=padding)
        chosen = np.asarray(sample(places, grid), int)
        assert_same_bits(sample(ids, grid), np.insert(ids.ravel(), 0, 0)[chosen])


@pytest.mark.parametrize(("image", "points"), [((0, 3, 1), 2), ((2, 3, 0), 2), ((2, 3, 1), 0)])
def test_an_empty_map_of_ids(image, points):
    found = jaxops.grid_sample(np.ones(image, "int32"), np.zeros((points, 2)), mode="nearest")
    assert_same_bits(found, np.zeros((points, image[-1]), "int32"))


def test_ids_that_jax_would_narrow_are_refused():
    ids = np.array([[[2**31 - 1]]])
    assert jaxops.grid_sample(ids, [0, 0], mode="nearest").tolist() == [2**31 - 1]
    with pytest.raises(ValueError, match="image must fit int32"):
        jaxops.grid_sample(ids + 1, [0, 0], mode="nearest")
