"""`mask_iou`, for dense masks and run lengths in every mix."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import RunLengths
from tests import oracle
from tests.back_ends import FFI, LAX_FORM
from tests.catalog import run_together
from tests.support import INT32_MAX, assert_same_bits, temporary_mib


def random_masks(n, size, seed=0):
    """Noise or solid, each in a box. The first is empty, and the second is full."""
    rng = np.random.default_rng(seed)
    masks = np.zeros((n, *size), bool)
    for mask in masks[2:]:
        (y1, x1), (y2, x2) = np.sort(rng.integers(0, size, (2, 2)), 0)
        region = mask[y1 : y2 + 1, x1 : x2 + 1]
        region[...] = rng.random(region.shape) < rng.choice([0.1, 0.9, 1])
    masks[1:2] = True
    return masks


def encoded(masks, max_runs=None):
    return RunLengths(*oracle.encode_rle(masks, max_runs or masks[0].size + 1))


def with_crowd(a, b, crowd):
    return jaxops.mask_iou(a, b, crowd=crowd)


def every_mix(a, b, crowd):
    mixes = itertools.product((a, encoded(a)), (b, encoded(b)))
    return run_together([(with_crowd, (*pair, crowd)) for pair in mixes])


@pytest.mark.parametrize("size", [(70, 131), (32, 5), (1, 64)])
def test_random_masks_in_every_mix(implementation, size):
    a, b, crowd = random_masks(11, size), random_masks(14, size, 1), np.arange(14) % 3 == 1
    expected = oracle.mask_iou(a, b, crowd)
    assert ((expected > 0) & (expected < 1)).sum() > 20
    for found in every_mix(a, b, crowd):
        assert_same_bits(found, expected)


def test_a_list_with_itself(implementation):
    """The kernels then read it once, and the CPU counts each pair once."""
    masks = random_masks(40, (100, 90)).reshape(2, 20, 100, 90)
    crowd = np.arange(40).reshape(2, 20) % 3 == 0
    expected = np.stack(list(map(oracle.mask_iou, masks, masks, crowd)))
    for form in masks, jaxops.encode_rle(masks, max_runs=9001):
        assert_same_bits(jax.jit(lambda x: with_crowd(x, x, crowd))(form), expected)


def test_counts_that_float32_rounds(implementation):
    side, areas = 46_340, [2**24 + 1, 2**30 + 77, 46_340**2 - 3]
    counts = np.int32([[side**2 - area, area] for area in areas])
    masks = RunLengths(counts, np.int32([2] * 3), np.int32([[side, side]] * 3))
    expected = np.float32(np.minimum.outer(areas, areas)) / np.float32(
        np.maximum.outer(areas, areas)
    )
    assert_same_bits(jaxops.mask_iou(masks, masks._replace(counts=counts.copy())), expected)


def test_what_cannot_be_compared_gives_nan(implementation):
    cases = [
        ([1, 2, 3, 0], 3, [2, 3]),
        ([1, 0, 0, 5], 4, [2, 3]),  # empty runs are harmless
        ([1, 2, 3, 0], 3, [3, 2]),
        ([1, 2, 2, 1], 5, [2, 3]),  # it overflowed
        ([1, 2, 2, 0], 3, [2, 3]),  # it was cut off
        ([4, -1, 3, 0], 3, [2, 3]),
        ([INT32_MAX, INT32_MAX, 8, 0], 3, [2, 3]),  # the sum wraps round to 6
        ([0, 0, 0, 0], 0, [0, 0]),  # a slot with no mask
    ]
    masks = RunLengths(*map(np.int32, zip(*cases, strict=True)))
    dense = np.ones((1, 2, 3), bool)
    expected = np.float32([[2 / 6], [5 / 6]] + [[np.nan]] * 5 + [[0]])
    pairs = [(masks, dense), (masks, encoded(dense)), (dense, masks), (dense, dense.mT)]
    mixed, both, flipped, unequal = run_together([(jaxops.mask_iou, pair) for pair in pairs])
    for found in mixed, both, flipped.T:
        np.testing.assert_array_equal(found, expected)
    assert np.isnan(unequal).all()


@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 0, 4), (2, 3, 0)])
def test_no_masks_or_no_pixels(implementation, shape):
    a, b = np.ones(shape, bool), np.zeros((3, *shape[1:]), bool)
    for first, second in (a, b), (jaxops.encode_rle(a), b), (a, jaxops.encode_rle(b)):
        assert_same_bits(jaxops.mask_iou(first, second), np.zeros((shape[0], 3), "float32"))


def test_masks_and_crowds_as_people_write_them():
    masks, crowd = random_masks(5, (9, 40)), [0, 1, 1, 0, 0]
    expected = oracle.mask_iou(masks, masks, crowd)
    forms = [np.uint8(masks) * 255, np.int64(masks) << 32, jnp.int16(masks) * 256, -np.int8(masks)]
    flags = [crowd, np.uint8(crowd), jnp.array(crowd) > 0, tuple(map(bool, crowd))]
    for form, given in zip(forms, flags, strict=True):
        assert_same_bits(jaxops.mask_iou(form, masks, crowd=given), expected)
    assert_same_bits(jax.jit(with_crowd)(masks[None], masks[None], np.int32(crowd))[0], expected)
    assert_same_bits(with_crowd(masks, masks, True), oracle.mask_iou(masks, masks, [1] * 5))
    older = encoded(masks)._replace(size=np.int32([9, 40]))
    assert_same_bits(with_crowd(older, masks, crowd), expected)


@pytest.mark.parametrize("implementation", [FFI, LAX_FORM], indirect=True)
def test_memory_does_not_follow_the_pairs(implementation):
    masks = jax.ShapeDtypeStruct((200, 640, 640), bool)
    assert temporary_mib(jaxops.mask_iou, masks, masks) < 4 * 78  # which is one list
