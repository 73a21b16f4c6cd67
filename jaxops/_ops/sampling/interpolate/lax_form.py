"""Resizing one image, and its transpose, in plain JAX.

On each axis, a line of the output is a weighted sum of a run of the input's lines, its taps. Short
runs are a few gathers. Long ones, and those of unknown length, are cut into short pieces, whose
sums are then added up. Unlike a product with a matrix, that keeps time and memory linear in the
sides, and keeps a NaN to the runs that hold it.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.elements import moves_bits, resampled_dtype, sum_dtype
from jaxops._ops.sampling.interpolate.runs import (
    Array,
    AxisRuns,
    Extents,
    Method,
    Ratio,
    count_at_most,
)

# Up to so many taps, a run is gathered whole. A longer one is cut into pieces of `_PIECE` taps.
_LONGEST_WHOLE, _PIECE = 16, 4

# A scatter adds in series, so pieces are first added in groups of this many taps.
_GROUP = 2048

Sides = tuple[Any, ...]


class _Runs(NamedTuple):
    lines: Array  # the line that each belongs to
    begin: Array
    end: Array


def _axes(
    method: Method,
    ratios: Sequence[Ratio],
    sources: Sides,
    results: Sides,
    place: Sequence[jax.Array],
    real: Any,
) -> dict[int, AxisRuns]:
    """Leaves out an axis that is only copied. `place` is empty, or the image's size and target."""
    axes = {}
    for axis, (ratio, n, m) in enumerate(zip(ratios, sources, results, strict=True)):
        extents = Extents(n, m, 0)
        if place:
            size, target = place
            start, stop = (jnp.clip(target[at - axis], 0, m) for at in (1, 3))
            count = jnp.clip(size[axis], 0, n)
            extents = Extents(count, jnp.where(count > 0, jnp.maximum(stop - start, 0), 0), start)
        elif n == m and ratio is None:
            continue
        elif not (isinstance(n, int) and isinstance(m, int)):
            extents = Extents(*(jnp.asarray(extent).astype("int32") for extent in extents))
        axes[axis] = AxisRuns(method, ratio, (n, m), extents, real)
    return axes


def _cut(runs: _Runs, length: int, most_taps: Any) -> tuple[Array, _Runs]:
    """Pieces of at most `length` taps, and the run of each. Empty ones may follow.

    The runs that are longer hold at most `most_taps` between them.
    """
    xp: Any = np if isinstance(runs.begin, np.ndarray) else jnp
    counts = (xp.maximum(runs.end - runs.begin, 0) + length - 1) // length
    stops = counts.cumsum(dtype=counts.dtype)
    total = int(stops[-1]) if xp is np else counts.shape[0] + most_taps // length
    owners = xp.minimum(count_at_most(stops, total), counts.shape[0] - 1)
    nth = xp.arange(total, dtype=counts.dtype) - (stops - counts)[owners]
    # An empty piece may lie far beyond its run, where the product would overflow.
    begin = runs.begin[owners] + length * xp.minimum(nth, counts[owners])
    return owners, _Runs(runs.lines[owners], begin, xp.minimum(begin + length, runs.end[owners]))


def _gathered(
    x: jax.Array, axis: int, runs: _Runs, length: int, weights: Callable[[Array, Array], Array]
) -> jax.Array:
    """The weighted sum of each run, which has at most `length` taps."""
    real = sum_dtype(resampled_dtype(x.dtype))
    taps = runs.begin + np.arange(max(length, 1), dtype="int32")[:, None]
    each = jnp.broadcast_to(jnp.asarray(weights(runs.lines, taps), real), taps.shape)

    def along(values: Array) -> jax.Array:
        return jnp.expand_dims(values, [a for a in range(x.ndim) if a != axis])

    def term(k: int) -> jax.Array:
        product = along(each[k]) * jnp.take(x, taps[k], axis, mode="clip").astype(real)
        is_tap = taps[k] < runs.end
        if isinstance(is_tap, np.ndarray) and is_tap.all():
            return product
        return jnp.where(along(is_tap), product, 0)

    return functools.reduce(jnp.add, map(term, range(len(taps))))


def _summed(x: jax.Array, axis: int, runs: AxisRuns, method: Method, transposed: bool) -> jax.Array:
    """Resizes one axis, or transposes that. The runs are those of the resize in either case."""
    taps = x.shape[axis]
    if transposed:
        ends = (count_at_most(values, runs.source_side) for values in (runs.end, runs.begin))
        whole = _Runs(runs.xp.arange(runs.source_side, dtype=runs.lines.dtype), *ends)
    else:
        whole = _Runs(runs.lines, runs.begin, runs.end)

    def weights(line: Array, tap: Array) -> Array:
        tap = runs.xp.minimum(tap, taps - 1)
        return runs.weights(tap, line) if transposed else runs.weights(line, tap)

    if runs.xp is np:
        if (longest := int((whole.end - whole.begin).max())) <= _LONGEST_WHOLE:
            return _gathered(x, axis, whole, longest, weights)
    elif not (transposed or method.widens):
        return _gathered(x, axis, whole, 2 * method.radius, weights)

    # Where runs are longer than a piece, no tap is in more of them than the filter is wide.
    most_taps, merges = 2 * method.radius * taps, []
    for length in [_PIECE] if isinstance(taps, int) and taps <= _GROUP else [_GROUP, _PIECE]:
        count = whole.lines.shape[0]
        owners, whole = _cut(whole, length, most_taps)
        merges.append((owners, count))
    sums = jnp.moveaxis(_gathered(x, axis, whole, _PIECE, weights), axis, 0)
    for owners, count in reversed(merges):
        sums = jax.ops.segment_sum(sums, owners, count, indices_are_sorted=True)
    return jnp.moveaxis(sums, 0, axis)


def _in_order(axes: dict[int, AxisRuns], given: Sides, wanted: Sides) -> list[int]:
    """First the axis that leaves fewer pixels."""
    excess = given[0] * wanted[1] - wanted[0] * given[1]
    return sorted(axes, reverse=isinstance(excess, int) and excess < 0)


def _filled(x: jax.Array, value: jax.Array, axes: dict[int, AxisRuns]) -> jax.Array:
    return jnp.where(axes[0].is_inside[:, None, None] & axes[1].is_inside[:, None], x, value)


def resize(
    image: jax.Array, *placing: jax.Array, size: Sides, method: Method, ratios: Sequence[Ratio]
) -> jax.Array:
    """`placing` is empty, or the image's size, its target and the value around that."""
    dtype = resampled_dtype(image.dtype)
    axes = _axes(method, ratios, image.shape[:2], size, placing[:2], sum_dtype(dtype))
    order = _in_order(axes, image.shape[:2], size)

    @moves_bits
    def copy_nearest(x: jax.Array, *value: jax.Array) -> jax.Array:
        for axis in order:
            x = jnp.take(x, axes[axis].begin, axis, mode="clip")
        return _filled(x, value[0], axes) if placing else x

    if method.is_nearest:
        return copy_nearest(image, *placing[2:])
    for axis in order:
        image = _summed(image, axis, axes[axis], method, transposed=False)
    return _filled(image.astype(dtype), placing[2], axes) if placing else image.astype(dtype)


def resize_transpose(
    terms: jax.Array, *place: jax.Array, size: Sides, method: Method, ratios: Sequence[Ratio]
) -> jax.Array:
    """`size` is that of the image that was resized."""
    if jnp.iscomplexobj(terms):
        part = functools.partial(resize_transpose, size=size, method=method, ratios=ratios)
        return jax.lax.complex(part(terms.real, *place), part(terms.imag, *place))
    dtype = terms.dtype
    axes = _axes(method, ratios, size, terms.shape[:2], place, sum_dtype(resampled_dtype(dtype)))
    for axis in _in_order(axes, terms.shape[:2], size):
        terms = _summed(terms, axis, axes[axis], method, transposed=True)
    return terms.astype(dtype)
