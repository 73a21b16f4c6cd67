"""The workspace of the kernels that sum over pixels."""

from typing import Any

import jax

from jaxops._core.custom_call import Platform
from jaxops._core.elements import sum_dtype

# A CUDA block adds its tiles up in float32, so this bounds the error on a large image.
_MAX_TILES_IN_A_SLOT = 128


def partial_sums(
    platform: Platform, protos: Any, windows: Any, per_channel: bool
) -> jax.ShapeDtypeStruct:
    """One copy of the sums for each part of an image.

    More parts give more parallel work and take more memory. The count depends on the image's size
    alone, so that a sum has the same bits in any batch.
    """
    *batch, height, width, channels = protos.shape
    if platform == "cuda":
        parts, most = -(-height // 8) * -(-width // 16), 64 if per_channel else 256
    else:
        parts, most = -(-height // 8), 16
    slots = min(max(parts, 1), most) if isinstance(parts, int) else most
    if platform == "cuda" and isinstance(parts, int):
        slots = max(slots, parts // _MAX_TILES_IN_A_SLOT)
    shape = (*batch, slots, windows.shape[-2], *[channels] * per_channel)
    return jax.ShapeDtypeStruct(shape, sum_dtype(protos.dtype))
