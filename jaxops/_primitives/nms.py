"""Non-maximum suppression.

The operands are boxes, scores, each image's two thresholds, and the classes if there are any.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._primitives.definition import Op
from jaxops._primitives.iou import pairwise_iou
from jaxops._primitives.lowering import CustomCall


def _candidate_scores(boxes: jax.Array, scores: jax.Array, floor: jax.Array) -> jax.Array:
    """-inf for a box that is no candidate, since no candidate has that score."""
    return jnp.where((scores > floor[..., None]) & jnp.isfinite(boxes).all(-1), scores, -jnp.inf)


def _suppress_image(
    boxes: jax.Array,
    scores: jax.Array,
    overlap: jax.Array,
    floor: jax.Array,
    *classes: jax.Array,
    max_output: int,
) -> jax.Array:
    """Keeps the best box that is left and strikes out its neighbours, until none is left."""

    def keep_best(state: Any) -> Any:
        place, left, indices = state
        best = lax.argmax(left, 0, "int32")
        struck = pairwise_iou(boxes[best, None], boxes)[0] > overlap
        for labels in classes:
            struck &= labels == labels[best]
        left = jnp.where(struck | (lax.iota("int32", len(left)) == best), -jnp.inf, left)
        return place + 1, left, indices.at[place].set(best)

    def goes_on(state: Any) -> jax.Array:
        place, left, _ = state
        return (place < max_output) & (left.max() > -jnp.inf)

    indices = jnp.full(max_output, -1, "int32")
    if 0 in (max_output, scores.size):
        return indices
    start = jnp.int32(0), _candidate_scores(boxes, scores, floor), indices
    return lax.while_loop(goes_on, keep_best, start)[2]


def _nms_lax(boxes: jax.Array, *others: jax.Array, max_output: int) -> list[jax.Array]:
    suppress: Callable[..., jax.Array] = functools.partial(_suppress_image, max_output=max_output)
    for _ in boxes.shape[:-2]:
        suppress = jax.vmap(suppress)
    indices = suppress(boxes, *others)
    return [indices, indices >= 0]


def _with_order(*operands: jax.Array) -> list[jax.Array]:
    """XLA's sort uses the whole GPU, where the kernel has one block for each image."""
    boxes, scores, _, floor, *_ = operands
    places = lax.broadcasted_iota("int32", scores.shape, scores.ndim - 1)
    keys, order = lax.sort((-_candidate_scores(boxes, scores, floor), places), is_stable=True)
    return [*operands, jnp.where(keys < jnp.inf, order, -1)]


def _nms_call(
    boxes: Any, scores: Any, overlap: Any, floor: Any, *classes: Any, max_output: int
) -> CustomCall:
    target, attributes = "jaxops_nms_v1", {"has_classes": bool(classes)}
    on_cuda = CustomCall(target, {**attributes, "has_order": True}, operands=_with_order)
    return CustomCall(target, {**attributes, "has_order": False}, on_cuda=on_cuda)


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
)
nms.def_constant()
