"""The distance transform of a mask of bytes, with float32 spacings `[..., rank]`.

The `lax` form takes the passes of `xla_ffi/plans/distance.h`.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core import native
from jaxops._core.arithmetic import rounded_product
from jaxops._core.batching import over_batch
from jaxops._core.custom_call import CustomCall, Platform, opaque_workspace
from jaxops._core.op import Op

# Within these limits, every squared distance is a normal float32.
LEAST_SPACING, GREATEST_SPACING = np.float32(1e-18), np.float32(1e9)

State = tuple[jax.Array, jax.Array, jax.Array]


def _steps_to_zero(mask: jax.Array, axis: int) -> jax.Array:
    at, side = lax.broadcasted_iota("int32", mask.shape, axis), mask.shape[axis]
    is_set = mask.astype(bool)
    before = lax.cummax(jnp.where(is_set, -1, at), axis)
    after = lax.cummin(jnp.where(is_set, side, at), axis, reverse=True)
    back = jnp.where(before < 0, jnp.inf, (at - before).astype("float32"))
    return jnp.minimum(back, jnp.where(after >= side, jnp.inf, (after - at).astype("float32")))


def _lower_envelope(squares: jax.Array, spacing: jax.Array) -> jax.Array:
    """The least `squares[j] + (spacing * (x - j))**2` for each `x` of one line.

    The best `j` never falls as `x` grows. So each round solves the middle of every unsolved
    stretch, among the `j` between the best ones of its two neighbours. A `j` bids in one stretch.
    """
    (n,) = squares.shape
    at = jnp.arange(n, dtype="int32")
    rounds = 32 - lax.clz(jnp.asarray(n).astype("int32"))

    def height(square: jax.Array, steps: jax.Array) -> jax.Array:
        along = steps.astype("float32") * spacing
        return square + rounded_product(along, along)  # it is compared with itself below

    def halve(done: jax.Array, state: State) -> State:
        stretch_start, nearest, least = state
        half = 1 << (rounds - 1 - done)
        middle = stretch_start + half - 1
        bids = height(squares, middle - at)
        # The best `j` of the neighbour before a stretch bids in the stretch before that.
        first = jnp.where(at >= half, nearest[jnp.maximum(at - half, 0)], 0)
        opening = height(squares[first], at - first)
        best = opening.at[middle].min(bids, mode="drop")
        winners = jnp.where(bids == best.at[middle].get(mode="clip"), at, n - 1)
        chosen = jnp.where(opening == best, first, n - 1).at[middle].min(winners, mode="drop")
        is_later = (middle < n) & (at > chosen.at[middle].get(mode="clip"))
        is_solved = (at + 1) & (2 * half - 1) == half
        return (
            jnp.where(is_later, stretch_start + half, stretch_start),
            jnp.where(is_solved, chosen, nearest),
            jnp.where(is_solved, best, least),
        )

    zeros = jnp.zeros_like(at)
    return lax.fori_loop(jnp.int32(0), rounds, halve, (zeros, zeros, squares))[2]


def _distances_lax(mask: jax.Array, spacings: jax.Array) -> jax.Array:
    if mask.size == 0:
        return jnp.zeros(mask.shape, "float32")
    first, *later = range(mask.ndim)
    if isinstance(mask.size, int):  # the scan is the cheaper pass, so it takes the longest axis
        first, *later = sorted(range(mask.ndim), key=lambda axis: -mask.shape[axis])
    distances = _steps_to_zero(mask, first) * spacings[first]
    if later:
        squares = distances * distances
        for axis in later:
            lower = functools.partial(_lower_envelope, spacing=spacings[axis])
            lines = over_batch(lower, mask.ndim - 1)(jnp.moveaxis(squares, axis, -1))
            squares = jnp.moveaxis(lines, -1, axis)
        distances = jnp.sqrt(squares)
    is_valid = ((spacings >= LEAST_SPACING) & (spacings <= GREATEST_SPACING)).all()
    return jnp.where(is_valid, distances, jnp.nan)


def _call(platform: Platform, mask: Any, spacings: Any) -> CustomCall:
    *batch, rank = spacings.shape
    workspace = None
    if platform == "cuda":
        lines = native.cpu.distance_lines(*(1, 1, *mask.shape[-rank:])[-3:])
        workspace = opaque_workspace(batch, lines)
    return CustomCall("jaxops_distance_v1", {}, workspace)


distance_transform = Op(
    "distance_transform",
    result=lambda mask, spacings: (mask.shape, jnp.dtype("float32")),
    batch_rank=lambda mask, spacings: spacings.ndim - 1,
    lax_form=_distances_lax,
    custom_call=_call,
    keeps_weak_type=False,
    lax_form_is_unbatched=True,
)
distance_transform.def_constant()
