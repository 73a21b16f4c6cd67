"""The `lax` forms of `roi_align` and its transpose.

How many samples a box has is data, and XLA needs fixed shapes. So the samples that fall on the map
are dealt into blocks. On each axis a block has a slot for each bin, or fewer where the bins are
very many, and a slot has up to two samples of one bin. An ordinary box at a ratio of 2 is one
block. A loop takes a chunk of one level's blocks at a time, so time follows the samples, and memory
is that of a chunk.

Arrays that describe both axes have them last, as x and y.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core.arithmetic import divide
from jaxops._core.batching import over_batch
from jaxops._core.elements import for_gathering
from jaxops._ops.detection.roi_align.block_sizes import block_sizes, static

# `kMaxSamplingRatio` in the plan.
MAX_SAMPLING_RATIO = 256

_IN_BOUNDS: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def _scaled(x: jax.Array, factor: jax.Array, divisor: jax.Array) -> jax.Array:
    """`x * factor / divisor`, dividing last where the product is exact. Otherwise it divides the
    factor, which is exact for the usual case of one sample to a pixel."""
    product = x * factor
    is_exact = abs(product) < 2**24
    return divide(jnp.where(is_exact, product, factor), divisor) * jnp.where(is_exact, 1, x)


class _Axes(NamedTuple):
    """Each box's samples on x and y, as floats. `RoiAxis` in `plans/roi_align.h` is the twin."""

    start: jax.Array
    length: jax.Array
    size: jax.Array  # of the map
    per_bin: jax.Array  # samples
    first: jax.Array  # of the samples that fall on the map
    last: jax.Array
    first_bin: jax.Array  # of the bins that have such a sample
    used_bins: jax.Array
    blocks: jax.Array


def _axes(
    regions: jax.Array, size: jax.Array, bins: jax.Array, slots: jax.Array, ratio: int
) -> _Axes:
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
    first_bin, last_bin = (
        jnp.minimum(jnp.floor(divide(k, per_bin)), bins - 1) for k in (first, last)
    )
    used = last_bin - first_bin + 1
    # Adaptive samples of one bin are over half a pixel apart. So this bounds those on the map, even
    # for a box so large that `first` and `last` are rounded.
    most = jnp.minimum(jnp.minimum(per_bin, last - first + 1), 2 * size + MAX_SAMPLING_RATIO)
    is_read = (first <= last) & (size > 0) & jnp.isfinite(start) & jnp.isfinite(length)
    blocks = jnp.where(is_read, jnp.ceil(divide(used * jnp.ceil(most / 2) - 0.5, slots)), 0)
    return _Axes(start, length, size, per_bin, first, last, first_bin, used, blocks)


class _Slots(NamedTuple):
    """Along one axis, for each block of a chunk."""

    bins: jax.Array  # [chunk, slots]
    pixels: jax.Array  # [chunk, slots, taps]
    weights: jax.Array  # [chunk, slots, taps]


def _slots(axes: _Axes, block: jax.Array, sides: Any, slots: Any, ratio: int) -> list[_Slots]:
    """Columns and rows. Each of `axes` is `[chunk, 2]`, and `block` is -1 for none."""
    axes = _Axes(*(field[:, None, None] for field in axes))
    per_bin = axes.per_bin
    bins, block = jnp.array(sides, "int32"), block[:, None, None, None]
    shape = (1, max(slots), 2 if ratio == 1 else 4, 2)
    slot, tap, axis = (lax.broadcasted_iota("int32", shape, a) for a in (1, 2, 3))
    across, used = (
        jnp.maximum(count.astype("int32"), 1) for count in (axes.blocks[..., :1], axes.used_bins)
    )
    slot += jnp.where(axis == 0, lax.rem(block, across), lax.div(block, across)) * jnp.array(
        slots, "int32"
    )
    own = jnp.clip(axes.first_bin.astype("int32") + lax.rem(slot, used), 0, bins - 1)
    sample = 2 * lax.div(slot, used) + (tap >> 1)
    low = jnp.maximum(own * per_bin, axes.first)
    count = jnp.minimum(own * per_bin + (per_bin - 1), axes.last) - low + 1
    offset = _scaled(low + sample + 0.5, axes.length, per_bin * bins)
    position = jnp.clip(axes.start + offset, 0, axes.size - 1)
    past = position - jnp.floor(position)
    pixels = jnp.where(tap & 1, jnp.ceil(position), position).astype("int32")
    weights = divide(jnp.where(tap & 1, past, 1 - past), per_bin)
    is_used = (sample < count) & (block >= 0)
    pixels, weights = jnp.where(is_used, pixels, 0), jnp.where(is_used, weights, 0)
    return [
        _Slots(own[:, :side, 0, a], pixels[:, :side, :, a], weights[:, :side, :, a])
        for a, side in enumerate(slots)
    ]


class _Chunk(NamedTuple):
    boxes: jax.Array
    maps: jax.Array  # each box's place in the stack
    columns: _Slots
    rows: _Slots

    @property
    def bins(self) -> tuple[jax.Array, ...]:
        return self.boxes[:, None, None], self.rows.bins[:, :, None], self.columns.bins[:, None]


def _first_above(ends: jax.Array, wanted: jax.Array) -> jax.Array:
    """The first place in `ends` that exceeds each number, or else the last. `jnp.searchsorted`
    cannot bisect an axis of symbolic size."""
    n, last = static(ends.size, 2**30), jnp.asarray(ends.size - 1, "int32")
    # Comparing all pairs needs no loop, and is quicker while they are few.
    if n <= min(1024, 2**20 // wanted.size):
        return jnp.minimum(jnp.searchsorted(ends, wanted, "right", method="compare_all"), last)

    def halve(_: Any, bounds: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        low, high = bounds
        middle = low + (high - low) // 2
        is_above = ends.at[middle].get(**_IN_BOUNDS) > wanted
        return jnp.where(is_above, low, jnp.minimum(middle + 1, high)), jnp.where(
            is_above, middle, high
        )

    bounds = jnp.zeros_like(wanted), jnp.full_like(wanted, last)
    return lax.fori_loop(0, n.bit_length(), halve, bounds)[1]


def _read_sources(
    sources: jax.Array, rank: int, sizes: Sequence[Any]
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Each box's level, or -1, its map, and the width and the height that it sees."""
    levels = sources if sources.ndim < rank else sources[..., 0]
    sides = jnp.array([(size[-1], size[-2]) for size in sizes], "int32").take(
        levels, 0, mode="clip"
    )
    if sources.ndim < rank:
        return levels, jnp.zeros_like(levels), sides
    maps = sources[..., 1]
    has_map = (maps >= 0) & (maps < (sizes[0][0] if len(sizes[0]) == 3 else 1))
    sides = jnp.clip(sources[..., :1:-1], 0, sides)
    return jnp.where(has_map, levels, -1), jnp.where(has_map, maps, 0), sides


def _over_chunks(
    add: Callable[[Any, jax.Array, _Chunk], Any],
    sums: Any,
    regions: jax.Array,
    sources: jax.Array,
    sizes: Sequence[Any],
    pooled_shape: Any,
    ratio: int,
) -> Any:
    """Calls `add(sums, level, chunk)`, where the chunk has the batch axes."""
    *batch, _, rows, columns, _ = pooled_shape
    slots, chunk = block_sizes(pooled_shape, sizes, ratio)
    levels, maps, sides = _read_sources(sources, regions.ndim, sizes)
    size, bins, room = (jnp.asarray(xy, regions.dtype) for xy in (sides, (columns, rows), slots))
    axes = _axes(regions, size, bins, room, ratio)
    blocks = axes.blocks.astype("int32").prod(-1, "int32")
    table = jnp.stack(axes, -2)  # so that one gather finds all the fields
    every_level = lax.broadcasted_iota("int32", (len(sizes), *levels.shape), 0)
    ends = jnp.cumsum(jnp.where(levels == every_level, blocks, 0), -1, "int32")
    chunks = (ends.max(range(1, ends.ndim)) + chunk - 1) // chunk

    def find(first: jax.Array, ends: jax.Array, table: jax.Array, maps: jax.Array) -> _Chunk:
        wanted = first + lax.iota("int32", chunk)
        boxes = _first_above(ends, wanted)
        block = ends.at[boxes].get(**_IN_BOUNDS) - 1 - wanted
        fields, own_maps = (x.at[boxes].get(**_IN_BOUNDS) for x in (table, maps))
        own_axes = _Axes(*jnp.unstack(fields, axis=1))
        return _Chunk(boxes, own_maps, *_slots(own_axes, block, (columns, rows), slots, ratio))

    def add_chunk(state: Any) -> Any:
        done, sums = state
        level = lax.argmax(done < chunks, 0, "int32")
        found = over_batch(functools.partial(find, done[level] * chunk), len(batch))(
            ends[level], table, maps
        )
        return done + (lax.iota("int32", len(sizes)) == level), add(sums, level, found)

    start = jnp.zeros_like(chunks), sums
    return lax.while_loop(lambda state: (state[0] < chunks).any(), add_chunk, start)[1]


def _weighted(weight: jax.Array, values: jax.Array) -> jax.Array:
    """A term of no weight adds nothing, even if it is NaN."""
    return jnp.where(weight[..., None] > 0, weight[..., None] * values.astype(weight.dtype), 0)


def _gather(is_stacked: bool, features: jax.Array, chunk: _Chunk) -> jax.Array:
    """`features` lacks the last axis if it has one channel."""
    _, maps, columns, rows = chunk
    if 0 in features.shape:
        features = jnp.zeros([1 if size == 0 else size for size in features.shape], features.dtype)
    stack = (maps[:, None, None],) if is_stacked else ()

    def term(y: int, x: int) -> jax.Array:
        weights = rows.weights[:, :, None, y] * columns.weights[:, None, :, x]
        places = *stack, rows.pixels[:, :, None, y], columns.pixels[:, None, :, x]
        elements, places = for_gathering(features, places)
        pixels = elements.at[places].get(**_IN_BOUNDS).view(features.dtype)
        return _weighted(weights, pixels.reshape(*weights.shape, -1))

    taps = itertools.product(range(rows.pixels.shape[-1]), repeat=2)
    return functools.reduce(lax.add, itertools.starmap(term, taps))


def _scatter(features: jax.Array, values: jax.Array, chunk: _Chunk) -> jax.Array:
    _, maps, columns, rows = chunk
    stack = (maps[:, None, None, None, None],) if features.ndim == 4 else ()
    down, across = (..., None, None), (slice(None), None, None)
    terms = _weighted(rows.weights[down] * columns.weights[across], values[:, :, None, :, None])
    return features.at[*stack, rows.pixels[down], columns.pixels[across]].add(terms, **_IN_BOUNDS)


def _add_to_bins(pooled: jax.Array, values: jax.Array, chunk: _Chunk) -> jax.Array:
    """A bin may have millions of terms, and a large sum would round each small one away.

    Only the chunk's first box can have sums from earlier chunks, so those are set aside while its
    terms are added up. A box with more bins than a chunk has slots has few terms in each.
    """
    if math.prod(pooled.shape[1:3]) > math.prod(values.shape[:3]):
        return pooled.at[chunk.bins].add(values, **_IN_BOUNDS)
    first = chunk.boxes[0]
    earlier = pooled.at[first].get(**_IN_BOUNDS)
    # The barrier makes XLA read them before the update, which can then be in place.
    pooled, earlier = lax.optimization_barrier((pooled, earlier))
    pooled = pooled.at[first].set(0, **_IN_BOUNDS).at[chunk.bins].add(values, **_IN_BOUNDS)
    return pooled.at[first].add(earlier, **_IN_BOUNDS)


def pool(
    maps: Sequence[jax.Array], regions: jax.Array, sources: jax.Array, shape: Any, ratio: int
) -> jax.Array:
    """The bins, of `shape` and in the regions' dtype."""
    rank = regions.ndim - 2
    sizes = [features.shape[rank:-1] for features in maps]
    gather = over_batch(functools.partial(_gather, len(sizes[0]) == 3), rank)
    if shape[-1] == 1:  # or XLA may copy the map into the loop, only to move that axis
        maps = [features[..., 0] for features in maps]

    def add(pooled: jax.Array, level: jax.Array, chunk: _Chunk) -> jax.Array:
        gathers = [functools.partial(gather, features) for features in maps]
        return over_batch(_add_to_bins, rank)(pooled, lax.switch(level, gathers, chunk), chunk)

    pooled = jnp.zeros(shape, regions.dtype)
    return (
        pooled if 0 in shape else _over_chunks(add, pooled, regions, sources, sizes, shape, ratio)
    )


def pool_transpose(
    pooled: jax.Array, regions: jax.Array, sources: jax.Array, sizes: Sequence[Any], ratio: int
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
    return _over_chunks(add, maps, regions, sources, sizes, pooled.shape, ratio)
