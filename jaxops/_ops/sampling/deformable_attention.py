"""The multi-scale deformable attention of Deformable DETR."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import chosen_implementation
from jaxops._core import meshes
from jaxops._core.elements import FLOATS, sum_dtype
from jaxops._ops.sampling import primitive
from jaxops._ops.sampling.taps import Sampling
from jaxops.typing import Implementation, Integers, Size, Values

_CALLER = "deformable_attention"


def _level_sizes(given: object, value: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
    if _arguments.is_traced(given):
        raise TypeError(f"{_CALLER}: level_sizes must be static, got traced values")
    levels = _arguments.listed(_CALLER, "level_sizes", given)
    if not levels or not all(map(_arguments.is_sequence, levels)):
        raise ValueError(
            f"{_CALLER}: level_sizes must have a (height, width) for each level, "
            f"got {_arguments.describe(given)}"
        )
    name = "each of level_sizes"
    sizes = tuple(
        _arguments.static_size(
            _CALLER, _arguments.integers(_CALLER, name, size), name, primitive.MAX_SIDE
        )
        for size in levels
    )
    pixels = sum(height * width for height, width in sizes)
    if pixels != value[-3]:
        hint = ". The heads must have an axis, after the pixels" if pixels == value[-2] else ""
        raise ValueError(
            f"{_CALLER}: the areas of level_sizes add up to {pixels}, so value must have shape "
            f"[..., {pixels}, heads, d], got {value}{hint}"
        )
    if isinstance(value[-2], int) and pixels * value[-2] >= 2**31:
        raise ValueError(f"{_CALLER}: value must have under 2**31 pixels in all heads, got {value}")
    return sizes


def _level_points(
    given: Integers | None, levels: int, value: tuple[int, ...], locations: tuple[int, ...]
) -> tuple[int, ...]:
    last: tuple[int, ...]
    if given is None:
        points = locations[-2] if len(locations) > 1 else 0
        counts = [_arguments.integer(_CALLER, "the number of points", points)] * levels
        last, layout = (levels, points, 2), f"{levels}, points"
    else:
        counts = _arguments.integers(_CALLER, "points_per_level", given)
        if len(counts) != levels or min(counts) < 0:
            raise ValueError(
                f"{_CALLER}: points_per_level must have a count for each of {levels} levels, "
                f"got {counts}"
            )
        last, layout = (sum(counts), 2), str(sum(counts))
    rank = len(value) - 3
    if locations[:rank] != value[:rank] or locations[rank + 1 :] != (value[-2], *last):
        raise ValueError(
            f"{_CALLER}: locations must have shape [..., q, {value[-2]}, {layout}, 2], with the "
            f"batch axes and the heads of value {value}, got {locations}"
        )
    return tuple(counts)


@functools.partial(jax.jit, static_argnames=("sampling", "implementation"), inline=True)
def _attend(
    value: jax.Array,
    locations: jax.Array,
    weights: jax.Array,
    sampling: Sampling,
    implementation: Implementation | None,
) -> jax.Array:
    value, locations, weights = meshes.on_one_batch((value, locations, weights), value.ndim - 3)
    shape = (*locations.shape[: value.ndim - 1], sum(sampling.level_points))
    points, factors = locations.reshape(*shape, 2), weights.reshape(*shape, 1)
    return primitive.sample(
        points, factors, value, sampling=sampling, slopes=(0,), implementation=implementation
    )


def deformable_attention(
    value: ArrayLike,
    level_sizes: Sequence[Size] | np.ndarray | jax.Array,
    locations: Values,
    weights: Values,
    *,
    points_per_level: Integers | None = None,
    implementation: Implementation | None = None,
) -> jax.Array:
    """Computes multi-scale deformable attention, the core of Deformable DETR.

    For each query and head, it takes a few bilinear samples from each level of a feature pyramid,
    and returns their weighted sum. This is the attention of Zhu et al. (2021) without its linear
    layers. It is differentiable in `value`, `locations` and `weights`, to any order.

    Args:
        value: `[..., s, heads, d]` floats of 16, 32 or 64 bits. The axis `s` holds the pixels of
            all the levels, row by row and level after level.
        level_sizes: The static `(height, width)` of each level. Their areas must add up to `s`.
        locations: `[..., q, heads, levels, points, 2]` real numbers `(x, y)`, where 0 to 1 spans
            the level.
        weights: `[..., q, heads, levels, points]` real numbers. They are used as they are, so apply
            the softmax first.
        points_per_level: A static number of points for each level, as in D-FINE. In `locations` and
            `weights`, the axes `levels, points` are then one axis, whose length is the total.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        `[..., q, heads, d]` in the dtype of `value`.

    Notes:
        - On an axis of `size` pixels, a sample lies at `u = location * size - 0.5`, where the
          centres of pixels are whole numbers. Pixels outside the level count as 0.
        - A point with a NaN or infinite coordinate adds nothing to the result or to any gradient.
        - The individual samples are never stored.

    Examples:
        >>> value = jnp.array([0.0, 10, 20, 30, 100]).reshape(5, 1, 1)
        >>> centres, weights = jnp.full((1, 1, 2, 1, 2), 0.5), jnp.array([[[[0.5], [0.25]]]])
        >>> print(jaxops.deformable_attention(value, [(2, 2), (1, 1)], centres, weights))
        [[[32.5]]]
    """
    value = _arguments.array(_CALLER, "value", value)
    if value.dtype not in FLOATS:
        raise TypeError(
            f"{_CALLER}: value must be float32, float64, bfloat16 or float16, got {value.dtype}"
        )
    if value.ndim < 3:
        raise ValueError(f"{_CALLER}: value must have shape [..., s, heads, d], got {value.shape}")
    sizes = _level_sizes(level_sizes, value.shape)
    points = _arguments.reals(_CALLER, "locations", locations, sum_dtype(value.dtype))
    factors = _arguments.reals(_CALLER, "weights", weights, points.dtype)
    counts = _level_points(points_per_level, len(sizes), value.shape, points.shape)
    if factors.shape != points.shape[:-1]:
        raise ValueError(
            f"{_CALLER}: weights must have shape {points.shape[:-1]}, one for each location, "
            f"got {factors.shape}"
        )
    sampling = Sampling("unit", level_sizes=sizes, level_points=counts)
    return _attend(value, points, factors, sampling, chosen_implementation(_CALLER, implementation))
