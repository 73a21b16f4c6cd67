"""Components, measures and distances, from SciPy's functions on one binary image."""

import numpy as np
from scipy import ndimage

RANKS = {4: (2, 1), 8: (2, 2), 6: (3, 1), 18: (3, 2), 26: (3, 3)}


def connected_components(image, connectivity):
    """SciPy labels each value's mask, and the labels are then put in the order of first pixels."""
    structure, labels = (
        ndimage.generate_binary_structure(*RANKS[connectivity]),
        np.zeros(image.shape, int),
    )
    for value in np.unique(image[image != 0]):
        own, _ = ndimage.label(image == value, structure)
        labels[own > 0] = own[own > 0] + labels.max()
    _, firsts, inverse = np.unique(np.append(0, labels), return_index=True, return_inverse=True)
    numbers = firsts.argsort().argsort()[inverse[1:]].reshape(image.shape)
    return np.int32(numbers), np.int32(len(firsts) - 1)


def remove_small_components(image, min_area, connectivity):
    labels, _ = connected_components(image, connectivity)
    return image * (np.bincount(labels.ravel())[labels] >= min_area)


def measure_labels(labels, max_label):
    rank = labels.ndim
    areas, windows = np.zeros(max_label, "int32"), np.zeros((max_label, 2 * rank), "int32")
    centroids = np.zeros((max_label, rank))
    for label in range(max_label):
        if len(points := np.argwhere(labels == label + 1)[:, ::-1]):
            areas[label], centroids[label] = len(points), points.mean(0) + 0.5
            windows[label] = [*points.min(0), *points.max(0) + 1]
    return areas, windows, centroids


def distance_transform(mask, spacing=None):
    """SciPy measures to a corner outside an image that has no zero."""
    if np.all(mask):
        return np.full(mask.shape, np.inf)
    return ndimage.distance_transform_edt(mask, None if spacing is None else np.float64(spacing))
