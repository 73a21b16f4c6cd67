"""`interpolate` against its float64 oracle."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests import oracle
from tests.catalog import run_together
from tests.meshes import make_mesh, run_sharded
from tests.support import (
    DTYPES,
    INT32_MAX,
    INT32_MIN,
    assert_same_bits,
    random_bits,
    small_integers,
    temporary_mib,
)

METHODS = {
    "nearest": {"mode": "nearest"},
    "nearest-exact": {"mode": "nearest-exact"},
    "area": {"mode": "area"},
    **{
        f"{mode}{'-' * bool(option)}{option}": {"mode": mode, **({option: True} if option else {})}
        for mode in ("bilinear", "bicubic")
        for option in ("", "align_corners", "antialias")
    },
}
every_method = pytest.mark.parametrize("how", METHODS.values(), ids=METHODS)


def methods(*names):
    return pytest.mark.parametrize("how", [METHODS[name] for name in names], ids=names)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype("float32")


def assert_near(actual, expected, tolerance=3e-6):
    assert actual.shape == expected.shape
    scale = max(1, np.abs(expected).max())
    np.testing.assert_allclose(np.float64(actual), expected, rtol=0, atol=tolerance * scale)


def with_transpose(function):
    def run(image, terms):
        result, pull_back = jax.vjp(function, image)
        return result, *pull_back(terms)

    return run


def assert_like_the_oracle(cases, how, dtype="float32", tolerance=3e-6):
    """Each case is a shape, the result's sides, and any scale factors. Gradients count too."""
    calls, expected = [], []
    for shape, size, factors in cases:
        sizing = {"scale_factor": factors} if factors else {"size": size}
        image = noise(*shape).astype(dtype)
        result = oracle.interpolate(image, size, factors=factors, **how)
        terms = noise(*result.shape, seed=1).astype(dtype)
        resize = functools.partial(jaxops.interpolate, **sizing, **how)
        calls.append((with_transpose(resize), (image, terms)))
        expected += [
            result,
            oracle.interpolate_transpose(terms, shape, size, factors=factors, **how),
        ]
    for got, wanted in zip(jax.tree.leaves(run_together(calls)), expected, strict=True):
        assert got.dtype == dtype
        assert_near(got, wanted, tolerance)


@every_method
def test_values_and_gradients(implementation, how):
    cases = [
        ((2, 19, 23, 1), (45, 9), None),
        ((37, 11, 3), (10, 40), None),
        ((1, 7, 20), (3, 1), None),
        ((3, 13, 2), (7,), None),
        ((3, 6, 4, 1), (7, 2, 4), None),
        ((10, 21, 4), (10, 6), (1.05, 0.3)),
    ]
    assert_like_the_oracle(cases, how)


@every_method
@pytest.mark.exhaustive
def test_random_sides_and_channels(implementation, how):
    rng = np.random.default_rng(0)
    cases = []
    for channels in (1, 2, 3, 4, 5, 8, 19, 64):
        sides, factors = rng.integers(8, 90, 2), tuple(np.exp(rng.uniform(-2, 1.2, 2)).tolist())
        cases.append(((2, *sides, channels), tuple(rng.integers(1, 120, 2).tolist()), None))
        cases.append(((*sides, channels), tuple(int(n) for n in sides * factors), factors))
    assert_like_the_oracle(cases, how)


@methods("nearest", "area", "bilinear", "bicubic-antialias")
def test_extreme_ratios(implementation, how):
    cases = [((4000, 1, 2), (1, 4000), None), ((1, 4000, 1), (4000, 1), None)]
    assert_like_the_oracle(cases, how, tolerance=1e-5)


@methods("nearest", "area", "bilinear", "bicubic-antialias")
@pytest.mark.parametrize("name", ["ffi", "xla"])
@pytest.mark.parametrize("is_traced", [False, True])
@pytest.mark.exhaustive
def test_memory_follows_the_input_and_the_result(name, how, is_traced):
    """One of these sides' matrices would take 40 GB, and so would the wrong order of the axes."""

    def resize(image, sides):
        place = {"image_size": sides} if is_traced else {}
        return jaxops.interpolate(image, (2, 100_000), **how, **place, implementation=name)

    def step(image, sides):
        return jax.value_and_grad(lambda x: (resize(x, sides) ** 2).sum())(image)

    assert temporary_mib(step, (100_000, 2, 1), np.int32([9, 2])) < 64


@methods("area", "bilinear-antialias")
@pytest.mark.exhaustive
def test_a_mean_of_millions_of_pixels_and_its_gradient(implementation, how):
    count = 3_000_000
    long, one = jnp.full((count, 1), 0.7), jnp.zeros((1, 1))
    np.testing.assert_allclose(jaxops.interpolate(long, (1,), **how), 0.7, 2e-5)
    stretch = functools.partial(jaxops.interpolate, size=(count,), **how)
    np.testing.assert_allclose(jax.linear_transpose(stretch, one)(long)[0], 0.7 * count, 2e-5)


@methods("nearest-exact", "bilinear", "bicubic-antialias")
def test_positions_are_exact_on_an_axis_whose_products_pass_int32(implementation, how):
    n, count = 100_003, 70_001
    image = noise(1, n, 1)
    resize = functools.partial(jaxops.interpolate, size=(1, count), **how)
    traced = jax.jit(lambda x, sides: resize(x, image_size=sides))(image, np.int32([1, n]))
    assert_near(traced, np.float64(resize(image, implementation="xla")))


@methods("bilinear", "bicubic-antialias")
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float64", 1e-13), ("bfloat16", 2**-8), ("float16", 2**-11)]
)
def test_other_floats_round_once(implementation, x64, how, dtype, tolerance):
    cases = [((40, 9, 4), (3, 21), None), ((5, 4, 3, 1), (9, 7, 2), None)]
    assert_like_the_oracle(cases, how, jnp.dtype(dtype), tolerance)


@methods("bilinear", "bicubic-antialias")
def test_bytes_give_float32(implementation, how):
    photograph = random_bits((2, 41, 30, 3), "uint8")
    for image in photograph, photograph > 99:
        result = jaxops.interpolate(image, (12, 47), **how)
        assert result.dtype == "float32"
        assert_near(result, oracle.interpolate(image, (12, 47), **how))


def test_bytes_are_not_copied_as_floats():
    photograph = jax.ShapeDtypeStruct((1080, 1920, 3), "uint8")
    resize = functools.partial(jaxops.interpolate, size=(224, 224), mode="bilinear")
    assert temporary_mib(resize, photograph) < 1


def test_the_nearest_modes_copy_bits(implementation, x64):
    rows, columns = (oracle.nearest_sources(*pair, "nearest") for pair in [(9, 4), (21, 50)])
    images = [random_bits((9, 21, 1 + k % 3), dtype) for k, dtype in enumerate(DTYPES)]

    def resize(image):
        whole = jaxops.interpolate(image, (4, 50), mode="nearest")
        value = image[0, 0, 0]
        return whole, jaxops.interpolate(
            image, (4, 52), mode="nearest", target=[2, 0, 52, 4], value=value
        )

    for image, (whole, placed) in zip(
        images, run_together([(resize, [x]) for x in images]), strict=True
    ):
        expected = image[rows][:, columns]
        assert_same_bits(whole, expected)
        margin = np.broadcast_to(image[:1, :1, :1], (4, 2, image.shape[-1]))
        assert_same_bits(placed, np.concatenate([margin, expected], 1))


def test_keys_packed_integers_and_complex_gradients_take_the_lax_form():
    double = functools.partial(jaxops.interpolate, size=(4,), mode="nearest")
    keys = jax.random.split(jax.random.key(0), (2, 1))
    assert (double(keys) == keys[np.array([0, 0, 1, 1])]).all()
    assert double(jnp.array([[-3], [5]], "int4")).astype(int).ravel().tolist() == [-3, -3, 5, 5]
    terms = np.complex64([[1j], [2], [3], [4 - 1j]])
    assert jax.linear_transpose(double, terms[:2])(terms)[0].ravel().tolist() == [2 + 1j, 7 - 1j]


# For each of these sides, rounding to float32 moves a pixel from where exact arithmetic puts it.
@pytest.mark.parametrize(("mode", "n", "count"), [("nearest", 26, 22), ("nearest-exact", 2, 41)])
def test_rounding_moves_a_nearest_pixel_as_in_pytorch(implementation, mode, n, count):
    exact = (2 * np.arange(count) + (mode == "nearest-exact")) * n // (2 * count)
    expected = oracle.nearest_sources(n, count, mode)
    assert (expected != exact).any()
    resize = functools.partial(jaxops.interpolate, size=(1, count), mode=mode)
    image = np.arange(n, dtype="int32")[None, :, None]
    traced = jax.jit(lambda sides: resize(image, image_size=sides))(np.int32([1, n]))
    assert resize(image).ravel().tolist() == traced.ravel().tolist() == expected.tolist()


@methods("area", "bilinear", "bilinear-antialias", "bicubic")
def test_a_pixel_that_is_not_finite_stays_under_its_filter(implementation, how):
    size, shape = (36, 5), (12, 40, 1)
    image, terms = np.zeros(shape, "f"), np.zeros((*size, 1), "f")
    image[5, 19] = terms[16, 2] = 1
    resize = with_transpose(functools.partial(jaxops.interpolate, size=size, **how))
    poisoned = (np.where(x, np.float32(np.nan), x) for x in (image, terms))
    reached = (
        oracle.interpolate(image, size, **how),
        oracle.interpolate_transpose(terms, shape, size, **how),
    )
    for got, weights in zip(jax.jit(resize)(*poisoned), reached, strict=True):
        # The cubic passes through zero under its filter, so only its outline is compared.
        is_nan, is_reached = (np.argwhere(x) for x in (np.isnan(got), abs(weights) > 1e-12))
        slack = how["mode"] == "bicubic"
        assert (is_nan.min(0) >= is_reached.min(0) - slack).all()
        assert (is_nan.max(0) <= is_reached.max(0) + slack).all()
        assert np.isnan(got)[tuple(is_reached.T)].all()


@methods("bicubic", "area")
def test_an_unchanged_axis_is_copied(implementation, how):
    image = np.float32([[1, np.inf, 2], [np.nan, 3, 4]])[..., None]
    np.testing.assert_array_equal(jaxops.interpolate(image, (2, 3), **how), image)
    np.testing.assert_array_equal(
        jaxops.interpolate(image, (2, 3), image_size=(2, 3), **how), image
    )


PLACES = [
    ((30, 22), (0, 3, 25, 14)),
    ((1, 5), (2, 0, 24, 17)),
    ((29, 3), (7, 8, 8, 9)),
    ((INT32_MAX, 99), (INT32_MIN, -1, INT32_MAX, 40)),
    ((0, 5), (0, 0, 9, 9)),
    ((9, -2), (0, 0, 9, 9)),
    ((9, 9), (12, 2, 4, 9)),
]


@every_method
def test_traced_sizes_and_targets(implementation, how):
    """The padding is NaN, and so are the terms outside the targets."""
    size, (sizes, targets) = (17, 25), map(np.int32, zip(*PLACES, strict=True))
    images, terms = noise(len(PLACES), 30, 22, 3), noise(len(PLACES), *size, 3, seed=1)
    each = list(zip(images, sizes, targets, strict=True))
    expected = np.stack([oracle.interpolate_into(x, 9, s, t, size, **how) for x, s, t in each])
    gradients = np.zeros(images.shape)
    for image, own, is_inside, gradient, (h, w) in zip(
        images, terms, expected != 9, gradients, sizes.clip(0), strict=True
    ):
        image[h:] = image[:, w:] = own[~is_inside] = np.nan
        if is_inside.any():
            sides, real = (
                (is_inside.any((1, 2)).sum(), is_inside.any((0, 2)).sum()),
                gradient[:h, :w],
            )
            window = own[is_inside].reshape(*sides, 3)
            real[:] = oracle.interpolate_transpose(window, real.shape, sides, **how)

    @jax.jit
    def run(sizes, targets):
        place = {"image_size": sizes, "target": targets, "value": 9}
        return with_transpose(lambda x: jaxops.interpolate(x, size, **how, **place))(images, terms)

    for got, wanted in zip(run(sizes, targets), (expected, gradients), strict=True):
        assert_near(got, wanted)


def test_the_value_has_a_gradient_beside_a_photograph():
    def total(value):
        photograph = np.ones((4, 4, 3), "uint8")
        return jaxops.interpolate(
            photograph, (5, 6), mode="area", target=[1, 1, 3, 4], value=value
        ).sum()

    assert jax.value_and_grad(total)(2.0) == (3 * (6 + 2 * 24), 3 * 24)


@pytest.mark.parametrize("shape", [(0, 4, 5, 3), (2, 4, 5, 0)])
def test_no_images_or_no_channels(implementation, shape):
    resize = functools.partial(jaxops.interpolate, size=(3, 9), mode="area")
    result_shape = (shape[0], 3, 9, shape[-1])
    result, gradient = with_transpose(resize)(np.ones(shape, "f"), np.ones(result_shape, "f"))
    assert (result.shape, gradient.shape) == (result_shape, shape)


@pytest.mark.parametrize(
    "sizing",
    [
        {"size": [8, 10]},
        {"size": np.array([8, 10], "uint8")},
        {"size": jnp.array([8, 10]), "align_corners": None},
        {"scale_factor": 2},
        {"scale_factor": np.float32(2)},
        {"scale_factor": [2.0, np.int64(2)]},
        {"size": (8, 10), "image_size": np.array([4, 5]), "target": (0, 0, np.int8(10), 8)},
    ],
)
def test_sizes_as_people_write_them(sizing):
    image = small_integers((4, 5, 2))
    expected = np.float32(oracle.interpolate(image, (8, 10), "bilinear"))
    np.testing.assert_array_equal(jaxops.interpolate(image, mode="linear", **sizing), expected)


@pytest.mark.parametrize("kind", ["auto", "explicit"])
@pytest.mark.parametrize("size", [(7,), (3, 7), (5, 3, 7)])
def test_a_sharded_batch_without_vmap(kind, size):
    place = {"image_size": (2, 3), "value": 1} if len(size) == 2 else {}

    def step(x):
        resize = functools.partial(jaxops.interpolate, size=size, mode="bilinear", **place)
        return jax.vjp(resize, x)[1](resize(x))

    volumes = noise(8, 2, 4, 5, 3)
    (result,), _ = run_sharded(step, make_mesh(kind), [volumes], [jax.P("data")])
    assert_same_bits(result, jax.jit(step)(volumes)[0])
