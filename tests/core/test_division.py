"""What must not depend on how a platform rounds a quotient or a square root."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._core.arithmetic import divide
from tests import gpu_arithmetic, oracle
from tests.support import assert_same_bits, random_bits, small_integers

MODELS = [pytest.param(model, marks=pytest.mark.gpu_division) for model in ("reciprocal", -2, 2)]


@pytest.fixture(params=[None, *MODELS])
def rounding(request):
    with gpu_arithmetic.model(request.param):
        yield


def is_normal(x):
    return np.isfinite(x) & (abs(x) >= np.finfo(x.dtype).tiny)


@pytest.mark.parametrize("model", MODELS)
def test_each_model_changes_plain_division(model):
    a, b = np.random.default_rng(0).uniform(1, 9, (2, 1000)).astype("float32")
    with gpu_arithmetic.model(model):
        ulps = abs(np.asarray(jnp.divide(a, b)).view("int32") - (a / b).view("int32"))
    assert ulps.mean() > 0.1 and ulps.max() <= 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_quotients_are_correctly_rounded(rounding, x64, dtype):
    a, b = random_bits((2, 200_000), dtype)
    # Also quotients next to a power of two, and ones that are all but halfway between two floats.
    ulp = np.finfo(dtype).eps
    near_one = np.concatenate([1 + np.arange(150) * ulp, 2 - np.arange(150) * ulp]).astype(dtype)
    a, b = np.append(a, near_one.repeat(300)), np.append(b, np.tile(near_one, 300))
    with np.errstate(all="ignore"):
        expected = a / b
    ordinary = is_normal(a) & is_normal(b) & is_normal(expected)
    assert_same_bits(np.asarray(jax.jit(divide)(a, b))[ordinary], expected[ordinary])


def test_a_constant_divisor_is_no_reciprocal(rounding):
    a = np.arange(5000, dtype="float32")
    assert_same_bits(jax.jit(lambda a: divide(a, 7))(a), a / np.float32(7))


def test_a_shared_divisor_is_no_reciprocal(rounding):
    a, b = np.arange(5000, dtype="float32"), np.float32(7)
    for run in (lambda b: divide(a, b), lambda b: jax.vmap(divide, (0, None))(jnp.asarray(a), b)):
        assert_same_bits(jax.jit(run)(b), a / b)


def test_zeros_infinities_and_nans(rounding):
    a, b = np.meshgrid(*[np.float32([0, -0.0, 3, -3, np.inf, -np.inf, np.nan])] * 2)
    with np.errstate(all="ignore"):
        expected = a / b
    actual, is_nan = np.asarray(divide(a, b)), np.isnan(expected)
    assert_same_bits(actual[~is_nan], expected[~is_nan])
    assert np.isnan(actual[is_nan]).all()


@pytest.mark.parametrize("argnums", [0, 1, (0, 1)])
def test_the_derivatives_are_those_of_plain_division(argnums):
    for transform in (jax.grad, jax.jacfwd, jax.hessian):
        ours, plain = (transform(f, argnums)(jnp.float32(5), 3.0) for f in (divide, jnp.divide))
        np.testing.assert_allclose(ours, plain, rtol=1e-6)


def test_boxes_return_from_a_letterbox_to_their_pixels(rounding):
    area, image = jaxops.letterbox((480, 640), (640, 640)), [0, 0, 640, 480]
    rows = np.arange(477)[:, None] * [0, 1, 0, 1] + [10, 0, 20, 3]
    boxes = jaxops.transform_boxes(rows + np.array([0, 80, 0, 80]), area, image)
    windows = jaxops.box_windows(boxes, (480, 640))
    assert windows[3].tolist() == [10, 3, 20, 6]
    np.testing.assert_array_equal(windows, rows)


def test_a_box_overlaps_itself_wholly(rounding):
    corners = np.random.default_rng(0).uniform(1, 300, (300, 2, 2)).astype("float32")
    boxes = corners.cumsum(1).reshape(-1, 4)
    assert (np.diagonal(jaxops.box_iou(boxes, boxes)) == 1).all()


def test_an_iou_exactly_at_the_threshold_is_kept(rounding, implementation):
    def kept(pair, threshold):
        return jaxops.nms(pair, [2.0, 1.0], 2, iou_threshold=threshold).valid.sum()

    inner, outer = np.float32(np.triu_indices(16, 1)) + 1
    pairs = np.stack([np.stack([0 * w, 0 * w, w, 0 * w + 1], -1) for w in (outer, inner)], 1)
    assert (jax.vmap(kept)(pairs, inner / outer) == 2).all()
    assert (jax.vmap(kept)(pairs, np.nextafter(inner / outer, np.float32(0))) == 1).all()


@pytest.mark.parametrize("side", [7, 41])
def test_pooling_whole_pixels_is_a_crop(rounding, implementation, side):
    image = np.random.default_rng(0).normal(size=(50, 50, 2)).astype("float32")
    assert_same_bits(jaxops.roi_align(image, [[0, 0, side, side]], side)[0], image[:side, :side])


def test_a_traced_image_size_decides_ties_as_a_static_one_does(rounding, implementation):
    protos, coeffs = small_integers((21, 21, 1)).clip(-1, 1), np.ones((1, 1), "float32")

    @jax.jit
    def decode(size):
        return jaxops.decode_masks(protos, coeffs, [[0, 0, 147, 147]], (147, 147), image_size=size)

    for side in (7, 21, 63, 105, 147):
        with jaxops.use_implementation("ffi"):
            expected = jaxops.decode_masks(protos, coeffs, [[0, 0, 147, 147]], (side, side))
        assert_same_bits(decode(np.int32([side, side])), oracle.on_canvas(expected, (147, 147)))


@pytest.mark.parametrize("canonical_size", [224, 56, 100, 333])
def test_a_box_of_a_levels_size_belongs_to_it(rounding, canonical_size):
    sides = canonical_size * 2.0 ** np.arange(-12, 13)
    for scale, levels in [(1, range(25)), (0.9999, [0, *range(24)])]:
        boxes = np.outer(sides * scale, [0, 0, 1, 1])
        found = jaxops.pyramid_levels(boxes, -8, 16, canonical_size=canonical_size)
        assert found.tolist() == list(levels)
