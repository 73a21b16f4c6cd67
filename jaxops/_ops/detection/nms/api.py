"""Non-maximum suppression."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments.implementation import chosen_implementation
from jaxops._core.elements import is_whole_bytes
from jaxops._ops.detection.nms import primitive as primitives
from jaxops._ops.masks.windows import as_real, real_scalar
from jaxops.typing import Boxes, Implementation, Indices, Integer, Values

_MAX_COUNT = 2**31 - 1025


class Kept(NamedTuple):
    indices: jax.Array
    """int32 `[..., max_output]`, by falling score, and then -1."""
    valid: jax.Array
    """bool `[..., max_output]`: whether each place is used."""


jax.export.register_namedtuple_serialization(Kept, serialized_name="jaxops.Kept")


def _labels(classes: Indices) -> _arguments.Operand:
    labels = _arguments.whole_numbers("nms", "classes", classes)
    if isinstance(labels, np.ndarray) and labels.itemsize > 4:
        # Classes are only compared, and JAX would narrow these to 32 bits unchecked.
        return np.unique(labels, return_inverse=True)[1].reshape(labels.shape).astype("int32")
    return labels if is_whole_bytes(labels.dtype) else labels.astype("int8")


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
    """Keeps boxes by falling score, except those that overlap a kept one of the same class.

    >>> boxes = [[0, 0, 4, 4], [1, 0, 4, 4], [5, 5, 6, 6]]
    >>> print(*jaxops.nms(boxes, [0.8, 0.9, 0.1], 3))
    [ 1  2 -1] [ True  True False]

    `boxes` is `[..., n, 4]` xyxy, and `scores` and the integer `classes` are `[..., n]`. Candidates
    have finite corners and a score above `score_threshold`, and a tie goes to the lower index. A
    box is dropped for an IoU above `iou_threshold`. Both thresholds may be traced.
    """
    caller = "nms"
    corners = _arguments.rectangles(caller, "boxes", as_real(caller, "boxes", boxes))
    given = {"scores": as_real(caller, "scores", scores)}
    if classes is not None:
        given["classes"] = _labels(classes)
    *batch, n, _ = corners.shape
    for name, values in given.items():
        if values.shape != (*batch, n):
            raise ValueError(
                f"{caller}: {name} must have shape {(*batch, n)}, one for each box, "
                f"got {values.shape}"
            )
    room = _arguments.integer(caller, "max_output", max_output)
    if not 0 <= room <= _MAX_COUNT or (isinstance(n, int) and n > _MAX_COUNT):
        raise ValueError(
            f"{caller}: max_output and n must be from 0 to {_MAX_COUNT}, got {room} and {n}"
        )
    ranks, *labels = given.values()
    thresholds = (
        real_scalar(caller, "iou_threshold", iou_threshold, corners.dtype),
        real_scalar(caller, "score_threshold", score_threshold, ranks.dtype),
    )
    return Kept(
        *primitives.nms(
            corners,
            ranks,
            *(
                jnp.broadcast_to(threshold, batch) if batch else threshold
                for threshold in thresholds
            ),
            *labels,
            max_output=room,
            implementation=chosen_implementation(caller, implementation),
        )
    )
