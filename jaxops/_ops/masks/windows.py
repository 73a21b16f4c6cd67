"""Box arithmetic, in plain `jnp`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from jaxops import _arguments
from jaxops._arguments import Operand
from jaxops._ops.masks.pixels import inside_windows
from jaxops.typing import Boxes, Size, Values


def as_real(caller: str, name: str, value: Values) -> Operand:
    """Coordinates in float32, or in float64 if they are an array of it and JAX allows that."""
    is_double = getattr(value, "dtype", None) == np.float64
    dtype = jax.dtypes.canonicalize_dtype("float64" if is_double else "float32")
    return _arguments.reals(caller, name, value, dtype)


def real_scalar(caller: str, name: str, value: ArrayLike, dtype: np.dtype) -> Operand:
    given = _arguments.reals(caller, name, value, dtype)
    if given.ndim:
        raise ValueError(f"{caller}: {name} must be a scalar, got shape {given.shape}")
    return given


def rounded_product(x: jax.Array, scale: jax.Array) -> jax.Array:
    """XLA would fuse a product into the sum that follows it. The clip keeps them apart."""
    largest = jnp.finfo(x.dtype).max
    return jnp.clip(x * scale, -largest, largest)


def sanitize_coordinates(
    x1: Values, x2: Values, img_size: ArrayLike, padding: ArrayLike = 0, cast: bool = True
) -> tuple[jax.Array, jax.Array]:
    """YOLACT's conversion of normalised coordinates to ordered, padded and clamped pixels.

    >>> print(*jaxops.sanitize_coordinates(0.75, 0.25, 10, padding=1))
    1 8

    With `cast`, the scaled coordinates are truncated and the results are int32.
    """
    caller = "sanitize_coordinates"
    a, b = as_real(caller, "x1", x1), as_real(caller, "x2", x2)
    try:
        jnp.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        raise ValueError(
            f"{caller}: x1 and x2 must broadcast, got {a.shape} and {b.shape}"
        ) from None
    dtype = np.promote_types(a.dtype, b.dtype)
    if cast:
        _arguments.whole_numbers(caller, "padding", padding, ", with cast=True")
    size, margin = (
        real_scalar(caller, "img_size", img_size, dtype),
        real_scalar(caller, "padding", padding, dtype),
    )
    return _sanitize(a.astype(dtype), b.astype(dtype), size, margin, bool(cast))


@functools.partial(jax.jit, static_argnames="cast", inline=True)
def _sanitize(
    a: jax.Array, b: jax.Array, size: jax.Array, padding: jax.Array, cast: bool
) -> tuple[jax.Array, jax.Array]:
    a, b = (rounded_product(x, size) for x in jnp.broadcast_arrays(a, b))
    if cast:
        a, b = jnp.trunc(a), jnp.trunc(b)
    low = jnp.maximum(jnp.minimum(a, b) - padding, 0)
    high = jnp.minimum(jnp.maximum(a, b) + padding, size)
    # Casting last saturates, where int32 arithmetic on a far-off coordinate would wrap.
    return (low.astype("int32"), high.astype("int32")) if cast else (low, high)


def windows_of(
    caller: str, boxes: Boxes, size: Size, normalized: bool, padding: ArrayLike, sort: bool
) -> jax.Array:
    boxes = _arguments.rectangles(caller, "boxes", as_real(caller, "boxes", boxes))
    size, padding = (
        _arguments.image_size(caller, size),
        real_scalar(caller, "padding", padding, boxes.dtype),
    )
    return _windows(boxes, padding, size, bool(normalized), bool(sort))


@functools.partial(jax.jit, static_argnames=("size", "normalized", "sort"), inline=True)
def _windows(
    boxes: jax.Array, padding: jax.Array, size: tuple[int, int], normalized: bool, sort: bool
) -> jax.Array:
    boxes = jax.lax.stop_gradient(boxes)
    sides = jax.lax.broadcast_to_rank(jnp.array(size[::-1], "int32"), boxes.ndim)
    low, high = boxes[..., :2], boxes[..., 2:]
    if normalized:
        low, high = (rounded_product(corner, sides.astype(boxes.dtype)) for corner in (low, high))
    if sort:
        low, high = jnp.minimum(low, high), jnp.maximum(low, high)
    edges = jnp.concatenate([low - padding, high + padding], -1)
    windows = jnp.clip(jnp.ceil(edges).astype("int32"), 0, jnp.concatenate([sides, sides], -1))
    return jnp.where(jnp.isnan(edges).any(-1, keepdims=True), 0, windows)


def box_windows(
    boxes: Boxes,
    size: Size,
    *,
    normalized: bool = False,
    padding: ArrayLike = 0,
    sort: bool = False,
) -> jax.Array:
    """Turns `[..., n, 4]` xyxy boxes into int32 windows on an image of `size` (height, width).

    >>> print(jaxops.box_windows([[0.5, 1.0, 3.2, 9.0]], (6, 8)))
    [[1 1 4 6]]

    The steps are: scale by `size` if `normalized`, order the corners if `sort`, widen by `padding`,
    take the ceiling, and clamp to the image. A box with a NaN gives an empty window.
    """
    return windows_of("box_windows", boxes, size, normalized, padding, sort)


def box_mask(
    boxes: Boxes, size: Size, padding: ArrayLike = 1, *, dtype: DTypeLike = jnp.float32
) -> jax.Array:
    """The `[..., h, w, n]` mask of ones and zeros that `crop` applies.

    >>> print(jaxops.box_mask([[0.25, 0.0, 0.75, 0.5]], (2, 4), padding=0, dtype="int32")[..., 0])
    [[0 1 1 0]
     [0 0 0 0]]
    """
    size = _arguments.image_size("box_mask", size)
    windows = windows_of("box_mask", boxes, size, True, padding, True)
    return inside_windows(windows, size, "HWN").astype(dtype)
