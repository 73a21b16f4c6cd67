import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops._ops.self_check import HEIGHT, WIDTH, with_derivatives

# Off the multiples of an eighth, so that no point lies on the edge of a cell.
_NUDGE = 2.0**-10 / 3


def _warp(x: jax.Array) -> jax.Array:
    return jaxops.grid_sample(x[..., :3], x[..., 3:5] + _NUDGE)


def _one_grid(x: jax.Array) -> jax.Array:
    images = x.reshape(8, -1, WIDTH, 40)[..., :2]
    return jax.vmap(jaxops.grid_sample, (0, None))(images, x[..., 3:5] + _NUDGE)


def _volume(x: jax.Array) -> jax.Array:
    return jaxops.grid_sample(
        x.reshape(8, -1, WIDTH, 40), x[0, :, :3] + _NUDGE, padding_mode="border"
    )


def _attention(x: jax.Array) -> jax.Array:
    """Points crowd into the few cells of the coarse level."""
    value = jnp.concatenate([x.reshape(-1, 5, 8), x[0, :2].reshape(2, 5, 8)])
    locations = x[:20].reshape(-1, 5, 2, 2, 2) / 2 + np.float32(0.5 + _NUDGE)
    weights = x[20:30].reshape(-1, 5, 2, 2)
    return jaxops.deformable_attention(value, [(HEIGHT, WIDTH), (1, 2)], locations, weights)


CHECKS = {
    "grid_sample": with_derivatives(_warp),
    "grid_sample with one grid": with_derivatives(_one_grid),
    "grid_sample of a volume": with_derivatives(_volume),
    "deformable_attention": with_derivatives(_attention),
}
