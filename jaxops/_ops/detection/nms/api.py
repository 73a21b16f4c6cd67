"""Non-maximum suppression."""

from __future__ import annotations

import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import chosen_implementation
from jaxops._ops.detection.nms import arguments, primitive
from jaxops._ops.detection.nms.kept import Kept
from jaxops.typing import Boxes, Implementation, Indices, Integer, Values


def nms(
    boxes: Boxes,
    scores: Values,
    max_output: Integer,
    *,
    iou_threshold: ArrayLike = 0.5,
    score_threshold: ArrayLike = -np.inf,
    classes: Indices | None = None,
    implementation: Implementation | None = None,
) -> Kept:
    """Removes duplicate detections by non-maximum suppression.

    It visits boxes from the highest score down, and drops any box that overlaps a kept box by more
    than `iou_threshold`. The result has a fixed number of slots, so the function works under `jit`
    and `vmap`.

    Args:
        boxes: `[..., n, 4]` real numbers `(x1, y1, x2, y2)`.
        scores: `[..., n]` floats or integers. They need not be sorted.
        max_output: The static number of slots in the result. It may exceed `n`.
        iou_threshold: A box is dropped if its `box_iou` with a kept box is greater than this
            scalar, which may be traced. It is from 0 to 1.
        score_threshold: Only boxes whose score is greater than this scalar take part. It may be
            traced.
        classes: `[..., n]` integers. If they are given, a box suppresses only boxes of its own
            class. Any integers will do, because they are only compared with each other.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        `Kept`, a named tuple of int32 `indices` and bool `valid`, each `[..., max_output]`. Unused
        slots come last, and hold -1 and false.

    Notes:
        - A box is never kept if one of its corners is not finite, or if its score is NaN or -inf.
          Such boxes can pad a batch.
        - A box with `x2 < x1` or `y2 < y1` has no area, so it is kept and suppresses nothing.
        - Of two boxes with equal scores, the one with the lower index is visited first.
        - Integer scores are ranked, and compared with `score_threshold`, exactly. For integers of
          32 bits or more, that costs two sorts.
        - Each operation of the IoU is rounded separately, in float32, or in float64 for float64
          boxes. The kernels and the `"xla"` form therefore keep the same boxes on every platform.
        - A subnormal IoU counts as 0. On the CPU, so does a subnormal score.
        - Memory use grows in proportion to `n`.
        - `nms` may be called inside a differentiated function.

    Examples:
        >>> boxes = [[0, 0, 4, 4], [1, 0, 4, 4], [5, 5, 6, 6]]
        >>> print(*jaxops.nms(boxes, [0.8, 0.9, 0.1], 3))
        [ 1  2 -1] [ True  True False]
    """
    caller = "nms"
    corners = _arguments.boxes(caller, "boxes", boxes)
    items = arguments.checked(
        caller, "box", corners.shape[:-1], scores, score_threshold, classes, max_output
    )
    overlap = _arguments.real_scalar(caller, "iou_threshold", iou_threshold, corners.dtype)
    if (given := _arguments.known(iou_threshold)) is not None and not 0 <= given <= 1:
        raise ValueError(f"{caller}: iou_threshold must be from 0 to 1, got {given}")
    indices, valid = primitive.nms(
        corners,
        *items.operands(overlap),
        max_output=items.slots,
        implementation=chosen_implementation(caller, implementation),
    )
    return Kept(indices, valid)
