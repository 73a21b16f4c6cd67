import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxops
from tests import oracle
from tests.support import (
    DTYPES,
    assert_moves_like,
    assert_same_bits,
    lengths,
    random_bits,
    random_windows,
)


def check_crop(batch, n, size, layout, dtype, seed=0):
    windows = random_windows((*batch, n), size, seed)
    assert_moves_like(
        lambda masks: jaxops.crop_windows(masks, windows, layout=layout),
        lambda masks: oracle.crop_windows(masks, windows, layout),
        (*batch, n, *size) if layout == "NHW" else (*batch, *size, n),
        dtype,
    )


@given(
    batch=st.sampled_from([(), (2,), (2, 1), (0,)]),
    n=lengths,
    size=st.tuples(lengths, lengths),
    layout=st.sampled_from(["NHW", "HWN"]),
    dtype=st.sampled_from(DTYPES),
    seed=st.integers(0, 999),
)
def test_matches_numpy(implementation, x64, batch, n, size, layout, dtype, seed):
    check_crop(batch, n, size, layout, dtype, seed)


@pytest.mark.parametrize("layout", ["NHW", "HWN"])
@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32", "float64", "complex128"])
def test_every_width_across_threads(implementation, x64, layout, dtype):
    check_crop((3,), 20, (101, 132), layout, dtype)


def test_selects_rather_than_multiplies(implementation):
    masks = np.array([[[np.nan, -0.0, -np.inf, -1]]], np.float32)
    assert_same_bits(jaxops.crop_windows(masks, [[1, 0, 2, 1]]), np.float32([[[0, -0.0, 0, 0]]]))


@pytest.mark.parametrize(
    "windows",
    [
        [[-(2**70), 0, 2**70, 1]],
        [[-1, 0, 2**63, 1]],
        np.array([[-(2**40), 0, 2**32, 1]]),
        jnp.array([[0, 0, 2**32 - 1, 1]], "uint32"),
        jnp.array([[0, 0, 127, 1]], "int8"),
    ],
)
def test_wide_windows_saturate(windows):
    assert jaxops.crop_windows(np.ones((1, 2, 3)), windows).tolist() == [[[1, 1, 1], [0, 0, 0]]]


def test_no_instances_as_an_empty_list():
    assert jaxops.crop_windows(np.ones((0, 2, 3)), []).shape == (0, 2, 3)
    assert jaxops.crop(np.ones((2, 3, 0)), []).shape == (2, 3, 0)


def test_crop_applies_box_mask_and_gives_boxes_no_gradient(implementation):
    rng = np.random.default_rng(0)
    masks, boxes = np.float32(rng.random((2, 9, 11, 7))), np.float32(rng.random((2, 7, 4)))
    kept = oracle.inside(oracle.box_windows(boxes, (9, 11), True, 1, True), (9, 11))
    kept = np.float32(np.moveaxis(kept, -3, -1))
    assert_same_bits(jaxops.box_mask(boxes, (9, 11)), kept)
    assert_same_bits(jaxops.crop(masks, boxes.tolist()), masks * kept)
    gradients = jax.grad(lambda m, b: jaxops.crop(m, b).sum(), (0, 1))(masks, boxes)
    assert_same_bits(gradients[0], kept)
    assert_same_bits(gradients[1], np.zeros_like(boxes))


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("sort", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_box_windows_round_twice(x64, normalized, sort, dtype):
    """Coordinates at and next to pixel edges, where a fused multiply-add gives another window."""
    edges = (np.arange(-3, 141) / (138 if normalized else 1)).astype(dtype)
    edges = edges[edges != 0]  # its neighbours are subnormal, which XLA flushes
    values = np.concatenate([edges, np.nextafter(edges, 999), np.nextafter(edges, -999)])
    values = np.concatenate([values, np.array([0, np.nan, np.inf, -np.inf, 1e30], dtype)])
    boxes = np.random.default_rng(0).choice(values, (3000, 4))
    options = {"normalized": normalized, "padding": 1, "sort": sort}
    convert = functools.partial(jaxops.box_windows, size=(69, 138), **options)
    assert_same_bits(jax.jit(convert)(boxes), oracle.box_windows(boxes, (69, 138), **options))


def test_the_column_that_a_fused_multiply_add_loses():
    boxes = np.float32([[0.1, 0, 1, 1]])
    assert jax.jit(jaxops.crop)(np.ones((1, 10, 1)), boxes)[0, 0, 0] == 1


def test_narrow_boxes_are_widened_first():
    boxes = jnp.array([[0.1, 0.3, 0.7, 0.9]], "bfloat16")
    expected = oracle.box_windows(np.float32(boxes), (1001, 1003), normalized=True)
    assert_same_bits(jaxops.box_windows(boxes, (1001, 1003), normalized=True), expected)


@pytest.mark.parametrize("cast", [False, True])
def test_sanitize_coordinates(cast):
    x1, x2 = np.float32(np.random.default_rng(0).integers(-20, 160, (2, 500)) / 138)
    a, b = x1 * np.float32(138), x2 * np.float32(138)
    a, b = (a.astype(np.int32), b.astype(np.int32)) if cast else (a, b)
    low, high = jax.jit(lambda *x: jaxops.sanitize_coordinates(*x, 138, 1, cast))(x1, x2)
    assert_same_bits(low, np.maximum(np.minimum(a, b) - 1, 0))
    assert_same_bits(high, np.minimum(np.maximum(a, b) + 1, 138))


@pytest.mark.parametrize("dtype", ["int4", "uint4"])
def test_packed_dtypes_use_the_lax_form(dtype):
    masks = (random_bits((2, 3, 5), "uint8") % 7).astype(jnp.dtype(dtype))
    windows = [[1, 0, 4, 2], [0, 1, 2, 3]]
    assert_same_bits(jaxops.crop_windows(masks, windows), oracle.crop_windows(masks, windows))
