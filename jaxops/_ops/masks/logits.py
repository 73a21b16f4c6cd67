"""What the mask head's primitives share: their batch axes, and dense contractions."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxops._core.elements import sum_dtype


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
