"""Bilinear sampling along one axis. `xla_ffi/common/bilinear.h` is the twin."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def _taps(low: Any, high: Any, size: int, outputs: int) -> tuple[Any, Any, Any]:
    """The two pixels that each output reads, and the weight of the second."""
    xp = np if isinstance(low, np.generic) else jnp
    scaled = (xp.arange(outputs, dtype=low.dtype) + 0.5) * (high - low)
    # XLA divides by a constant through its reciprocal. A sample on a pixel centre must stay
    # exactly there, or a cropped mask leaks into the next pixel.
    nearest = xp.round(2 * scaled / outputs) / 2
    offset = xp.where(nearest * outputs == scaled, nearest, scaled / outputs)
    position = xp.clip(xp.clip(low + offset - 0.5, xp.floor(low), xp.ceil(high) - 1), 0, size - 1)
    first = xp.floor(position)
    taps = first.astype("int32"), xp.ceil(position).astype("int32"), position - first
    # XLA works out traced taps again for every pixel. The barrier spares it part of that.
    return taps if xp is np else lax.optimization_barrier(taps)


def stretch(planes: jax.Array, low: Any, high: Any, outputs: int, axis: int) -> jax.Array:
    """Stretches [low, high) of an axis of `[n, h, w]` planes over `outputs` pixels."""
    *taps, weight = _taps(low, high, planes.shape[axis], outputs)
    near, far = (jnp.take(planes, tap, axis, mode="clip") for tap in taps)
    weight = jnp.expand_dims(weight, [a for a in range(3) if a != axis])
    return near + weight * (far - near)
