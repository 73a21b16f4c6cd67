"""Crop, which is its own transpose."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxops._primitives.definition import Op
from jaxops._primitives.elements import is_whole_bytes, moves_bits
from jaxops._primitives.lowering import CustomCall

LAYOUTS = ("NHW", "HWN")

# Window coordinates are int32, and kernels step a tile past the edge.
MAX_SIDE = 2**31 - 257


def inside_windows(windows: jax.Array, size: tuple[int, ...], layout: str = "NHW") -> jax.Array:
    """Whether each pixel is in each window: `[..., n, h, w]` or `[..., h, w, n]`."""
    row_axis, column_axis = (-2, -1) if layout == "NHW" else (-3, -2)
    x1, y1, x2, y2 = (jnp.expand_dims(windows[..., i], (row_axis, column_axis)) for i in range(4))

    def between(low: jax.Array, high: jax.Array, axis: int, length: int) -> jax.Array:
        shape = [length if a == axis else 1 for a in range(-low.ndim, 0)]
        at = jax.lax.broadcasted_iota("int32", shape, axis + low.ndim)
        return (low <= at) & (at < high)

    return between(y1, y2, row_axis, size[0]) & between(x1, x2, column_axis, size[1])


def mask_size(masks: Any, layout: str) -> tuple[int, ...]:
    return tuple(masks.shape[-2:] if layout == "NHW" else masks.shape[-3:-1])


@moves_bits
def crop_lax(masks: jax.Array, windows: jax.Array, *, layout: str) -> jax.Array:
    inside = inside_windows(windows, mask_size(masks, layout), layout)
    return jax.lax.select(inside, masks, jnp.zeros_like(masks))


def _crop_call(masks: Any, windows: Any, *, layout: str) -> CustomCall | str:
    if not is_whole_bytes(masks.dtype):
        return f"dtype {masks.dtype}"
    return CustomCall("jaxops_crop_v1", {"layout": LAYOUTS.index(layout)})


crop_windows = Op(
    "crop_windows",
    result=lambda masks, windows, layout: (masks.shape, masks.dtype),
    batch_rank=lambda masks, windows, layout: windows.ndim - 2,
    lax_form=crop_lax,
    custom_call=_crop_call,
)
crop_windows.def_linear(0)


@crop_windows.def_transpose
def _crop_transpose(cotangent: jax.Array, masks: Any, windows: Any, **params: Any) -> Any:
    return crop_windows(cotangent, windows, **params), None
