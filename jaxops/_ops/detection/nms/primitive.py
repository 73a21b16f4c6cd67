"""Non-maximum suppression.

The operands are boxes, scores, each image's two thresholds, and the classes if there are any.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core import native
from jaxops._core.custom_call import CustomCall, Platform, opaque_workspace
from jaxops._core.op import Op
from jaxops._ops.detection.iou import iou

_TILE, _KEPT_TILE = 256, 128


def _order(boxes: jax.Array, scores: jax.Array, floor: jax.Array) -> jax.Array:
    """The candidates from the best to the worst, and then -1."""
    is_candidate = (scores > floor[..., None]) & jnp.isfinite(boxes).all(-1)
    places = lax.broadcasted_iota("int32", scores.shape, scores.ndim - 1)
    keys, order = lax.sort((jnp.where(is_candidate, -scores, jnp.inf), places), is_stable=True)
    return jnp.where(keys < jnp.inf, order, -1)


def _suppress_image(
    boxes: jax.Array,
    scores: jax.Array,
    overlap: jax.Array,
    floor: jax.Array,
    *classes: jax.Array,
    max_output: int,
) -> jax.Array:
    """Decides the candidates in order, a tile at a time."""
    if 0 in (max_output, scores.size):
        return jnp.full(max_output, -1, "int32")
    room, tile_size = (jax.core.min_dim(size, scores.size) for size in (max_output, _TILE))

    def suppresses(winners: jax.Array, losers: jax.Array) -> jax.Array:
        overlaps = iou(boxes[winners][:, None], boxes[losers][None]) > overlap
        for labels in classes:
            overlaps &= labels[winners, None] == labels[losers]
        return overlaps

    def survivors(tile: jax.Array, kept: jax.Array, count: jax.Array) -> jax.Array:
        """Goes through the kept boxes a part at a time, so that unused slots cost nothing."""
        part = jax.core.min_dim(room, _KEPT_TILE)

        def suppress_with(i: jax.Array, free: jax.Array) -> jax.Array:
            winners = lax.dynamic_slice_in_dim(kept, i * part, part)
            return free & ~(suppresses(winners, tile) & (winners >= 0)[:, None]).any(0)

        return lax.fori_loop(jnp.int32(0), (count + part - 1) // part, suppress_with, tile >= 0)

    def decide_tile(state: Any) -> Any:
        first, count, kept = state
        tile = lax.dynamic_slice_in_dim(order, first, tile_size)
        free = survivors(tile, kept, count)
        among = jnp.triu(suppresses(tile, tile), 1)
        # Each pass settles at least the next box in order, and most settle many.
        alive, _ = lax.while_loop(
            lambda pair: (pair[0] != pair[1]).any(),
            lambda pair: (free & ~(among & pair[0][:, None]).any(0), pair[0]),
            (free, ~free),
        )
        ranks = alive.cumsum(dtype="int32")
        kept = kept.at[jnp.where(alive, count + ranks - 1, room)].set(tile, mode="drop")
        return first + jnp.int32(tile_size), count + ranks[-1], kept

    def goes_on(state: Any) -> jax.Array:
        first, count, _ = state
        return (count < room) & (order[first] >= 0)

    order = jnp.pad(_order(boxes, scores, floor), (0, tile_size), constant_values=-1)
    start = jnp.int32(0), jnp.int32(0), jnp.full(room, -1, "int32")
    kept = lax.while_loop(goes_on, decide_tile, start)[2]
    return jnp.pad(kept, (0, max_output - room), constant_values=-1)


def _nms_lax(*operands: jax.Array, max_output: int) -> list[jax.Array]:
    indices = _suppress_image(*operands, max_output=max_output)
    return [indices, indices >= 0]


def _nms_call(
    platform: Platform,
    boxes: Any,
    scores: Any,
    overlap: Any,
    floor: Any,
    *classes: Any,
    max_output: int,
) -> CustomCall:
    if platform == "cpu":
        return CustomCall("jaxops_nms_v1", {"has_classes": bool(classes), "has_order": False})
    *batch, count = scores.shape
    workspace = opaque_workspace(batch, native.cpu.nms_lines(images=math.prod(batch), boxes=count))
    return CustomCall("jaxops_nms_v3", {"has_classes": bool(classes)}, workspace)


nms = Op(
    "nms",
    result=lambda boxes, *others, max_output: [
        ((*boxes.shape[:-2], max_output), jnp.dtype(dtype)) for dtype in ("int32", bool)
    ],
    batch_rank=lambda boxes, *others, max_output: boxes.ndim - 2,
    lax_form=_nms_lax,
    custom_call=_nms_call,
    multiple_results=True,
    keeps_weak_type=False,
    lax_form_is_unbatched=True,
)
nms.def_constant()
