"""What the mask head's primitives share: dense contractions, and the kernels' workspace."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxops._core.elements import sum_dtype

# A CUDA block adds its tiles up in float32, so this bounds the error on a large image.
_MAX_TILES_IN_A_SLOT = 128


def head_batch_rank(first: Any, second: Any, windows: Any, *others: Any, **params: Any) -> int:
    return windows.ndim - 2


def contract(subscripts: str, a: jax.Array, b: jax.Array) -> jax.Array:
    """An einsum in at least float32, and not in the TF32 that a GPU would choose."""
    wide = sum_dtype(a.dtype)
    return jnp.einsum(subscripts, a.astype(wide), b.astype(wide), precision="highest")


def dense_logits(protos: jax.Array, coeffs: jax.Array) -> jax.Array:
    return contract("...nk,...hwk->...nhw", coeffs, protos)


def without_padding(coeffs: jax.Array, windows: jax.Array, size: tuple[int, ...]) -> jax.Array:
    """Zeroes the coefficients of instances with no pixel, which would otherwise give 0 * NaN."""
    x1, y1, x2, y2 = (windows[..., i, None] for i in range(4))
    has_pixels = (jnp.maximum(x1, 0) < jnp.minimum(x2, size[1])) & (
        jnp.maximum(y1, 0) < jnp.minimum(y2, size[0])
    )
    return jnp.where(has_pixels, coeffs, 0)


def partial_sums(protos: Any, windows: Any, per_channel: bool) -> Callable[[str], Any]:
    """The workspace of a sum over pixels: one copy of the sums for each part of an image.

    More parts give more parallel work and take more memory. The count depends on the image's size
    alone, so that a sum has the same bits in any batch.
    """
    *batch, height, width, channels = protos.shape

    def workspace(platform: str) -> Any:
        if platform == "cuda":
            parts, most = -(-height // 8) * -(-width // 16), 64 if per_channel else 256
        else:
            parts, most = -(-height // 8), 16
        slots = min(max(parts, 1), most) if isinstance(parts, int) else most
        if platform == "cuda" and isinstance(parts, int):
            slots = max(slots, parts // _MAX_TILES_IN_A_SLOT)
        shape = (*batch, slots, windows.shape[-2])
        return (*shape, channels) if per_channel else shape, sum_dtype(protos.dtype)

    return workspace
