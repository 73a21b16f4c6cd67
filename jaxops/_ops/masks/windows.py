"""Windows, the integer rectangles of pixels, from boxes and from masks. It is plain `jnp`."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from jaxops import _arguments
from jaxops._core.arithmetic import rounded_product
from jaxops._ops.masks.pixels import inside_windows
from jaxops.typing import Boxes, Size, Values


def sanitize_coordinates(
    x1: Values, x2: Values, img_size: ArrayLike, padding: ArrayLike = 0, cast: bool = True
) -> tuple[jax.Array, jax.Array]:
    """Converts the normalised edges of boxes on one axis to pixels, as YOLACT does.

    Args:
        x1: One edge of each box, as real numbers of any shape, where 0 to 1 spans the image.
        x2: The opposite edge. It broadcasts with `x1`, and may be the smaller of the two.
        img_size: The image's side in pixels, a scalar that may be traced.
        padding: The number of pixels to add at each end, a scalar that may be traced. With `cast`
            it must be an integer.
        cast: Whether to truncate the scaled coordinates to integers. It is static.

    Returns:
        The low edges and the high edges, each of the broadcast shape. They are int32 with `cast`,
        and otherwise floats.

    Notes:
        The function multiplies `x1` and `x2` by `img_size`, and truncates them if `cast`. It then
        returns `max(min(x1, x2) - padding, 0)` and `min(max(x1, x2) + padding, img_size)`. The
        product and the sum are rounded separately, as in PyTorch.

    Examples:
        >>> print(*jaxops.sanitize_coordinates(0.75, 0.25, 10, padding=1))
        1 8
    """
    caller = "sanitize_coordinates"
    a, b = _arguments.reals(caller, "x1", x1), _arguments.reals(caller, "x2", x2)
    _arguments.require_broadcast(caller, "x1 and x2", a.shape, b.shape)
    dtype = np.promote_types(a.dtype, b.dtype)
    if cast := _arguments.flag(caller, "cast", cast):
        _arguments.whole_numbers(caller, "padding", padding, ", with cast=True")
    size = _arguments.real_scalar(caller, "img_size", img_size, dtype)
    margin = _arguments.real_scalar(caller, "padding", padding, dtype)
    return _sanitize(a.astype(dtype), b.astype(dtype), size, margin, cast)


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
    boxes = _arguments.boxes(caller, "boxes", boxes)
    return _windows(
        boxes,
        _arguments.real_scalar(caller, "padding", padding, boxes.dtype),
        _arguments.static_size(caller, size),
        _arguments.flag(caller, "normalized", normalized),
        _arguments.flag(caller, "sort", sort),
    )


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
    """Converts boxes to windows, the integer rectangles of pixels that the mask functions take.

    A window `(x1, y1, x2, y2)` holds the pixels with `x1 <= x < x2` and `y1 <= y < y2`.

    Args:
        boxes: `[..., n, 4]` real numbers `(x1, y1, x2, y2)`.
        size: The image's static `(height, width)`.
        normalized: Whether 0 to 1 spans the image. Otherwise boxes are in pixels. It is static.
        padding: The number of pixels to add on each side, a scalar that may be traced.
        sort: Whether to swap corners that are in the wrong order. It is static.

    Returns:
        int32 `[..., n, 4]`. A box with a NaN gives an empty window.

    Notes:
        - The function scales the boxes by `size` if `normalized`, orders their corners if `sort`,
          widens them by `padding`, rounds every edge up, and clamps it to the image.
        - The scaling and the padding are rounded separately, as in PyTorch. The same formula
          written out under `jit` would be fused into one operation, which moves some edges by a
          pixel. The second example would then lose column 0.

    Examples:
        >>> print(jaxops.box_windows([[0.5, 1.0, 3.2, 9.0]], (6, 8)))
        [[1 1 4 6]]
        >>> print(jaxops.box_windows([[0.1, 0, 0.5, 1]], (1, 10), normalized=True, padding=1))
        [[0 0 6 1]]
    """
    return windows_of("box_windows", boxes, size, normalized, padding, sort)


def box_mask(
    boxes: Boxes, size: Size, padding: ArrayLike = 1, *, dtype: DTypeLike = jnp.float32
) -> jax.Array:
    """Draws each box as a mask of ones and zeros, with ones at the pixels that `crop` keeps.

    Args:
        boxes: `[..., n, 4]` real numbers `(x1, y1, x2, y2)`, where 0 to 1 spans the image. They get
            a zero gradient.
        size: The image's static `(height, width)`.
        padding: The number of pixels to add on each side of a box, a scalar that may be traced.
        dtype: The dtype of the result.

    Returns:
        `[..., height, width, n]`, which is 1 inside each box and 0 outside.

    Examples:
        >>> boxes = [[0.25, 0.0, 0.75, 0.5]]
        >>> print(jaxops.box_mask(boxes, (2, 4), padding=0, dtype="int32")[..., 0])
        [[0 1 1 0]
         [0 0 0 0]]
    """
    size = _arguments.static_size("box_mask", size)
    windows = windows_of("box_mask", boxes, size, True, padding, True)
    return inside_windows(windows, size, "HWN").astype(dtype)


def mask_windows(masks: ArrayLike) -> jax.Array:
    """Finds the bounding box of each mask, as a window of whole pixels.

    Args:
        masks: `[..., n, h, w]` bool, integers or floats. Every nonzero pixel belongs to the mask.

    Returns:
        int32 `[..., n, 4]`, the smallest window `(x1, y1, x2, y2)` around each mask, or zeros for
        an empty mask. `x2` and `y2` lie one past the last pixel, so they are one more than in
        torchvision's `masks_to_boxes`.

    Examples:
        >>> print(jaxops.mask_windows(jnp.array([[[0, 1, 1], [0, 0, 0]], [[0, 0, 0], [0, 0, 0]]])))
        [[1 0 3 1]
         [0 0 0 0]]
    """
    caller = "mask_windows"
    if isinstance(masks, np.ndarray) and masks.dtype in (np.int64, np.uint64, np.float64):
        masks = masks != 0  # narrowed to 32 bits, a nonzero value could become zero
    masks = _arguments.array(caller, "masks", masks)
    if not any(jnp.issubdtype(masks.dtype, k) for k in (jnp.bool_, jnp.integer, jnp.floating)):
        raise TypeError(f"{caller}: masks must be bool, integers or floats, got {masks.dtype}")
    if masks.ndim < 3:
        raise ValueError(f"{caller}: masks must have shape [..., n, h, w], got {masks.shape}")
    _arguments.static_size(caller, masks.shape[-2:], "the size of masks")
    return _mask_windows(masks)


def _extent(is_set: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The first set place on the last axis and one past the last, or zeros if there is none."""
    places = jax.lax.broadcasted_iota("int32", is_set.shape, is_set.ndim - 1)
    start = jnp.min(places, -1, where=is_set, initial=_arguments.INT32_MAX)
    stop = jnp.max(places + 1, -1, where=is_set, initial=0)
    return jnp.minimum(start, stop), stop


@functools.partial(jax.jit, inline=True)
def _mask_windows(masks: jax.Array) -> jax.Array:
    is_set = masks.astype(bool)
    (x1, x2), (y1, y2) = _extent(is_set.any(-2)), _extent(is_set.any(-1))
    return jnp.stack([x1, y1, x2, y2], -1)
