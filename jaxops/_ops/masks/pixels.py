"""Windows, and the stacks of masks that they apply to. `xla_ffi/common/window.h` is the twin."""

from typing import Any, get_args

import jax
import jax.numpy as jnp
import numpy as np

from jaxops.typing import Layout

LAYOUTS = get_args(Layout)


def _stored_corners(windows: jax.Array) -> list[jax.Array]:
    """`windows[..., i]` for each i, as a reduction, whose result XLA stores in a row.

    With instances innermost it would fuse a slice, and whatever computed the windows, into the loop
    over pixels, which is then 7 times as slow on a CPU. It fuses through a barrier too.
    """
    picks = np.eye(4, dtype=bool).reshape(4, *[1] * (windows.ndim - 1), 4)
    return list(jnp.unstack(jnp.where(picks, windows[None], 0).sum(-1, dtype=windows.dtype)))


def inside_windows(windows: jax.Array, size: tuple[int, ...], layout: Layout = "NHW") -> jax.Array:
    """Whether each pixel is in each window: `[..., n, h, w]` or `[..., h, w, n]`."""
    row_axis, column_axis = (-2, -1) if layout == "NHW" else (-3, -2)
    corners = [windows[..., i] for i in range(4)] if layout == "NHW" else _stored_corners(windows)
    x1, y1, x2, y2 = (jnp.expand_dims(corner, (row_axis, column_axis)) for corner in corners)

    def between(low: jax.Array, high: jax.Array, axis: int, length: int) -> jax.Array:
        shape = [length if a == axis else 1 for a in range(-low.ndim, 0)]
        at = jax.lax.broadcasted_iota("int32", shape, axis + low.ndim)
        return (low <= at) & (at < high)

    return between(y1, y2, row_axis, size[0]) & between(x1, x2, column_axis, size[1])


def mask_size(masks: Any, layout: Layout) -> tuple[int, ...]:
    return tuple(masks.shape[-2:] if layout == "NHW" else masks.shape[-3:-1])


def zero_outside(planes: jax.Array, windows: jax.Array) -> jax.Array:
    return jnp.where(inside_windows(windows, planes.shape[-2:]), planes, 0)
