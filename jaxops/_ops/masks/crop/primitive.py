"""Crop, which is its own transpose."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxops._core.custom_call import CustomCall, Kernel, NoKernel, Platform
from jaxops._core.elements import is_whole_bytes, moves_bits
from jaxops._core.op import Op
from jaxops._ops.masks.pixels import LAYOUTS, inside_windows, mask_size
from jaxops.typing import Layout


@moves_bits
def crop_lax(masks: jax.Array, windows: jax.Array, *, layout: Layout) -> jax.Array:
    inside = inside_windows(windows, mask_size(masks, layout), layout)
    return jax.lax.select(inside, masks, jnp.zeros_like(masks))


def _crop_call(platform: Platform, masks: Any, windows: Any, *, layout: Layout) -> Kernel:
    if not is_whole_bytes(masks.dtype):
        return NoKernel(f"dtype {masks.dtype}")
    return CustomCall("jaxops_crop_v1", {"layout": LAYOUTS.index(layout)})


crop_windows = Op(
    "crop_windows",
    result=lambda masks, windows, layout: (masks.shape, masks.dtype),
    batch_rank=lambda masks, windows, layout: windows.ndim - 2,
    lax_form=crop_lax,
    custom_call=_crop_call,
    only_copies=True,
)
crop_windows.def_linear(0)


@crop_windows.def_transpose
def _crop_transpose(cotangent: jax.Array, masks: Any, windows: Any, **params: Any) -> Any:
    return crop_windows(cotangent, windows, **params), None
