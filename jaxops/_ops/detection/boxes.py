"""Formats, overlaps and frames of boxes, in plain `jnp`."""

import functools
from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import Operand
from jaxops._core.arithmetic import divide
from jaxops._ops.detection.iou import pairwise_iou
from jaxops._ops.masks.windows import as_real
from jaxops.typing import Boxes, BoxFormat, Indices, Size

_INT32_MAX = 2**31 - 1


def _as_reals(caller: str, **values: Boxes) -> list[Operand]:
    """`as_real` with one dtype for all, so that a list beside float64 keeps its digits."""
    is_double = any(getattr(value, "dtype", None) == np.float64 for value in values.values())
    dtype = jax.dtypes.canonicalize_dtype("float64" if is_double else "float32")
    return [_arguments.reals(caller, name, value, dtype) for name, value in values.items()]


def _one_or_many(caller: str, boxes: Operand) -> Operand:
    if boxes.shape == (0,):
        return boxes.reshape(0, 4)
    if boxes.shape[-1:] != (4,):
        raise ValueError(f"{caller}: boxes must have shape [..., n, 4] or [4], got {boxes.shape}")
    return boxes


def convert_boxes(boxes: Boxes, source: BoxFormat, target: BoxFormat) -> jax.Array:
    """Rewrites `[..., n, 4]` boxes, or a lone `[4]`, from the format `source` in `target`.

    >>> print(jaxops.convert_boxes([[1, 2, 5, 8]], "xyxy", "cxcywh"))
    [[3. 5. 4. 6.]]

    `"xyxy"` and `"yxyx"` are two corners, `"xywh"` is the top-left corner and the sides, and
    `"cxcywh"` is the centre and the sides. Numbers that both formats hold are copied exactly.
    """
    caller = "convert_boxes"
    return _convert(
        _one_or_many(caller, as_real(caller, "boxes", boxes)),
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


_pairwise_iou = jax.jit(pairwise_iou, inline=True)


def box_iou(a: Boxes, b: Boxes) -> jax.Array:
    """The `[..., n, m]` intersection over union of `[..., n, 4]` and `[..., m, 4]` xyxy boxes.

    >>> print(jaxops.box_iou([[0, 0, 2, 2]], [[0, 0, 2, 1], [0, 0, 4, 4], [2, 2, 3, 3]]))
    [[0.5  0.25 0.  ]]

    A negative side counts as 0. Where the union is empty the result is 0, with a finite gradient.
    A box with a NaN gives 0.
    """
    caller = "box_iou"
    a, b = _as_reals(caller, a=a, b=b)
    a, b = _arguments.rectangles(caller, "a", a), _arguments.rectangles(caller, "b", b)
    if a.shape[:-2] != b.shape[:-2]:
        raise ValueError(
            f"{caller}: a and b must have the same batch axes, got {a.shape} and {b.shape}"
        )
    return _pairwise_iou(a, b)


def transform_boxes(boxes: Boxes, source: Boxes, target: Boxes) -> jax.Array:
    """Scales and shifts xyxy boxes by the map that takes the rectangle `source` onto `target`.

    >>> print(jaxops.transform_boxes([[2, 3, 6, 5]], [0, 2, 8, 6], [0, 0, 16, 8]))
    [[ 4.  2. 12.  6.]]

    `boxes` is `[..., n, 4]` or a lone `[4]`, and each rectangle is `[..., 4]` or `[4]`. Nothing is
    clipped. The edges of `source` land exactly on those of `target`. On an axis where the side of
    `source` is 0, everything lands on the first edge of `target`.
    """
    caller = "transform_boxes"
    boxes, source, target = _as_reals(caller, boxes=boxes, source=source, target=target)
    boxes = _one_or_many(caller, boxes)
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
    (low, high), (new_low, new_high) = _edges(source, boxes.ndim), _edges(target, boxes.ndim)
    side = high - low
    is_flat = side == 0
    # Measured from the low edge, the high one could miss by a rounding. The map is the same from
    # either, and so are its derivatives.
    is_high = (boxes == high) & ~is_flat
    product = (boxes - jnp.where(is_high, high, low)) * (new_high - new_low)
    # The test for NaN changes no result, but keeps such a box out of the gradient of `side`.
    divisor = jnp.where(is_flat | jnp.isnan(product), 1, side)
    return jnp.where(is_high, new_high, new_low) + jnp.where(is_flat, 0, divide(product, divisor))


def _image_sides(caller: str, value: object) -> Operand:
    """Positive int32 sides. Traced ones cannot be checked, and are clamped."""
    given = _arguments.whole_numbers(caller, "image_size", value)
    if _arguments.is_traced(given):
        return _arguments.saturate(given, 1, _INT32_MAX).astype("int32")
    sides = np.asarray(given)
    for side in (int(sides.min()), int(sides.max())) if sides.size else ():
        if not 1 <= side <= _INT32_MAX:
            raise ValueError(
                f"{caller}: image_size must have sides from 1 to {_INT32_MAX}, got {side}"
            )
    return sides.astype("int32")


def letterbox(image_size: Indices, input_size: Size) -> jax.Array:
    """The int32 xyxy rectangle that an image fills when fitted into the centre of an input.

    >>> print(jaxops.letterbox((407, 640), (640, 640)))
    [  0 116 640 523]

    `image_size` is `[..., 2]` integers `(h, w)` and may be traced, `input_size` is a static
    `(H, W)`, and the result is `[..., 4]`. With `r = min(H / h, W / w)`, the sides are exactly
    `h * r` and `w * r` rounded to the nearest integer (ties to even, at least 1), and the margins
    are halved rounding down. A side under 1 is an error, or counts as 1 if it is traced.
    """
    caller = "letterbox"
    sides = _arguments.converted(
        caller, "image_size", image_size, functools.partial(_image_sides, caller)
    )
    if sides.shape[-1:] != (2,):
        raise ValueError(f"{caller}: image_size must have shape [..., 2], got {sides.shape}")
    size = _arguments.image_size(caller, input_size, "input_size")
    if 0 in size:
        raise ValueError(f"{caller}: input_size must be positive, got {size}")
    return _letterbox(sides, size)


def _rounded_ratio(
    a: jax.Array, factor: jax.Array, b: jax.Array, limit: jax.Array, bits: int
) -> jax.Array:
    """`min(round(a * factor / b), limit)` with ties to even, for uint32 values under 2**31.

    The product may need 62 bits, so it is built from the `bits` bits of `factor`, highest first,
    as a quotient and a remainder of `b`. Neither is ever more than doubled, so uint32 holds them.
    """

    def add(x: tuple[jax.Array, ...], y: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        remainder = x[1] + y[1]
        carry = (remainder >= b).astype("uint32")
        return jnp.minimum(x[0] + y[0] + carry, limit), remainder - carry * b

    step = jnp.minimum(a // b, limit), a % b
    total: tuple[jax.Array, ...] = (jnp.zeros_like(a),) * 2
    for place in reversed(range(bits)):
        bit = (factor >> place) & 1
        total = add(add(total, total), (step[0] * bit, step[1] * bit))
    quotient, remainder = total
    rounds_up = 2 * remainder + (quotient & 1) > b
    return jnp.minimum(quotient + rounds_up.astype("uint32"), limit)


@functools.partial(jax.jit, static_argnames="size", inline=True)
def _letterbox(image_size: jax.Array, size: tuple[int, int]) -> jax.Array:
    image = image_size.astype("uint32")
    room = lax.broadcast_to_rank(jnp.array(size, "uint32"), image.ndim)
    bits = max(n.bit_length() if isinstance(n, int) else 31 for n in size)
    # `h * r` is `min(h * W / w, H)`, and likewise for the width.
    sides = jnp.maximum(_rounded_ratio(image, room[..., ::-1], image[..., ::-1], room, bits), 1)
    low = (room - sides) // 2
    return jnp.concatenate([low[..., ::-1], (low + sides)[..., ::-1]], -1).astype("int32")


def mask_windows(masks: ArrayLike) -> jax.Array:
    """The tight int32 window `[..., n, 4]` of each of `[..., n, h, w]` masks.

    >>> print(jaxops.mask_windows(jnp.array([[[0, 1, 1], [0, 0, 0]], [[0, 0, 0], [0, 0, 0]]])))
    [[1 0 3 1]
     [0 0 0 0]]

    Masks are bool, integers or floats, and nonzero is set. An empty mask gives zeros. `x2` and
    `y2` are one past the last pixel, and so one more than in torchvision's `masks_to_boxes`.
    """
    caller = "mask_windows"
    if isinstance(masks, np.ndarray) and masks.dtype in (np.int64, np.uint64, np.float64):
        masks = masks != 0  # narrowed to 32 bits, a nonzero value could become zero
    masks = _arguments.array(caller, "masks", masks)
    if not any(jnp.issubdtype(masks.dtype, k) for k in (jnp.bool_, jnp.integer, jnp.floating)):
        raise TypeError(f"{caller}: masks must be bool, integers or floats, got {masks.dtype}")
    if masks.ndim < 3:
        raise ValueError(f"{caller}: masks must have shape [..., n, h, w], got {masks.shape}")
    _arguments.image_size(caller, masks.shape[-2:], "the size of masks")
    return _mask_windows(masks)


def _extent(is_set: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The first set place on the last axis and one past the last, or zeros if there is none."""
    places = lax.broadcasted_iota("int32", is_set.shape, is_set.ndim - 1)
    start = jnp.min(places, -1, where=is_set, initial=_INT32_MAX)
    stop = jnp.max(places + 1, -1, where=is_set, initial=0)
    return jnp.minimum(start, stop), stop


@functools.partial(jax.jit, inline=True)
def _mask_windows(masks: jax.Array) -> jax.Array:
    is_set = masks.astype(bool)
    (x1, x2), (y1, y2) = _extent(is_set.any(-2)), _extent(is_set.any(-1))
    return jnp.stack([x1, y1, x2, y2], -1)
