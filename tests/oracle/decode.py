import numpy as np

from tests.oracle.crop import crop_windows, inside
from tests.oracle.mask_head import logits, sigmoid


def resize_matrix(low, high, grid, outputs):
    matrix = np.zeros((outputs, grid))
    for output in range(outputs):
        position = low + (output + 0.5) * (high - low) / outputs - 0.5
        position = np.clip(np.clip(position, np.floor(low), np.ceil(high) - 1), 0, grid - 1)
        matrix[output] = np.maximum(1 - abs(np.arange(grid) - position), 0)
    return matrix


def decode_values(protos, coeffs, windows, size, crop="after", activation=None, source=None):
    """What is compared with the threshold, for one image, and -inf where it is cropped after."""
    height, width, _ = protos.shape
    x1, y1, x2, y2 = (0, 0, width, height) if source is None else np.float64(source)
    z = logits(protos, coeffs)
    values = sigmoid(z) if activation else z
    values = crop_windows(values, windows) if crop == "before" else values
    values = (
        resize_matrix(y1, y2, height, size[0]) @ values @ resize_matrix(x1, x2, width, size[1]).T
    )
    return values if crop == "before" else np.where(inside(windows, size), values, -np.inf)


def labels(masks):
    result = np.zeros(masks.shape[1:], np.int32)
    for instance in reversed(range(len(masks))):
        result[masks[instance]] = instance + 1
    return result
