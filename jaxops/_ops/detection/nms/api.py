"""Non-maximum suppression."""

from __future__ import annotations

import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import Operand, chosen_implementation
from jaxops._core.elements import is_whole_bytes
from jaxops._ops.detection.nms import primitive
from jaxops._ops.detection.nms.kept import Kept
from jaxops._ops.detection.nms.scores import with_threshold
from jaxops.typing import Boxes, Implementation, Indices, Integer, Values

# Kernels count in int32, in steps of up to 1,024 that may pass the end.
_MAX_COUNT = _arguments.INT32_MAX - 1024


def _labels(classes: Indices) -> Operand:
    labels = _arguments.whole_numbers("nms", "classes", classes)
    if isinstance(labels, np.ndarray) and labels.itemsize > 4:
        # Classes are only compared, and JAX would narrow these to 32 bits unchecked.
        return np.unique(labels, return_inverse=True)[1].reshape(labels.shape).astype("int32")
    return labels if is_whole_bytes(labels.dtype) else labels.astype("int8")


def _for_each_box(name: str, values: Operand, shape: tuple[int, ...]) -> Operand:
    if values.shape != shape:
        raise ValueError(
            f"nms: {name} must have shape {shape}, one for each box, got {values.shape}"
        )
    return values


def _warn_if_outside_the_range(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        effect = "every box suppresses all after it" if threshold < 0 else "nothing is suppressed"
        message = f"nms: iou_threshold should be from 0 to 1, got {threshold:g}, so {effect}"
        warnings.warn(message, stacklevel=4)  # past `nms` and the wrapper that publishes it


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
    """Non-maximum suppression: drops each box that overlaps a kept box with a higher score.

    It visits boxes from the highest score down, and of equal scores the lower index first. A box
    with a corner that is not finite, or with a score of NaN or -inf, is padding and is never kept.

    Args:
        boxes: `[..., n, 4]` real numbers `(x1, y1, x2, y2)`. They may be traced.
        scores: `[..., n]` real numbers, in any order. They may be traced. Integers are ranked
            exactly, however large.
        max_output: The static number of slots in the result. It may exceed `n`.
        iou_threshold: A box is dropped if its IoU with a kept box is above this scalar, which may
            be traced. One that is not traced, and is outside 0 to 1, gets a warning.
        score_threshold: Only boxes whose score is above this scalar take part. It may be traced.
        classes: `[..., n]` integers, which may be traced. If they are given, a box is dropped only
            for one of its own class.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        The named tuple `Kept(indices, valid)`, int32 and bool `[..., max_output]`. Unused slots
        come last, and hold -1 and false.

    Examples:
        >>> boxes = [[0, 0, 4, 4], [1, 0, 4, 4], [5, 5, 6, 6]]
        >>> print(*jaxops.nms(boxes, [0.8, 0.9, 0.1], 3))
        [ 1  2 -1] [ True  True False]
    """
    caller = "nms"
    corners = _arguments.boxes(caller, "boxes", boxes)
    *batch, n, _ = corners.shape
    ranks, floor = with_threshold(scores, score_threshold)
    ranks = _for_each_box("scores", ranks, (*batch, n))
    labels = [] if classes is None else [_for_each_box("classes", _labels(classes), (*batch, n))]
    slots = _arguments.integer(caller, "max_output", max_output)
    if not 0 <= slots <= _MAX_COUNT or (isinstance(n, int) and n > _MAX_COUNT):
        raise ValueError(
            f"{caller}: max_output and n must be from 0 to {_MAX_COUNT}, got {slots} and {n}"
        )
    overlap = _arguments.real_scalar(caller, "iou_threshold", iou_threshold, corners.dtype)
    if not _arguments.is_traced(iou_threshold):
        _warn_if_outside_the_range(float(jax.device_get(iou_threshold)))
    if batch:
        overlap, floor = jnp.broadcast_to(overlap, batch), jnp.broadcast_to(floor, batch)
    indices, valid = primitive.nms(
        corners,
        ranks,
        overlap,
        floor,
        *labels,
        max_output=slots,
        implementation=chosen_implementation(caller, implementation),
    )
    return Kept(indices, valid)
