import jax
import jax.numpy as jnp

import jaxops
from jaxops._ops.self_check import HEIGHT, WIDTH


def _drawn(x: jax.Array) -> list[jax.Array]:
    corners = x[:6, :50, :2]
    vertices = jnp.where(corners == 1, jnp.nan, corners * 80 + 60.5)
    return [jaxops.draw_polygons(vertices, (HEIGHT, WIDTH), output=o) for o in ("bool", "labels")]


CHECKS = {"draw_polygons": _drawn}
