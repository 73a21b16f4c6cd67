import itertools
from fractions import Fraction

import numpy as np


def _exact(values):
    """Every float32 is a whole multiple of 2**-149."""
    return np.array([int(Fraction(float(value)) * 2**149) for value in values], object)


def _encloses(outline, size):
    """Casts a ray to the left from each centre, in integers with no limit."""
    x, y = _exact(np.arange(size[1]) + 0.5), _exact(np.arange(size[0]) + 0.5)
    inside, corners = np.zeros(size, bool), [_exact(vertex) for vertex in outline]
    for a, b in zip(corners, corners[1:] + corners[:1], strict=True):
        (x0, y0), (x1, y1) = sorted((a, b), key=lambda corner: corner[1])
        rows = (y0 <= y) & (y < y1)
        inside[rows] ^= (x - x0) * (y1 - y0) >= (y[rows, None] - y0) * (x1 - x0)
    return inside


def draw_polygons(vertices, size):
    masks = np.zeros((len(vertices), *size), bool)
    for mask, own in zip(masks, np.float32(vertices), strict=True):
        for is_outline, outline in itertools.groupby(own, lambda v: np.isfinite(v).all()):
            if is_outline:
                mask |= _encloses(list(outline), size)
    return masks


def decode_rle(counts, runs, size):
    """A list of masks, each of its own size."""
    return [
        np.repeat(np.arange(used) % 2 == 1, own[:used]).reshape(sides[::-1]).T
        for own, used, sides in zip(*map(np.asarray, (counts, runs, size)), strict=True)
    ]


def mask_iou(a, b, crowd=None):
    ious = np.zeros((len(a), len(b)), "float32")
    for i, j in np.ndindex(ious.shape):
        one, other = a[i] != 0, b[j] != 0
        whole = (one if crowd is not None and crowd[j] else one | other).sum()
        ious[i, j] = np.float32((one & other).sum()) / np.float32(whole) if whole else 0
    return ious


def nms_by_overlap(overlaps, scores, max_output, threshold, score_threshold, classes):
    kept = []
    for j in sorted(np.flatnonzero(scores > score_threshold), key=lambda j: -scores[j]):
        if not any(overlaps[i, j] > threshold and classes[i] == classes[j] for i in kept):
            kept.append(j)
    return np.int32((kept + [-1] * max_output)[:max_output])
