"""Formats, overlaps and frames of boxes, in plain `jnp`."""

from __future__ import annotations

import functools
from typing import get_args

import jax
import jax.numpy as jnp

from jaxops import _arguments
from jaxops._core import meshes
from jaxops._core.arithmetic import divide
from jaxops._ops.detection.iou import complete_iou, distance_iou, generalized_iou, iou
from jaxops.typing import Boxes, BoxFormat, IouKind

# For each kind of IoU, its function and its least value, which padding gets.
_KINDS = {
    "iou": (iou, 0),
    "giou": (generalized_iou, -1),
    "diou": (distance_iou, -1),
    "ciou": (complete_iou, -1.5),
}


def convert_boxes(boxes: Boxes, source: BoxFormat, target: BoxFormat) -> jax.Array:
    """Converts boxes between corner, corner-and-size and centre-and-size formats.

    The formats `"xyxy"` and `"yxyx"` hold two corners. `"xywh"` holds the top-left corner, the
    width and the height, and `"cxcywh"` holds the centre, the width and the height.

    Args:
        boxes: `[..., n, 4]` real numbers, or a single box `[4]`.
        source: The format that `boxes` is in.
        target: The format of the result.

    Returns:
        An array of the same shape. It is float32, or float64 if `boxes` is a float64 array.

    Notes:
        - The function is differentiable in `boxes`.
        - A number that both formats hold is copied exactly.

    Examples:
        >>> print(jaxops.convert_boxes([[1, 2, 5, 8]], "xyxy", "cxcywh"))
        [[3. 5. 4. 6.]]
    """
    caller = "convert_boxes"
    return _convert(
        _arguments.boxes(caller, "boxes", boxes, or_lone=True),
        _arguments.choice(caller, "source", source, get_args(BoxFormat)),
        _arguments.choice(caller, "target", target, get_args(BoxFormat)),
    )


@functools.partial(jax.jit, static_argnames=("source", "target"), inline=True)
def _convert(boxes: jax.Array, source: BoxFormat, target: BoxFormat) -> jax.Array:
    first, second = boxes[..., :2], boxes[..., 2:]
    # Each quantity comes straight from the source: a detour through corners would round it twice.
    if source == "xywh":
        low, high, centre, sides = first, first + second, first + second / 2, second
    elif source == "cxcywh":
        low, high, centre, sides = first - second / 2, first + second / 2, first, second
    else:
        low, high = (first, second) if source == "xyxy" else (first[..., ::-1], second[..., ::-1])
        centre, sides = (low + high) / 2, high - low
    halves = {
        "xyxy": (low, high),
        "xywh": (low, sides),
        "cxcywh": (centre, sides),
        "yxyx": (low[..., ::-1], high[..., ::-1]),
    }
    return jnp.concatenate(halves[target], -1)


def box_iou(a: Boxes, b: Boxes, *, kind: IouKind = "iou", paired: bool = False) -> jax.Array:
    """Computes the intersection over union (IoU) of boxes, or one of its variants.

    By default it compares every box of `a` with every box of `b`. It is differentiable in both, so
    it can serve as a loss.

    Args:
        a: `[..., n, 4]` real numbers `(x1, y1, x2, y2)`.
        b: `[..., m, 4]` boxes in the same format, with the same batch axes.
        kind: `"iou"`, or `"giou"`, `"diou"` or `"ciou"` for the generalized, distance or complete
            IoU.
        paired: Whether to compare each box only with the box at the same index. `a` and `b` are
            then `[..., 4]`, and broadcast against each other. It is static.

    Returns:
        `[..., n, m]`, or `[...]` if `paired`. It is float32, or float64 if an argument is a float64
        array.

    Notes:
        - The IoU is `I / U`, where `I` is the area of the intersection and `U` that of the union. A
          negative width or height counts as 0.
        - Where the union is empty, the IoU is 0 and its gradient is finite.
        - The generalized IoU is `I / U - (C - U) / C`, where `C` is the area of the smallest box
          around both. It is 0 if `C` is 0.
        - The distance IoU is `I / U - d**2 / (c**2 + 1e-7)`, where `d` is the distance between the
          centres, and `c` is the diagonal of the smallest box around both.
        - The complete IoU is that, less `alpha * v`. Here `v` is `4 / pi**2` times the squared
          difference of the two `arctan(width / height)`, which for a point is 0. `alpha` is
          `v / (1 - I / U + v + 1e-7)`, and is held constant in the gradient, as in torchvision.
        - Gradients stay finite for boxes with no height or width.
        - A box that is not finite gives the least value. That is 0 for the IoU, -1.5 for the
          complete IoU and -1 for the others. It adds nothing to any gradient, so it can serve as
          padding.

    Examples:
        >>> print(jaxops.box_iou([[0, 0, 2, 2]], [[0, 0, 2, 1], [0, 0, 4, 4], [2, 2, 3, 3]]))
        [[0.5  0.25 0.  ]]
        >>> print(jaxops.box_iou([0, 0, 1, 1], [3, 0, 4, 1], kind="giou", paired=True))
        -0.5
    """
    caller = "box_iou"
    dtype, paired = _arguments.real_dtype(a, b), _arguments.flag(caller, "paired", paired)
    a = _arguments.boxes(caller, "a", a, dtype, or_lone=paired)
    b = _arguments.boxes(caller, "b", b, dtype, or_lone=paired)
    if paired:
        _arguments.require_broadcast(caller, "a and b", a.shape, b.shape)
    elif a.shape[:-2] != b.shape[:-2]:
        raise ValueError(
            f"{caller}: a and b must have the same batch axes, got {a.shape} and {b.shape}"
        )
    return _overlaps(a, b, _arguments.choice(caller, "kind", kind, get_args(IouKind)), paired)


@functools.partial(jax.jit, static_argnames=("kind", "paired"), inline=True)
def _overlaps(a: jax.Array, b: jax.Array, kind: IouKind, paired: bool) -> jax.Array:
    if not paired:
        a, b = a[..., :, None, :], b[..., None, :, :]
    rank = max(a.ndim, b.ndim)
    a, b = meshes.without_clashes(*(jax.lax.broadcast_to_rank(x, rank) for x in (a, b)))
    (a, is_a_padding), (b, is_b_padding) = _without_padding(a), _without_padding(b)
    measure, least = _KINDS[kind]
    return jnp.where(is_a_padding | is_b_padding, least, measure(a, b))


def _without_padding(boxes: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The boxes with zeros in place of those that are padding, and which those are."""
    sides = jnp.maximum(boxes[..., 2:] - boxes[..., :2], 0)
    is_padding = jnp.isnan(sides[..., :1] * sides[..., 1:]) | ~jnp.isfinite(boxes).all(
        -1, keepdims=True
    )
    return jnp.where(is_padding, 0, boxes), is_padding[..., 0]


def transform_boxes(boxes: Boxes, source: Boxes, target: Boxes) -> jax.Array:
    """Maps boxes to another coordinate frame, such as from a network's input back to the image.

    It applies the scaling and the shift that take the rectangle `source` onto the rectangle
    `target`. It does not clip the boxes.

    Args:
        boxes: `[..., n, 4]` real numbers `(x1, y1, x2, y2)`, or a single box `[4]`.
        source: An xyxy rectangle in the frame of `boxes`, as `[..., 4]` or `[4]`. It may be traced.
        target: The same rectangle in the new frame, as `[..., 4]` or `[4]`. It may be traced.

    Returns:
        An array of the shape of `boxes`. It is float32, or float64 if an argument is a float64
        array.

    Notes:
        - On an axis where `source` runs from `s1` to `s2` and `target` from `t1` to `t2`, the
          coordinate `x` becomes `t1 + (x - s1) * (t2 - t1) / (s2 - s1)`. The rounding is the same
          whether the rectangles are traced or constant.
        - The edges of `source` land exactly on those of `target`. If the coordinates are integers
          and the product is under 2^24, a result that should be an integer is exactly that integer.
        - Where `s2 == s1`, the result is `t1`.
        - If one rectangle has a negative side, the boxes are mirrored on that axis. Their two edges
          then change places, so that `x1 <= x2` still holds.
        - The function is differentiable in all three arguments. A coordinate of a box that is not
          finite adds nothing to any gradient.

    Examples:
        >>> print(jaxops.transform_boxes([[2, 3, 6, 5]], [0, 2, 8, 6], [0, 0, 16, 8]))
        [[ 4.  2. 12.  6.]]
        >>> print(jaxops.transform_boxes([[1, 1, 3, 4]], [0, 0, 10, 10], [10, 0, 0, 10]))
        [[7. 1. 9. 4.]]
    """
    caller = "transform_boxes"
    dtype = _arguments.real_dtype(boxes, source, target)
    boxes = _arguments.boxes(caller, "boxes", boxes, dtype, or_lone=True)
    source = _arguments.reals(caller, "source", source, dtype)
    target = _arguments.reals(caller, "target", target, dtype)
    batched = (*boxes.shape[:-2], 4)
    for name, rectangle in ("source", source), ("target", target):
        if rectangle.shape not in (batched, (4,)):
            wanted = f"{batched} or (4,)" if boxes.ndim > 2 else "(4,)"
            raise ValueError(
                f"{caller}: {name} must have shape {wanted} for boxes of shape {boxes.shape}, "
                f"got {rectangle.shape}"
            )
    return _transform(boxes, source, target)


def _edges(rectangle: jax.Array, rank: int) -> tuple[jax.Array, jax.Array]:
    """The low and the high edge on the axis of each coordinate, for boxes of `rank`."""
    rectangle = jnp.expand_dims(rectangle, tuple(range(rectangle.ndim - 1, rank - 1)))
    return jnp.tile(rectangle[..., :2], 2), jnp.tile(rectangle[..., 2:], 2)


@functools.partial(jax.jit, inline=True)
def _transform(boxes: jax.Array, source: jax.Array, target: jax.Array) -> jax.Array:
    """A coordinate that is not finite adds nothing to any gradient."""
    (low, high), (new_low, new_high) = _edges(source, boxes.ndim), _edges(target, boxes.ndim)
    opposite = jnp.concatenate([boxes[..., 2:], boxes[..., :2]], -1)
    boxes = jnp.where((high < low) != (new_high < new_low), opposite, boxes)
    is_finite = jnp.isfinite(boxes)
    constant = _moved(*jax.lax.stop_gradient((boxes, source, target)))
    return jnp.where(is_finite, _moved(jnp.where(is_finite, boxes, 0), source, target), constant)


def _moved(boxes: jax.Array, source: jax.Array, target: jax.Array) -> jax.Array:
    (low, high), (new_low, new_high) = _edges(source, boxes.ndim), _edges(target, boxes.ndim)
    side = high - low
    is_flat = side == 0
    # Measured from the low edge, the high one could miss by a rounding. The map is the same from
    # either, and so are its derivatives.
    is_high = (boxes == high) & ~is_flat
    product = (boxes - jnp.where(is_high, high, low)) * (new_high - new_low)
    divisor = jnp.where(is_flat, 1, side)
    return jnp.where(is_high, new_high, new_low) + jnp.where(is_flat, 0, divide(product, divisor))
