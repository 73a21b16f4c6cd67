import numpy as np


def box_windows(boxes, size, normalized=False, padding=0, sort=False):
    real = boxes.dtype.type
    sides = np.array([size[1], size[0]], real)
    low, high = boxes[..., :2], boxes[..., 2:]
    if normalized:
        low, high = low * sides, high * sides
    if sort:
        low, high = np.minimum(low, high), np.maximum(low, high)
    edges = np.ceil(np.concatenate([low - real(padding), high + real(padding)], -1))
    edges[np.isnan(edges).any(-1)] = 0
    return np.clip(edges, 0, np.tile(sides, 2)).astype(np.int32)
