import itertools

import numpy as np


def _interpolate(image, positions, nearest=False):
    """At one point, with x first and zeros outside. Also gives the slope along each axis."""
    sides, value = image.shape[-2::-1], np.zeros(image.shape[-1])
    slopes, taps = np.zeros((len(sides), len(value))), []
    near = np.rint(positions) if nearest else np.floor(positions)
    for corner in itertools.product(range(1 if nearest else 2), repeat=len(sides)):
        pixel = near + corner
        if all(0 <= at < side for at, side in zip(pixel, sides, strict=True)):
            shares = np.ones(len(sides)) if nearest else 1 - abs(positions - pixel)
            taps.append((tuple(pixel[::-1].astype(int)), shares.prod()))
            value += shares.prod() * image[taps[-1][0]]
            for axis in range(0 if nearest else len(sides)):
                sign = 1 if corner[axis] else -1
                slopes[axis] += sign * np.delete(shares, axis).prod() * image[taps[-1][0]]
    return value, slopes, taps


def _position(x, size, padding_mode, align_corners, normalized):
    """And its derivative."""
    if normalized:
        u = (x + 1) / 2 * (size - 1) if align_corners else ((x + 1) * size - 1) / 2
        rate = (size - align_corners) / 2
    else:
        u, rate = x if align_corners else x - 0.5, 1
    if padding_mode == "zeros":
        return u, rate
    low, high = (0, size - 1) if align_corners else (-0.5, size - 0.5)
    while padding_mode == "reflection" and low < high and not low <= u <= high:
        u, rate = 2 * (low if u < low else high) - u, -rate
    return np.clip(u, 0, size - 1), rate * (0 < u < size - 1)


def grid_sample_with_gradients(
    image,
    grid,
    cotangent=None,
    mode="bilinear",
    padding_mode="zeros",
    align_corners=False,
    normalized=True,
):
    """For one image."""
    image, grid = np.float64(image), np.float64(grid)
    result = np.zeros((*grid.shape[:-1], image.shape[-1]))
    cotangent = result * 0 if cotangent is None else np.float64(cotangent)
    of_image, of_grid = np.zeros(image.shape), np.zeros(grid.shape)
    for point in np.ndindex(grid.shape[:-1]):
        if np.isfinite(grid[point]).all():
            pairs = zip(grid[point], image.shape[-2::-1], strict=True)
            found = [_position(x, n, padding_mode, align_corners, normalized) for x, n in pairs]
            positions, rates = np.array(found).T
            result[point], slopes, taps = _interpolate(image, positions, mode == "nearest")
            of_grid[point] = rates * (slopes @ cotangent[point])
            for pixel, weight in taps:
                of_image[pixel] += weight * cotangent[point]
    return result, of_image, of_grid


def grid_sample(image, grid, **options):
    return np.float32(grid_sample_with_gradients(image, grid, **options)[0])


def attention_with_gradients(value, level_sizes, locations, weights, cotangent, points_per_level):
    """For one image. `locations` is `[q, heads, points of all levels, 2]`."""
    value, locations, weights, cotangent = map(np.float64, (value, locations, weights, cotangent))
    result, of_value, of_locations, of_weights = (
        np.zeros(x.shape) for x in (cotangent, value, locations, weights)
    )
    starts = np.cumsum([0, *(height * width for height, width in level_sizes)])
    for point, level in enumerate(np.repeat(range(len(level_sizes)), points_per_level)):
        for head in range(value.shape[1]):
            pixels, own = np.s_[starts[level] : starts[level + 1], head], np.s_[:, head, point]
            samples, of_image, of_grid = grid_sample_with_gradients(
                value[pixels].reshape(*level_sizes[level], value.shape[-1]),
                2 * locations[own] - 1,
                weights[own][:, None] * cotangent[:, head],
            )
            result[:, head] += weights[own][:, None] * samples
            of_value[pixels] += of_image.reshape(value[pixels].shape)
            of_locations[own], of_weights[own] = 2 * of_grid, (samples * cotangent[:, head]).sum(-1)
    return result, of_value, of_locations, of_weights


def deformable_attention(value, level_sizes, locations, weights, points_per_level):
    cotangent = np.zeros((len(locations), *value.shape[1:]))
    arguments = value, level_sizes, locations, weights, cotangent, points_per_level
    return np.float32(attention_with_gradients(*arguments)[0])
