"""Cropping masks to boxes."""

import jax
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments.implementation import chosen_implementation
from jaxops._ops.masks import windows as _boxes
from jaxops._ops.masks.crop import primitive as primitives
from jaxops._ops.masks.pixels import LAYOUTS, mask_size
from jaxops.typing import Boxes, Implementation, Layout, Windows


def _checked_masks(
    caller: str, masks: ArrayLike, layout: Layout
) -> tuple[jax.Array, tuple[int, ...]]:
    """The masks, and the `[..., n]` shape of their instances."""
    masks = _arguments.array(caller, "masks", masks)
    if masks.ndim < 3:
        wanted = ", ".join(layout.lower())
        raise ValueError(f"{caller}: masks must have shape [..., {wanted}], got {masks.shape}")
    _arguments.image_size(caller, mask_size(masks, layout), "the size of the masks")
    return masks, (*masks.shape[:-3], masks.shape[-3 if layout == "NHW" else -1])


def crop_windows(
    masks: ArrayLike,
    windows: Windows,
    *,
    layout: Layout = "NHW",
    implementation: Implementation | None = None,
) -> jax.Array:
    """Keeps each mask inside its window, and writes +0 outside, even over a NaN.

    >>> print(jaxops.crop_windows(jnp.ones((1, 2, 4), int), [[1, 0, 3, 1]]))
    [[[0 1 1 0]
      [0 0 0 0]]]

    `masks` is `[..., n, h, w]`, or `[..., h, w, n]` with `layout="HWN"`. `windows` is `[..., n, 4]`
    integers `(x1, y1, x2, y2)`, which select `x1 <= x < x2` and `y1 <= y < y2`.
    """
    caller = "crop_windows"
    layout = _arguments.choice(caller, "layout", layout, LAYOUTS)
    masks, instances = _checked_masks(caller, masks, layout)
    return primitives.crop_windows(
        masks,
        _arguments.windows(caller, windows, instances),
        layout=layout,
        implementation=chosen_implementation(caller, implementation, masks),
    )


def crop(
    masks: ArrayLike,
    boxes: Boxes,
    padding: ArrayLike = 1,
    *,
    implementation: Implementation | None = None,
) -> jax.Array:
    """YOLACT's crop of `[..., h, w, n]` masks to `[..., n, 4]` normalised xyxy boxes.

    >>> print(jaxops.crop(jnp.ones((2, 4, 1), int), [[0.25, 0.0, 0.75, 0.5]], padding=0)[..., 0])
    [[0 1 1 0]
     [0 0 0 0]]

    Corners may come in either order, and each box is widened by `padding` pixels. Boxes get a zero
    gradient.
    """
    masks, instances = _checked_masks("crop", masks, "HWN")
    windows = _boxes.windows_of("crop", boxes, masks.shape[-3:-1], True, padding, True)
    if windows.shape[:-1] != instances:
        raise ValueError(
            f"crop: masks of shape {masks.shape} need boxes of shape {(*instances, 4)}, "
            f"got {windows.shape}"
        )
    return primitives.crop_windows(
        masks,
        windows,
        layout="HWN",
        implementation=chosen_implementation("crop", implementation, masks),
    )
