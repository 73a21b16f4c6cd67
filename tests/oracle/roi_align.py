import math

import numpy as np


def roi_weights(low, high, bins, size, scale, ratio, aligned):
    """`[bins, size]`. The start and the length are rounded as the corners are."""
    start = float(low * scale - low.dtype.type(0.5 * aligned))
    length = float((high - low) * scale)
    length = length if aligned else max(length, 1)
    count = ratio if ratio > 0 else math.ceil(length / bins)
    weights = np.zeros((bins, size))
    for p in range(bins if size else 0):
        for i in range(count):
            position = start + (p * count + i + 0.5) * length / (bins * count)
            if -1 <= position <= size:
                distance = abs(np.clip(position, 0, size - 1) - np.arange(size))
                weights[p] += np.maximum(1 - distance, 0) / count
    return weights


def _box_weights(sizes, boxes, bins, scales, ratio, aligned, levels):
    """The index, level and two matrices of each box that reads anything."""
    scales = np.array(scales, boxes.dtype, ndmin=1)
    for i, (box, level) in enumerate(zip(boxes, levels, strict=True)):
        if np.isfinite(box).all() and 0 <= level < len(sizes):
            yield (
                i,
                level,
                *(
                    roi_weights(
                        *box[1 - a :: 2], bins[a], sizes[level][a], scales[level], ratio, aligned
                    )
                    for a in range(2)
                ),
            )


def roi_align(maps, boxes, bins, scales=1, ratio=0, aligned=True, levels=None):
    """For one image."""
    sizes = [m.shape[:2] for m in maps]
    levels = [0] * len(boxes) if levels is None else levels
    pooled = np.zeros((len(boxes), *bins, maps[0].shape[-1]))
    for i, level, down, across in _box_weights(sizes, boxes, bins, scales, ratio, aligned, levels):
        pooled[i] = across @ np.tensordot(down, np.float64(maps[level]), 1)
    return pooled


def roi_align_transpose(pooled, sizes, boxes, scales=1, ratio=0, aligned=True, levels=None):
    bins, levels = pooled.shape[1:3], [0] * len(boxes) if levels is None else levels
    maps = [np.zeros((*size, pooled.shape[-1])) for size in sizes]
    for i, level, down, across in _box_weights(sizes, boxes, bins, scales, ratio, aligned, levels):
        maps[level] += across.T @ np.tensordot(down.T, np.float64(pooled[i]), 1)
    return maps
