"""Padding with the array's own elements, and its transpose, which sums each element's copies."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.custom_call import Kernel, Platform
from jaxops._core.elements import moves_bits, sum_dtype
from jaxops._core.op import Op
from jaxops._ops.movement import index_map
from jaxops._ops.movement.index_map import AxisMap
from jaxops._ops.movement.pad.constant_pad import Pads, negated, pad_batch_rank, padded_shape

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


class _Run(NamedTuple):
    """Result indices [begin, end) read the source from `first` on, in steps of 1, 0 or -1."""

    begin: int
    end: int
    first: int
    step: int

    @property
    def lowest(self) -> int:
        return self.first + min(self.step, 0) * (self.end - self.begin - 1)


def _period(mode: str, size: int, pair: tuple[int, int]) -> int | None:
    """After which the result repeats, unless it is at most three runs however long it is."""
    axis = _axis_map(mode, *pair)
    kept = size - axis.trim_before - axis.trim_after
    return None if mode == "replicate" or kept == 1 else index_map.period_of(mode, kept)


def _runs(mode: str, size: int, pair: tuple[int, int], begin: int, end: int) -> Iterator[_Run]:
    axis, period = _axis_map(mode, *pair), _period(mode, size, pair)
    kept = size - axis.trim_before - axis.trim_after
    while begin < end:
        position = begin + axis.start
        position = position % period if period else position
        if 0 <= position < kept:
            count, step = kept - position, 1
        elif period:
            count, step = period - position, -1
        else:
            count, step = -position if position < 0 else end, 0
        first = int(_sources(mode, size, pair, np.int64(begin), np))
        yield _Run(begin, min(begin + count, end), first, step)
        begin += count


def _pad_by_runs(x: jax.Array, axis: int, pair: tuple[int, int], mode: str) -> jax.Array:
    size = x.shape[axis]
    length = size + sum(pair)
    span = min(_period(mode, size, pair) or length, length)
    parts = []
    for run in _runs(mode, size, pair, 0, span):
        count = run.end - run.begin
        part = lax.slice_in_dim(x, run.lowest, run.lowest + (count if run.step else 1), axis=axis)
        part = jnp.flip(part, axis) if run.step < 0 else part
        parts.append(jnp.broadcast_to(part, (*x.shape[:axis], count, *x.shape[axis + 1 :])))
    repeats = [-(-length // span) if a == axis else 1 for a in range(x.ndim)]
    return lax.slice_in_dim(jnp.tile(jnp.concatenate(parts, axis), repeats), 0, length, axis=axis)


@moves_bits
def _mode_pad_lax(x: jax.Array, *, pads: Pads, mode: str) -> jax.Array:
    if 0 in (shape := padded_shape(x.shape, pads)):
        return jnp.zeros(shape, x.dtype)
    for axis, pair in _padded_axes(x, pads):
        size, length = x.shape[axis], shape[axis]
        if not isinstance(size, int):
            sources = _sources(mode, size, pair, index_map.positions([length], 0))
        elif length > 1 and max(size, length) <= _MAX_TABLE:
            # A gather from a table is faster than the concatenation of short runs.
            sources = _sources(mode, size, pair, np.arange(length), np).astype("int32")
        else:
            x = _pad_by_runs(x, axis, pair, mode)
            continue
        x = x.at[(slice(None),) * axis + (sources,)].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
    return x


def _sum_periods(terms: jax.Array, axis: int, period: int) -> jax.Array:
    whole = -(-terms.shape[axis] // period)
    padded = _place(terms, 0, whole * period, axis)
    periods = padded.reshape(*terms.shape[:axis], whole, period, *terms.shape[axis + 1 :])
    return periods.sum(axis, promote_integers=False)


def _place(part: jax.Array, first: int, size: int, axis: int) -> jax.Array:
    """`part` from index `first` on, in zeros."""
    shape = (*part.shape[:axis], size, *part.shape[axis + 1 :])
    # XLA vectorises a select far better than a pad.
    if part.shape[axis] == 1 and size < index_map.LONG_AXIS:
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
        if (period := _period(mode, size, pair)) and high - low > period:
            border = _sum_periods(border, axis, period)
        for run in _runs(mode, size, pair, low, low + border.shape[axis]):
            part = lax.slice_in_dim(border, run.begin - low, run.end - low, axis=axis)
            if run.step == 0:
                part = part.sum(axis, keepdims=True, promote_integers=False)
            part = jnp.flip(part, axis) if run.step < 0 else part
            added.append(_place(part, run.lowest, size, axis))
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


def _mode_pad_call(platform: Platform, x: Any, *, pads: Pads, mode: str) -> Kernel:
    maps = [_axis_map(mode, *pair) for pair in pads]
    return index_map.remap_call(x, padded_shape(x.shape, pads), maps, mode)


def _mode_pad_transpose_call(platform: Platform, terms: Any, *, pads: Pads, mode: str) -> Kernel:
    maps = [_axis_map(mode, *pair) for pair in pads]
    return index_map.fold_call(terms, padded_shape(terms.shape, negated(pads)), maps, mode)


mode_pad: Op = Op(
    "mode_pad",
    result=lambda x, pads, mode: (padded_shape(x.shape, pads), x.dtype),
    batch_rank=pad_batch_rank,
    lax_form=_mode_pad_lax,
    custom_call=_mode_pad_call,
    only_copies=True,
)
mode_pad.def_linear(0)
mode_pad.def_transpose(lambda cotangent, x, **params: [mode_pad_transpose(cotangent, **params)])

mode_pad_transpose: Op = Op(
    "mode_pad_transpose",
    result=lambda terms, pads, mode: (padded_shape(terms.shape, negated(pads)), terms.dtype),
    batch_rank=pad_batch_rank,
    lax_form=_mode_pad_transpose_lax,
    custom_call=_mode_pad_transpose_call,
    only_copies=True,
)
mode_pad_transpose.def_linear(0)
mode_pad_transpose.def_transpose(lambda cotangent, terms, **params: [mode_pad(cotangent, **params)])
