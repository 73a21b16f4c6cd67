"""The recipes of docs/regions.md."""

import jax
import numpy as np
import pytest

from tests import oracle
from tests.manual import recipes_of
from tests.support import small_integers

BOXES = np.float32([[8, 20, 60, 70], [100, 10, 250, 180], [0, 0, 256, 240], [30, 30, 90, 90]])


@pytest.fixture(scope="module")
def recipes():
    return recipes_of("regions.md")


def test_a_mask_rcnn_head(recipes):
    rng, matched = np.random.default_rng(0), np.int32([1, 0, 1, -1])
    pyramid = [rng.standard_normal((240 // s, 256 // s, 3), "f") for s in (4, 8, 16, 32)]
    y, x = np.mgrid[:240, :256]
    truth = np.stack([np.hypot(x - 170, y - 90) < 55.3, np.hypot(x - 40, y - 50) < 21.7])

    def head(pooled):
        return pooled.sum(-1).repeat(2, 1).repeat(2, 2)

    sampling = {"scales": [1 / 4, 1 / 8, 1 / 16, 1 / 32], "levels": [0, 1, 2, 0]}
    logits = head(oracle.roi_align(pyramid, BOXES, (14, 14), **sampling))
    crops = oracle.roi_align([np.moveaxis(truth, 0, -1)], BOXES, (28, 28))
    targets = (crops[range(4), ..., matched] >= 0.5) & (matched >= 0)[:, None, None]
    np.testing.assert_array_equal(recipes["mask_targets"](truth, matched, BOXES), targets)

    step = jax.value_and_grad(lambda p: recipes["mask_loss"](head, p, BOXES, truth, matched))
    loss, gradients = jax.jit(step)(pyramid)
    assert loss == pytest.approx((np.logaddexp(0, logits) - targets * logits)[:3].mean(), 1e-5)
    assert [bool(gradient.any()) for gradient in gradients] == [True, True, True, False]

    masks = recipes["predict_masks"](head, pyramid, BOXES, (240, 256))
    values = oracle.paste_values(1 / (1 + np.exp(-logits)), BOXES, (240, 256))
    assert masks.any() and abs(values[masks != (values >= 0.5)] - 0.5).max(initial=0) < 1e-4


def test_random_resized_crops_stay_inside_and_keep_their_shape(recipes):
    ramps = np.uint8(np.stack(np.mgrid[:200, :250], -1))
    crop = jax.vmap(lambda key: recipes["random_resized_crop"](key, ramps, 16))
    crops = np.asarray(jax.jit(crop)(jax.random.split(jax.random.key(0), 64)))
    # On a ramp, each bin holds the position of its centre.
    sides = (crops[:, -1, -1] - crops[:, 0, 0]) * 16 / 15
    share, aspect = sides.prod(-1) / (200 * 250), sides[:, 1] / sides[:, 0]
    assert 0.079 < share.min() < 0.2 and 0.8 < share.max() < 1.001
    assert 0.74 < aspect.min() < 0.85 and 1.2 < aspect.max() < 1.34


def test_random_shifts(recipes):
    image = small_integers((6, 7, 2), "uint8")
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)], "edge")
    shift = jax.vmap(lambda key: recipes["random_shift"](key, image, 1))
    found = {np.asarray(x).tobytes() for x in shift(jax.random.split(jax.random.key(0), 99))}
    assert found == {padded[y : y + 6, x : x + 7].tobytes() for y, x in np.ndindex(3, 3)}


@pytest.mark.parametrize("size", [(5, 8), (21, 14), (20, 9)])
def test_stitched_tiles_of_a_pointwise_model_equal_its_whole_result(recipes, size):
    image = small_integers((*size, 3))
    stitched = jax.jit(lambda x: recipes["by_tiles"](lambda t: t[..., :2] ** 2 + 1, x, 8, 6))(image)
    np.testing.assert_array_equal(stitched, image[..., :2] ** 2 + 1)
