"""Binary pixels packed into uint32 words, with the first in the lowest bit."""

import jax
import jax.numpy as jnp
from jax import lax

WORD = 32


def ones_from(place: jax.Array) -> jax.Array:
    """Words whose bits are set from `place` up, which may lie beyond either end."""
    return jnp.uint32(2**WORD - 1) << jnp.clip(place, 0, WORD).astype("uint32")


def unpacked(words: jax.Array, axis: int) -> jax.Array:
    """Bools, with `axis` 32 times as long. It counts from the front."""
    each = jnp.expand_dims(words, axis + 1)
    shape = (*words.shape[: axis + 1], WORD, *words.shape[axis + 1 :])
    flags = (each >> lax.broadcasted_iota("uint32", shape, axis + 1) & 1).astype(bool)
    return lax.collapse(flags, axis, axis + 2)
