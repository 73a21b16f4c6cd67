from typing import Any

import jax

import jaxops
from jaxops._ops.self_check import example_windows, with_derivatives


def _patch(x: jax.Array, start: Any) -> jax.Array:
    return jaxops.padded_slice(x, start, [5, 9], [0, 1], mode="wrap")


CHECKS = {
    "padded_slice": with_derivatives(lambda x: _patch(x, [-2, 15])),
    "padded_slice, shared": with_derivatives(
        lambda x: jax.vmap(_patch, (None, 0))(x, example_windows()[:, :2])
    ),
}
