import numpy as np


def _tent_weights(low, high, size, outputs):
    positions = (np.arange(outputs) + 0.5 - low) / (high - low) * size - 0.5
    return np.maximum(1 - abs(positions[:, None] - np.arange(size)), 0)


def paste_values(masks, boxes, size):
    """What is compared with the threshold, for one image."""
    values = np.zeros((len(masks), *size))
    for plane, mask, box in zip(values, np.float64(masks), np.float64(boxes), strict=True):
        x1, y1, x2, y2 = box
        if np.isfinite(box).all() and x2 > x1 and y2 > y1:
            down = _tent_weights(y1, y2, mask.shape[0], size[0])
            plane[:] = down @ mask @ _tent_weights(x1, x2, mask.shape[1], size[1]).T
    return values
