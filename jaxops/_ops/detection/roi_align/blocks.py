"""The `lax` forms of `roi_align` and its transpose.

How many samples a box has is data, and XLA needs fixed shapes. So the samples that fall on the map
are dealt into blocks. On each axis a block has as many slots as there are bins, and a slot has up
to two samples of one bin. An ordinary box at a ratio of 2 is one block. A loop takes a chunk of one
level's blocks at a time, so time follows the samples, and memory is that of a chunk.

Arrays that describe both axes have them last, as x and y.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core.arithmetic import divide
from jaxops._core.batching import over_batch

CHUNK_ELEMENTS = 2**19

_IN_BOUNDS: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def _scaled(x: jax.Array, factor: jax.Array, divisor: jax.Array) -> jax.Array:
    """`x * factor / divisor`, dividing last where the product is exact."""
    product = x * factor
    is_exact = abs(product) < 2**24
    return divide(jnp.where(is_exact, product, x), divisor) * jnp.where(is_exact, 1, factor)


def _axes(regions: jax.Array, size: jax.Array, bins: jax.Array, ratio: int) -> jax.Array:
    """The fields that `_slots` reads, stacked. `RoiAxis` in `plans/roi_align.h` is the twin."""
    start, length = regions[..., :2], regions[..., 2:]
    per_bin = jnp.full_like(length, ratio)
    if not ratio:
        # The ceiling of the exact quotient, which may round down to a whole number.
        per_bin = jnp.round(divide(length, bins))
        per_bin += per_bin * bins < length
    total = per_bin * bins
    near, far = (_scaled(edge - start, total, length) - 0.5 for edge in (-1, size))
    first = jnp.where(length == 0, 0, jnp.maximum(jnp.ceil(jnp.minimum(near, far)), 0))
    all_or_none = jnp.where((start >= -1) & (start <= size), total, -1)
    last = jnp.where(length == 0, all_or_none, jnp.floor(jnp.maximum(near, far)))
    last = jnp.minimum(last, total - 1)
    first_bin, last_bin = (jnp.floor(divide(k + 0.5, per_bin)) for k in (first, last))
    used = last_bin - first_bin + 1
    most = jnp.minimum(jnp.minimum(per_bin, last - first + 1), 2 * size + 256)
    is_read = (first <= last) & (size > 0) & jnp.isfinite(start) & jnp.isfinite(length)
    blocks = jnp.where(is_read, jnp.ceil(divide(used * jnp.ceil(most / 2) - 0.5, bins)), 0)
    return jnp.stack([start, length, size, per_bin, first, last, first_bin, used, blocks], -2)


class _Slots(NamedTuple):
    """Along one axis, for each block of a chunk."""

    bins: jax.Array  # [chunk, slots]
    pixels: jax.Array  # [chunk, slots, taps]
    weights: jax.Array  # [chunk, slots, taps]


def _slots(axes: jax.Array, block: jax.Array, sides: Any, ratio: int) -> list[_Slots]:
    """Columns and rows. `axes` is `[chunk, fields, 2]`, and `block` is -1 for none."""
    start, length, size, per_bin, first, last, first_bin, used, blocks = (
        field[:, None, None] for field in jnp.unstack(axes, axis=1)
    )
    bins, block = jnp.array(sides, "int32"), block[:, None, None, None]
    shape = (1, max(sides), 2 if ratio == 1 else 4, 2)
    slot, tap, axis = (lax.broadcasted_iota("int32", shape, a) for a in (1, 2, 3))
    across, used = (jnp.maximum(count.astype("int32"), 1) for count in (blocks[..., :1], used))
    slot += jnp.where(axis == 0, lax.rem(block, across), lax.div(block, across)) * bins
    own = jnp.clip(first_bin.astype("int32") + lax.rem(slot, used), 0, bins - 1)
    sample = 2 * lax.div(slot, used) + (tap >> 1)
    low = jnp.maximum(own * per_bin, first)
    count = jnp.minimum(own * per_bin + (per_bin - 1), last) - low + 1
    position = jnp.clip(start + _scaled(low + sample + 0.5, length, per_bin * bins), 0, size - 1)
    past = position - jnp.floor(position)
    pixels = jnp.where(tap & 1, jnp.ceil(position), position).astype("int32")
    weights = divide(jnp.where(tap & 1, past, 1 - past), per_bin)
    is_used = (sample < count) & (block >= 0)
    pixels, weights = jnp.where(is_used, pixels, 0), jnp.where(is_used, weights, 0)
    return [
        _Slots(own[:, :side, 0, a], pixels[:, :side, :, a], weights[:, :side, :, a])
        for a, side in enumerate(sides)
    ]


class _Chunk(NamedTuple):
    boxes: jax.Array
    columns: _Slots
    rows: _Slots

    @property
    def bins(self) -> tuple[jax.Array, ...]:
        return self.boxes[:, None, None], self.rows.bins[:, :, None], self.columns.bins[:, None]


def _over_chunks(
    add: Callable[[Any, jax.Array, _Chunk], Any],
    sums: Any,
    regions: jax.Array,
    levels: jax.Array,
    sizes: Sequence[Any],
    pooled_shape: Any,
    ratio: int,
) -> Any:
    """Calls `add(sums, level, chunk)`, where the chunk has the batch axes."""
    *batch, n, rows, columns, channels = pooled_shape
    per_block = (
        rows * columns * (channels + 8) if isinstance(channels, int) else CHUNK_ELEMENTS // 32
    )
    chunk = jax.core.min_dim(max(CHUNK_ELEMENTS // per_block, 1), n)
    sides = jnp.array([size[::-1] for size in sizes], regions.dtype).take(levels, 0, mode="clip")
    axes = _axes(regions, sides, jnp.array([columns, rows], regions.dtype), ratio)
    blocks = axes[..., -1, :].astype("int32").prod(-1, "int32")
    every_level = lax.broadcasted_iota("int32", (len(sizes), *levels.shape), 0)
    ends = jnp.cumsum(jnp.where(levels == every_level, blocks, 0), -1, "int32")
    chunks = (ends.max(range(1, ends.ndim)) + chunk - 1) // chunk

    def find(first: jax.Array, ends: jax.Array, axes: jax.Array) -> _Chunk:
        wanted = first + lax.iota("int32", chunk)
        method = "scan" if isinstance(n, int) and n > 1024 else "compare_all"
        boxes = jnp.searchsorted(ends, wanted, "right", method=method)
        boxes = jnp.minimum(boxes, jnp.int32(n - 1))
        block = ends.at[boxes].get(**_IN_BOUNDS) - 1 - wanted
        slots = _slots(axes.at[boxes].get(**_IN_BOUNDS), block, (columns, rows), ratio)
        return _Chunk(boxes, *slots)

    def add_chunk(state: Any) -> Any:
        done, sums = state
        level = lax.argmax(done < chunks, 0, "int32")
        found = over_batch(functools.partial(find, done[level] * chunk), len(batch))(
            ends[level], axes
        )
        return done + (lax.iota("int32", len(sizes)) == level), add(sums, level, found)

    start = jnp.zeros_like(chunks), sums
    return lax.while_loop(lambda state: (state[0] < chunks).any(), add_chunk, start)[1]


def _weighted(weight: jax.Array, values: jax.Array) -> jax.Array:
    """A term of no weight adds nothing, even if it is NaN."""
    return jnp.where(weight[..., None] > 0, weight[..., None] * values.astype(weight.dtype), 0)


def _gather(dtype: Any, features: jax.Array, chunk: _Chunk) -> jax.Array:
    """`features` has the bits of `dtype`."""
    _, columns, rows = chunk
    if 0 in features.shape:
        features = jnp.zeros((1, 1, features.shape[-1]), features.dtype)
    terms = (
        _weighted(
            rows.weights[:, :, None, y] * columns.weights[:, None, :, x],
            features.at[rows.pixels[:, :, None, y], columns.pixels[:, None, :, x]]
            .get(**_IN_BOUNDS)
            .view(dtype),
        )
        for y, x in itertools.product(range(rows.pixels.shape[-1]), repeat=2)
    )
    return functools.reduce(lax.add, terms)


def _scatter(features: jax.Array, values: jax.Array, chunk: _Chunk) -> jax.Array:
    _, columns, rows = chunk
    down, across = (..., None, None), (slice(None), None, None)
    terms = _weighted(rows.weights[down] * columns.weights[across], values[:, :, None, :, None])
    return features.at[rows.pixels[down], columns.pixels[across]].add(terms, **_IN_BOUNDS)


def pool(
    maps: Sequence[jax.Array], regions: jax.Array, levels: jax.Array, shape: Any, ratio: int
) -> jax.Array:
    """The bins, of `shape` and in the regions' dtype."""
    rank, dtype = levels.ndim - 1, maps[0].dtype
    gather = over_batch(functools.partial(_gather, dtype), rank)
    if dtype == jnp.bfloat16:  # or XLA's CPU back end widens the whole of each map first
        maps = [features.view("uint16") for features in maps]

    def add(pooled: jax.Array, level: jax.Array, chunk: _Chunk) -> jax.Array:
        gathers = [functools.partial(gather, features) for features in maps]
        place = over_batch(
            lambda pooled, values, c: pooled.at[c.bins].add(values, **_IN_BOUNDS), rank
        )
        return place(pooled, lax.switch(level, gathers, chunk), chunk)

    pooled, sizes = jnp.zeros(shape, regions.dtype), [m.shape[-3:-1] for m in maps]
    return pooled if 0 in shape else _over_chunks(add, pooled, regions, levels, sizes, shape, ratio)


def spread(
    pooled: jax.Array, regions: jax.Array, levels: jax.Array, sizes: Sequence[Any], ratio: int
) -> list[jax.Array]:
    """The maps, of `sizes` and in the regions' dtype."""
    *batch, _, _, _, channels = pooled.shape
    take = over_batch(lambda pooled, chunk: pooled.at[chunk.bins].get(**_IN_BOUNDS), len(batch))

    def add(maps: list[jax.Array], level: jax.Array, chunk: _Chunk) -> list[jax.Array]:
        values = take(pooled, chunk)

        def add_to(_: Any, features: jax.Array) -> jax.Array:
            return over_batch(_scatter, len(batch))(features, values, chunk)

        # Loops of one pass or none, since XLA would copy a map that goes through a conditional.
        return [
            lax.fori_loop(jnp.int32(0), jnp.int32(level == i), add_to, m)
            for i, m in enumerate(maps)
        ]

    maps = [jnp.zeros((*batch, *size, channels), regions.dtype) for size in sizes]
    if 0 in pooled.shape:
        return maps
    return _over_chunks(add, maps, regions, levels, sizes, pooled.shape, ratio)
