"""Non-maximum suppression.

The operands are boxes, scores, each image's two thresholds, and the classes if there are any.
"""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core.custom_call import CustomCall, Platform
from jaxops._core.op import Op, Shape
from jaxops._ops.detection.iou import iou

_TILE, _KEPT_TILE = 256, 128

# From so many images on, one block for each fills a GPU, and needs no workspace.
_MANY_IMAGES = 128

# Below about 22,000 keys, XLA sorts in a series of launches that each have only a few blocks. Up to
# that much work, the CUDA kernel ranks the scores itself, by comparing every pair.
_MOST_RANKED_PAIRS = 22_000**2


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

    def strikes(winners: jax.Array, losers: jax.Array) -> jax.Array:
        struck = iou(boxes[winners][:, None], boxes[losers][None]) > overlap
        for labels in classes:
            struck &= labels[winners, None] == labels[losers]
        return struck

    def unstruck(tile: jax.Array, kept: jax.Array, count: jax.Array) -> jax.Array:
        """Goes through the kept boxes a part at a time, so that unused slots cost nothing."""
        part = jax.core.min_dim(room, _KEPT_TILE)

        def strike_with(i: jax.Array, free: jax.Array) -> jax.Array:
            winners = lax.dynamic_slice_in_dim(kept, i * part, part)
            return free & ~(strikes(winners, tile) & (winners >= 0)[:, None]).any(0)

        return lax.fori_loop(jnp.int32(0), (count + part - 1) // part, strike_with, tile >= 0)

    def decide_tile(state: Any) -> Any:
        first, count, kept = state
        tile = lax.dynamic_slice_in_dim(order, first, tile_size)
        free = unstruck(tile, kept, count)
        among = jnp.triu(strikes(tile, tile), 1)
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


def _with_order(*operands: jax.Array) -> list[jax.Array]:
    boxes, scores, _, floor, *_ = operands
    return [*operands, _order(boxes, scores, floor)]


def _cuda_call(batch: Shape, n: Any, has_classes: bool) -> CustomCall:
    """`NmsWorkspace` in `xla_ffi/plans/nms.h` is the twin of the workspace's shape."""
    is_static = all(isinstance(size, int) for size in (*batch, n))
    images = math.prod(batch)
    has_order = not is_static or images >= _MANY_IMAGES or images * n**2 > _MOST_RANKED_PAIRS
    call = CustomCall(
        "jaxops_nms_v1",
        {"has_classes": has_classes, "has_order": has_order},
        operands=_with_order if has_order else None,
    )
    if is_static and images >= _MANY_IMAGES:
        return call
    # A larger chunk takes fewer launches, but tests more pairs that turn out not to matter.
    chunk = 4096 if is_static and images <= 4 else 1024
    if is_static:
        chunk = min(chunk, 128 * max(-(-n // 128), 1))
    rows = 33 + chunk // 32 + (0 if has_order else -(-n // chunk))
    workspace = jax.ShapeDtypeStruct((*batch, rows, chunk), "int32")
    return dataclasses.replace(call, target="jaxops_nms_v2", workspace=workspace)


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
    return _cuda_call(scores.shape[:-1], scores.shape[-1], bool(classes))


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
