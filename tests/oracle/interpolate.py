import math
from fractions import Fraction

import numpy as np


def _keys_cubic(x, a):
    x = abs(x)
    inner, outer = (a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x**3 - 5 * x**2 + 8 * x - 4)
    return np.where(x <= 1, inner, np.where(x < 2, outer, 0))


def nearest_sources(n, count, mode, factor=None):
    ratio = np.float32(1 / factor) if factor else np.float32(n) / np.float32(count)
    centres = np.arange(count) + 0.5 * (mode == "nearest-exact")
    return np.minimum(np.float32(centres * np.float64(ratio)).astype(int), n - 1)


def resize_matrix(n, count, mode, factor=None, align_corners=False, antialias=False):
    """float64 `[count, n]`: the weight of each source pixel in each result pixel."""
    if mode.startswith("nearest"):
        return np.float64(nearest_sources(n, count, mode, factor)[:, None] == np.arange(n))
    matrix, ratio = np.zeros((count, n)), 1 / factor if factor else n / count
    for i, row in enumerate(matrix):
        if mode == "area":
            row[i * n // count : math.ceil(Fraction((i + 1) * n, count))] = 1
            row /= row.sum()
            continue
        u = i * (n - 1) / max(count - 1, 1) if align_corners else (i + 0.5) * ratio - 0.5
        taps = np.arange(n) if antialias else np.arange(-2, 4) + math.floor(u)
        x = (taps - u) / (max(ratio, 1) if antialias else 1)
        cubic = _keys_cubic(x, -0.5 if antialias else -0.75)
        weights = cubic if mode == "bicubic" else np.maximum(1 - abs(x), 0)
        np.add.at(row, taps.clip(0, n - 1), weights / weights.sum())
    return matrix


def _each_axis(image, matrices):
    for axis, matrix in enumerate(matrices, image.ndim - len(matrices) - 1):
        image = np.moveaxis(np.tensordot(matrix, image, (1, axis)), 0, axis)
    return image


def _matrices(shape, size, mode, factors, options):
    sides = shape[-len(size) - 1 : -1]
    axes = zip(sides, size, factors or [None] * len(size), strict=True)
    return [resize_matrix(n, count, mode, factor, **options) for n, count, factor in axes]


def interpolate(image, size, mode, factors=None, **options):
    return _each_axis(np.float64(image), _matrices(image.shape, size, mode, factors, options))


def interpolate_transpose(terms, shape, size, mode, factors=None, **options):
    matrices = _matrices(shape, size, mode, factors, options)
    return _each_axis(np.float64(terms), [matrix.T for matrix in matrices])


def interpolate_into(image, value, image_size, target, size, mode, **options):
    """Of one image."""
    result = np.full((*size, image.shape[-1]), value, float)
    real = image[: max(image_size[0], 0), : max(image_size[1], 0)]
    x1, y1, x2, y2 = np.maximum(target, 0)
    window = result[y1:y2, x1:x2]
    if real.size and window.size:
        window[:] = interpolate(real, window.shape[:2], mode, **options)
    return result
