"""The layers that the encoder and the decoder share."""

import jax
import jax.numpy as jnp

from examples.segment.checkpoint import Weights


def linear(weights: Weights, x: jax.Array) -> jax.Array:
    return x @ weights["weight"].T + weights["bias"]


def layer_norm(weights: Weights, x: jax.Array) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    variance = jnp.square(centred).mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(variance + 1e-6) * weights["weight"] + weights["bias"]


def gelu(x: jax.Array) -> jax.Array:
    """The exact form. `jax.nn.gelu` computes it with `erfc`, which is slower on a CPU."""
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))
