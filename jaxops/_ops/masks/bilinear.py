"""Bilinear sampling along one axis. `xla_ffi/common/bilinear.h` is the twin."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.arithmetic import divide


def _taps(low: Any, high: Any, size: int, span: Any, outputs: int) -> tuple[Any, Any, Any]:
    """The two pixels that each output reads, and the weight of the second."""
    xp = np if isinstance(low, np.generic) else jnp
    scaled = (xp.arange(outputs, dtype=low.dtype) + 0.5) * (high - low)
    # A sample on a pixel centre must stay there, for a traced size as for a static one.
    offset = scaled / span if xp is np else divide(scaled, jnp.maximum(span, 1))
    position = xp.clip(xp.clip(low + offset - 0.5, xp.floor(low), xp.ceil(high) - 1), 0, size - 1)
    first = xp.floor(position)
    taps = first.astype("int32"), xp.ceil(position).astype("int32"), position - first
    # XLA works out traced taps again for every pixel. The barrier spares it part of that.
    return taps if xp is np else lax.optimization_barrier(taps)


def interpolate(planes: jax.Array, first: Any, second: Any, weight: Any, axis: int) -> jax.Array:
    near, far = (jnp.take(planes, tap, axis, mode="clip") for tap in (first, second))
    weight = jnp.expand_dims(weight, [a for a in range(planes.ndim) if a != axis])
    return near + weight * (far - near)


def stretch(
    planes: jax.Array, low: Any, high: Any, span: Any, outputs: int, axis: int
) -> jax.Array:
    """The first `outputs` pixels of [low, high) of an axis, stretched over `span` pixels."""
    return interpolate(planes, *_taps(low, high, planes.shape[axis], span, outputs), axis)
