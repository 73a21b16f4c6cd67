"""How large the blocks and the chunks of `blocks.py` are. No result depends on these sizes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

# The elements in a chunk of the whole batch, and the least that one image of it is given.
_CHUNK_ELEMENTS, _LEAST_CHUNK_ELEMENTS = 2**19, 2**14

# Finding a slot's samples costs about as much as gathering so many channels.
_SLOT_CHANNELS = 8

# A slot has two samples on each of two axes, and a sample has two taps on each.
_SLOT_TAPS = 16

# What stands for a symbolic size, as in the box head of a detector.
_USUAL_IMAGES, _USUAL_BOXES, _USUAL_CHANNELS, _USUAL_SIDE = 8, 256, 256, 2**12


class BlockSizes(NamedTuple):
    slots: tuple[int, int]  # of a block, across and down
    chunk: int  # in blocks


def static(size: Any, guess: int) -> int:
    return size if isinstance(size, int) else guess


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def _even_part(total: int, most: int) -> int:
    """The size of each of the fewest equal parts of `total` that are at most `most`."""
    return _ceil_div(total, _ceil_div(total, max(most, 1)))


def block_sizes(pooled_shape: Any, sizes: Sequence[Any], ratio: int) -> BlockSizes:
    """`sizes` has the sides of each level's maps."""
    *batch, boxes, rows, columns, channels = pooled_shape
    images = math.prod(static(size, _USUAL_IMAGES) for size in batch)
    boxes, channels = static(boxes, _USUAL_BOXES), static(channels, _USUAL_CHANNELS)
    room = max(_CHUNK_ELEMENTS // images, _LEAST_CHUNK_ELEMENTS) // (channels + _SLOT_CHANNELS)
    down = _even_part(rows, max(math.isqrt(room), room // columns))
    across = _even_part(columns, room // down)
    chunk = max(room // (down * across), 1)

    def most_blocks_along(axis: int, bins: int, slots: int) -> int:
        """For a box that covers the largest map. A symbolic side may be the longest allowed."""
        side = max(static(size[axis], 2**24) for size in sizes)
        samples_per_bin = ratio or max(side // bins, 1)
        return _ceil_div(bins * _ceil_div(samples_per_bin, 2), slots)

    # Unused blocks cost as much as used ones. A few boxes get only a small chunk, in case they are
    # small, but more than a block each, in case they cover the map.
    least = boxes * _ceil_div(rows, down) * _ceil_div(columns, across)
    most = boxes * most_blocks_along(-2, rows, down) * most_blocks_along(-1, columns, across)
    # A small chunk is an eighth of a whole one, and its taps are under a quarter of the pixels.
    pixels = sum(math.prod(static(side, _USUAL_SIDE) for side in size) for size in sizes)
    small = min(chunk // 8, pixels // (4 * _SLOT_TAPS * across * down))
    return BlockSizes((across, down), min(chunk, max(least, min(most, small))))
