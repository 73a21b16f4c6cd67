"""The best form of `roi_align` that we can write without a kernel or a loop."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def _taps(
    start: Any, length: Any, size: Any, bins: int, ratio: int, most: int
) -> list[tuple[jax.Array, jax.Array]]:
    """Pixels and weights `[n, bins]`. Adaptive sampling takes `most` samples, and masks some."""
    count = ratio or jnp.ceil(length / jax.lax.optimization_barrier(jnp.full_like(length, bins)))
    taps = []
    for i in range(ratio or most):
        at = start + (jnp.arange(bins) + (i + 0.5) / count) * (length / bins)
        share = jnp.where((at >= -1) & (at <= size) & (i < count), 1 / count, 0)
        at = jnp.clip(at, 0, size - 1)
        past = at - jnp.floor(at)
        taps += [(at.astype(int), share * (1 - past)), (jnp.ceil(at).astype(int), share * past)]
    return taps


def roi_align(
    maps: Sequence[Any],
    boxes: Any,
    levels: Any,
    bins: int,
    scales: Sequence[float],
    ratio: int,
    most: int = 0,
) -> jax.Array:
    """One fused sum of gathers, from the levels laid end to end."""
    pixels = jnp.concatenate([features.reshape(-1, features.shape[-1]) for features in maps])
    heights, widths = np.array([features.shape[:2] for features in maps]).T
    firsts = np.cumsum(heights * widths) - heights * widths
    first, height, width, scale = (
        jnp.array(table)[levels, None] for table in (firsts, heights, widths, scales)
    )
    starts, lengths = boxes[:, :2] * scale - 0.5, (boxes[:, 2:] - boxes[:, :2]) * scale
    rows = _taps(starts[:, 1:], lengths[:, 1:], height, bins, ratio, most)
    columns = _taps(starts[:, :1], lengths[:, :1], width, bins, ratio, most)
    rows = [(first + y * width, weight) for y, weight in rows]
    total: Any = 0
    for (y, down), (x, across) in itertools.product(*jax.lax.optimization_barrier((rows, columns))):
        values = pixels.at[y[:, :, None] + x[:, None]].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
        total += (down[:, :, None] * across[:, None])[..., None] * values
    return total if pixels.itemsize != 2 else total.astype(pixels.dtype)
