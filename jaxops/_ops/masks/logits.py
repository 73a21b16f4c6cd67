"""What the mask head's primitives share: their batch axes, and dense contractions."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxops._core.elements import sum_dtype
from jaxops.typing import Layout

_PART_PIXELS = 512


def head_batch_rank(first: Any, second: Any, windows: Any, *others: Any, **params: Any) -> int:
    return windows.ndim - 2


def contract(subscripts: str, a: jax.Array, b: jax.Array) -> jax.Array:
    """An einsum in at least float32, and not in the TF32 that a GPU would choose."""
    wide = sum_dtype(a.dtype)
    return jnp.einsum(subscripts, a.astype(wide), b.astype(wide), precision="highest")


def contract_pixels(masks: jax.Array, protos: jax.Array, layout: Layout = "NHW") -> jax.Array:
    """`[..., n, k]`. XLA may add a product's terms one by one, so a large image goes in parts."""
    *batch, height, width, k = protos.shape
    if not isinstance(pixels := height * width, int) or pixels <= 2**15:
        return contract(f"...{layout.lower()},...hwk->...nk", masks, protos)
    masks = masks if layout == "HWN" else jnp.moveaxis(masks, -3, -1)

    def in_parts(x: jax.Array, depth: Any) -> jax.Array:
        widths = [*[(0, 0)] * len(batch), (0, -pixels % _PART_PIXELS), (0, 0)]
        padded = jnp.pad(x.reshape(*batch, pixels, depth), widths)
        return padded.reshape(*batch, -(-pixels // _PART_PIXELS), _PART_PIXELS, depth)

    parts = in_parts(masks, masks.shape[-1]), in_parts(protos, k)
    return jax.lax.optimization_barrier(contract("...spn,...spk->...snk", *parts)).sum(-3)


def dense_logits(protos: jax.Array, coeffs: jax.Array) -> jax.Array:
    return contract("...nk,...hwk->...nhw", coeffs, protos)


def without_padding(coeffs: jax.Array, windows: jax.Array, size: tuple[int, ...]) -> jax.Array:
    """Zeroes the coefficients of instances with no pixel, which would otherwise give 0 * NaN."""
    x1, y1, x2, y2 = (windows[..., i, None] for i in range(4))
    has_pixels = (jnp.maximum(x1, 0) < jnp.minimum(x2, size[1])) & (
        jnp.maximum(y1, 0) < jnp.minimum(y2, size[0])
    )
    return jnp.where(has_pixels, coeffs, 0)
