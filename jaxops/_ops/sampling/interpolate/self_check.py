import functools

import jax
import jax.numpy as jnp

import jaxops
from jaxops._ops.self_check import with_derivatives


def _letterboxed(x: jax.Array) -> jax.Array:
    sizes = jnp.array([[36, 136], [31, 40]])
    return jaxops.interpolate(
        x[..., :3].reshape(2, -1, x.shape[1], 3),
        (20, 24),
        mode="bicubic",
        antialias=True,
        image_size=sizes,
        target=jaxops.letterbox(sizes, (20, 24)),
        value=0.5,
    )


def _each_kernel(x: jax.Array) -> jax.Array:
    resize = functools.partial(jaxops.interpolate, x[:24, :, :8])
    parts = [
        resize(scale_factor=2, mode="bilinear"),
        resize((30, 50), mode="nearest"),
        resize((2, 1), mode="area"),
    ]
    return jnp.concatenate([part.ravel() for part in parts])


CHECKS = {
    "interpolate": with_derivatives(_each_kernel),
    "interpolate into a letterbox": with_derivatives(_letterboxed),
}
