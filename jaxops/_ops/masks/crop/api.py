"""Cropping masks to boxes."""

from __future__ import annotations

import jax
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import chosen_implementation
from jaxops._ops.masks.crop import primitive
from jaxops._ops.masks.pixels import LAYOUTS, mask_size
from jaxops._ops.masks.windows import windows_of
from jaxops.typing import Boxes, Implementation, Layout, Windows


def _checked_masks(
    caller: str, masks: ArrayLike, layout: Layout
) -> tuple[jax.Array, tuple[int, ...]]:
    """The masks, and the `[..., n]` shape of their instances."""
    masks = _arguments.array(caller, "masks", masks)
    if masks.ndim < 3:
        wanted = ", ".join(layout.lower())
        raise ValueError(f"{caller}: masks must have shape [..., {wanted}], got {masks.shape}")
    _arguments.static_size(caller, mask_size(masks, layout), "the size of the masks")
    return masks, (*masks.shape[:-3], masks.shape[-3 if layout == "NHW" else -1])


def crop_windows(
    masks: ArrayLike,
    windows: Windows,
    *,
    layout: Layout = "NHW",
    implementation: Implementation | None = None,
) -> jax.Array:
    """Sets each mask to zero outside its window, an integer rectangle of pixels.

    Args:
        masks: `[..., n, h, w]` of any dtype.
        windows: `[..., n, 4]` integers `(x1, y1, x2, y2)`, as `box_windows` gives. A window holds
            the pixels with `x1 <= x < x2` and `y1 <= y < y2`.
        layout: `"NHW"`, or `"HWN"` for masks of shape `[..., h, w, n]`.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        An array with the shape and the dtype of `masks`.

    Notes:
        - The function selects pixels and does not multiply them, so the result outside a window is
          +0 even where the mask is NaN.
        - It is differentiable in `masks`.

    Examples:
        >>> print(jaxops.crop_windows(jnp.ones((1, 2, 4), int), [[1, 0, 3, 1]]))
        [[[0 1 1 0]
          [0 0 0 0]]]
        >>> print(jaxops.crop_windows(jnp.full((1, 1, 4), jnp.nan), [[1, 0, 3, 1]]))
        [[[ 0. nan nan  0.]]]
    """
    caller = "crop_windows"
    layout = _arguments.choice(caller, "layout", layout, LAYOUTS)
    masks, instances = _checked_masks(caller, masks, layout)
    return primitive.crop_windows(
        masks,
        _arguments.windows(caller, windows, instances),
        layout=layout,
        implementation=chosen_implementation(caller, implementation),
    )


def crop(
    masks: ArrayLike,
    boxes: Boxes,
    padding: ArrayLike = 1,
    *,
    implementation: Implementation | None = None,
) -> jax.Array:
    """Sets each mask to zero outside its box, as YOLACT's `crop` does.

    Args:
        masks: `[..., h, w, n]` of any dtype.
        boxes: `[..., n, 4]` real numbers `(x1, y1, x2, y2)`, where 0 to 1 spans the image. The
            corners may come in either order.
        padding: The number of pixels to add on each side of a box, a scalar that may be traced.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        An array with the shape and the dtype of `masks`.

    Notes:
        - This is `crop_windows` with `layout="HWN"` and the windows
          `box_windows(boxes, (h, w), normalized=True, padding=padding, sort=True)`. The result
          outside a box is therefore +0 even where the mask is NaN.
        - The function is differentiable in `masks`. Boxes get a zero gradient.

    Examples:
        >>> boxes = [[0.25, 0.0, 0.75, 0.5]]
        >>> print(jaxops.crop(jnp.ones((2, 4, 1), int), boxes, padding=0)[..., 0])
        [[0 1 1 0]
         [0 0 0 0]]
    """
    masks, instances = _checked_masks("crop", masks, "HWN")
    windows = windows_of("crop", boxes, masks.shape[-3:-1], True, padding, True)
    if windows.shape[:-1] != instances:
        raise ValueError(
            f"crop: masks of shape {masks.shape} need boxes of shape {(*instances, 4)}, "
            f"got {windows.shape}"
        )
    return primitive.crop_windows(
        masks,
        windows,
        layout="HWN",
        implementation=chosen_implementation("crop", implementation),
    )
