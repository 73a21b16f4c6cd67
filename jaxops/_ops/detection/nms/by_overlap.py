"""Non-maximum suppression by a given matrix of overlaps."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._core.op import Op
from jaxops._ops.detection.nms import arguments
from jaxops._ops.detection.nms.kept import Kept
from jaxops.typing import Indices, Integer, Values

State = tuple[jax.Array, jax.Array, jax.Array]


def _suppress(
    overlaps: jax.Array,
    scores: jax.Array,
    threshold: jax.Array,
    floor: jax.Array,
    *classes: jax.Array,
    max_output: int,
) -> list[jax.Array]:
    """Each step keeps the best item that is left, and so reads one row."""
    kept = jnp.full(max_output, -1, "int32")

    def keep_best(state: State) -> State:
        count, is_left, kept = state
        best = lax.argmax(jnp.where(is_left, scores, -jnp.inf), 0, "int32")
        is_dropped = overlaps[best] > threshold
        for labels in classes:
            is_dropped &= labels == labels[best]
        return count + 1, (is_left & ~is_dropped).at[best].set(False), kept.at[count].set(best)

    if 0 not in (max_output, scores.size):
        start = jnp.int32(0), scores > floor, kept
        kept = lax.while_loop(lambda s: (s[0] < max_output) & s[1].any(), keep_best, start)[2]
    return [kept, kept >= 0]


def _types(overlaps: Any, *others: Any, max_output: int) -> Any:
    return [((*overlaps.shape[:-2], max_output), jnp.dtype(dtype)) for dtype in ("int32", bool)]


_nms_by_overlap = Op(
    "nms_by_overlap",
    result=_types,
    batch_rank=lambda overlaps, *others, max_output: overlaps.ndim - 2,
    lax_form=_suppress,
    multiple_results=True,
    keeps_weak_type=False,
    lax_form_is_unbatched=True,
)
_nms_by_overlap.def_constant()


def nms_by_overlap(
    overlaps: Values,
    scores: Values,
    max_output: Integer,
    *,
    threshold: ArrayLike = 0.5,
    score_threshold: ArrayLike = -np.inf,
    classes: Indices | None = None,
) -> Kept:
    """Removes duplicates as `nms` does, by any measure of overlap, such as `mask_iou`.

    Args:
        overlaps: `[..., n, n]` real numbers or bools, which need not be symmetric.
        scores: `[..., n]` floats or integers. They need not be sorted.
        max_output: The static number of slots in the result. It may exceed `n`.
        threshold: Item `j` is dropped if a kept item `i` has `overlaps[..., i, j]` greater than
            this scalar, which may be traced.
        score_threshold: Only items whose score is greater than this scalar take part. It may be
            traced.
        classes: `[..., n]` integers. If they are given, an item suppresses only items of its own
            class.

    Returns:
        `Kept`, a named tuple of int32 `indices` and bool `valid`, each `[..., max_output]`. Unused
        slots come last, and hold -1 and false.

    Notes:
        - Scores are ranked as in `nms`, so a score of NaN or -inf marks padding.
        - An overlap of NaN drops nothing.
        - Overlaps are compared with the threshold in float32, or in float64 if they have that type.

    Examples:
        >>> masks = jnp.array([[[1, 1, 1, 0]], [[1, 1, 0, 0]], [[0, 0, 0, 1]]])
        >>> print(*jaxops.nms_by_overlap(jaxops.mask_iou(masks, masks), [0.8, 0.9, 0.1], 3))
        [ 1  2 -1] [ True  True False]
    """
    caller, dtype = "nms_by_overlap", _arguments.real_dtype(overlaps)
    matrix = _arguments.converted(
        caller,
        "overlaps",
        overlaps,
        lambda item: _arguments.real_numbers(caller, "overlaps", item, or_bool=True).astype(dtype),
    )
    matrix = matrix.reshape(0, 0) if matrix.shape == (0,) else matrix  # an empty list
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise ValueError(f"{caller}: overlaps must have shape [..., n, n], got {matrix.shape}")
    items = arguments.checked(
        caller, "item", matrix.shape[:-1], scores, score_threshold, classes, max_output
    )
    limit = _arguments.real_scalar(caller, "threshold", threshold, dtype)
    if (given := _arguments.known(limit)) is not None and np.isnan(given):
        raise ValueError(f"{caller}: threshold must not be NaN")
    operands = items.operands(limit)
    return Kept(*_nms_by_overlap(matrix, *operands, max_output=items.slots, implementation=None))
