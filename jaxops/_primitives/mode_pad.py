"""Padding with the array's own elements, and its transpose, which sums each element's copies."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._primitives import index_map
from jaxops._primitives.constant_pad import Pads, negated, pad_batch_rank, padded_shape
from jaxops._primitives.definition import Op
from jaxops._primitives.elements import moves_bits, sum_dtype
from jaxops._primitives.index_map import AxisMap

# A border that falls into more runs than this is added by a scatter instead of by slices.
_MAX_RUNS = 4

_MAX_TABLE = 4096


def _axis_map(mode: str, before: int, after: int) -> AxisMap:
    """Circular mode removes elements before it pads, and the other modes afterwards."""
    if mode == "circular":
        return AxisMap(-max(before, 0), trim_before=max(-before, 0), trim_after=max(-after, 0))
    return AxisMap(-before)


def _padded_axes(x: Any, pads: Pads) -> Iterator[tuple[int, tuple[int, int]]]:
    return ((axis, pair) for axis, pair in enumerate(pads, x.ndim - len(pads)) if any(pair))


def _sources(mode: str, size: int, pair: tuple[int, int], at: Any, xp: Any = jnp) -> Any:
    """The source index of the result indices `at`."""
    axis = _axis_map(mode, *pair)
    kept = size - axis.trim_before - axis.trim_after
    return axis.trim_before + index_map.source_index(mode, at + axis.start, kept, xp)


@moves_bits
def _mode_pad_lax(x: jax.Array, *, pads: Pads, mode: str) -> jax.Array:
    if 0 in (shape := padded_shape(x.shape, pads)):
        return jnp.zeros(shape, x.dtype)
    for axis, pair in _padded_axes(x, pads):
        # XLA would work out each index again for every element, so short axes get a table.
        if isinstance(shape[axis], int) and shape[axis] <= _MAX_TABLE:
            at = np.arange(shape[axis])
            sources = _sources(mode, x.shape[axis], pair, at, np).astype("int32")
        else:
            sources = _sources(mode, x.shape[axis], pair, index_map.positions([shape[axis]], 0))
        x = x.at[(slice(None),) * axis + (sources,)].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
    return x


def _runs(sources: np.ndarray) -> list[tuple[int, int, int]]:
    """Cuts source indices into (begin, end, step) runs of step 1, 0 or -1; at most one too many."""
    runs: list[tuple[int, int, int]] = []
    begin = 0
    while begin < len(sources) and len(runs) <= _MAX_RUNS:
        steps = np.diff(sources[begin:])
        step = int(steps[0]) if len(steps) and abs(steps[0]) <= 1 else 1
        runs.append((begin, begin + 1 + int(np.argmin(np.append(steps == step, False))), step))
        begin = runs[-1][1]
    return runs


def _place(part: jax.Array, first: int, size: int, axis: int) -> jax.Array:
    """`part` from index `first` on, in zeros."""
    shape = (*part.shape[:axis], size, *part.shape[axis + 1 :])
    if part.shape[axis] == 1:  # XLA vectorises a select far better than a pad
        return jnp.where(index_map.positions(shape, axis) == first, part, 0)
    config = [(0, 0, 0)] * part.ndim
    config[axis] = (first, size - first - part.shape[axis], 0)
    return lax.pad(part, jnp.zeros((), part.dtype), config)


def _scatter(terms: jax.Array, sources: Any, size: int, axis: int) -> jax.Array:
    sums = jnp.zeros((*terms.shape[:axis], size, *terms.shape[axis + 1 :]), terms.dtype)
    return sums.at[(slice(None),) * axis + (sources,)].add(terms)


def _fold_axis(
    terms: jax.Array,
    axis: int,
    pair: tuple[int, int],
    mode: str,
    finish: Callable[[jax.Array], jax.Array] = lambda border: border,
) -> tuple[jax.Array, list[jax.Array]]:
    """The interior along an axis, and what its borders add, each after `finish`."""
    length = terms.shape[axis]
    size = length - sum(pair)
    if not isinstance(size, int):
        sources = _sources(mode, size, pair, index_map.positions([length], 0))
        return _scatter(terms, sources, size, axis), []
    begin, end = (min(max(edge, 0), length) for edge in (pair[0], length - pair[1]))
    added = []
    for low, high in ((0, begin), (end, length)):
        if low == high:
            continue
        border = finish(lax.slice_in_dim(terms, low, high, axis=axis))
        sources = _sources(mode, size, pair, np.arange(low, high), np)
        runs = _runs(sources)
        if len(runs) > _MAX_RUNS:
            added.append(_scatter(border, sources, size, axis))
            continue
        for first, last, step in runs:
            part = lax.slice_in_dim(border, first, last, axis=axis)
            if step == 0:
                part = part.sum(axis, keepdims=True, promote_integers=False)
            part = jnp.flip(part, axis) if step < 0 else part
            added.append(_place(part, int(sources[first:last].min()), size, axis))
    interior = lax.slice_in_dim(terms, begin, end, axis=axis)
    return _place(interior, begin - pair[0] if begin < end else 0, size, axis), added


def _mode_pad_transpose_lax(terms: jax.Array, *, pads: Pads, mode: str) -> jax.Array:
    """The interior plus slices of the borders.

    Each border, being thin, is folded along the remaining axes by itself. The full-size array is
    then read once, by one fusion, where folding it an axis at a time would store it each time.
    """
    if 0 in terms.shape:
        return jnp.zeros(padded_shape(terms.shape, negated(pads)), terms.dtype)
    axes = list(_padded_axes(terms, pads))

    def fold_remaining(border: jax.Array) -> jax.Array:
        for axis, pair in axes:
            interior, added = _fold_axis(border, axis, pair, mode)
            border = sum(added, interior)
        return border

    interior, borders = terms.astype(sum_dtype(terms.dtype)), []
    while axes:
        interior, added = _fold_axis(interior, *axes.pop(0), mode, fold_remaining)
        borders += added
    return sum(borders, interior).astype(terms.dtype)


def _mode_pad_call(x: Any, *, pads: Pads, mode: str) -> Any:
    maps = [_axis_map(mode, *pair) for pair in pads]
    return index_map.remap_call(x, padded_shape(x.shape, pads), maps, mode)


def _mode_pad_transpose_call(terms: Any, *, pads: Pads, mode: str) -> Any:
    maps = [_axis_map(mode, *pair) for pair in pads]
    return index_map.fold_call(terms, padded_shape(terms.shape, negated(pads)), maps, mode)


mode_pad: Op = Op(
    "mode_pad",
    result=lambda x, pads, mode: (padded_shape(x.shape, pads), x.dtype),
    batch_rank=pad_batch_rank,
    lax_form=_mode_pad_lax,
    custom_call=_mode_pad_call,
)
mode_pad.def_linear(0)
mode_pad.def_transpose(lambda cotangent, x, **params: [mode_pad_transpose(cotangent, **params)])

mode_pad_transpose: Op = Op(
    "mode_pad_transpose",
    result=lambda terms, pads, mode: (padded_shape(terms.shape, negated(pads)), terms.dtype),
    batch_rank=pad_batch_rank,
    lax_form=_mode_pad_transpose_lax,
    custom_call=_mode_pad_transpose_call,
)
mode_pad_transpose.def_linear(0)
mode_pad_transpose.def_transpose(lambda cotangent, terms, **params: [mode_pad(cotangent, **params)])
