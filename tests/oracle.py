"""What each function means, in plain NumPy and written from the definitions."""

import numpy as np

NUMPY_MODES = {"replicate": "edge", "circular": "wrap"}


def inside(windows, size):
    """[..., n, h, w]"""
    windows = np.asarray(windows, np.int64)
    result = np.zeros((*windows.shape[:-1], *size), bool)
    for index in np.ndindex(windows.shape[:-1]):
        x1, y1, x2, y2 = np.maximum(windows[index], 0)
        result[index][y1:y2, x1:x2] = True
    return result


def crop_windows(masks, windows, layout="NHW"):
    if layout == "HWN":
        return np.moveaxis(crop_windows(np.moveaxis(masks, -1, -3), windows), -3, -1)
    result, kept = np.zeros(masks.shape, masks.dtype), inside(windows, masks.shape[-2:])
    result[kept] = masks[kept]
    return result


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


def pad(x, pairs, mode="constant", value=0):
    for axis, (before, after) in enumerate(pairs):
        grown, cut = (max(before, 0), max(after, 0)), (max(-before, 0), max(-after, 0))
        index = np.arange(x.shape[axis])
        if mode == "circular":
            index, cut = index[cut[0] : len(index) - cut[1]], (0, 0)
        if mode == "constant" or not len(index):
            index = np.pad(index, grown, constant_values=-1)
        else:
            index = np.pad(index, grown, NUMPY_MODES.get(mode, mode))
        filler = np.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), value, x.dtype)
        x = np.concatenate([x, filler], axis).take(index[cut[0] : len(index) - cut[1]], axis)
    return x


def padded_slice(x, starts, sizes, axes, mode="constant", value=0):
    for start, size, axis in zip(map(int, starts), sizes, axes, strict=True):
        extent, pairs = x.shape[axis], [(0, 0)] * x.ndim
        reach = 2 * extent + size
        if abs(start) > reach:
            period = {"reflect": 2 * extent - 2, "symmetric": 2 * extent, "circular": extent}
            start = (
                start % max(period[mode], 1) if mode in period else max(-reach, min(start, reach))
            )
        pairs[axis] = (reach, reach + size) if size else (0, 0)
        x = pad(x, pairs, mode, value).take(np.arange(size) + reach + start, axis)
    return x


def slice_update(x, value, index):
    x = x.copy()
    x[index] = value
    return x


def transpose(move, shape, cotangent):
    """The transpose of `move`, which only copies elements of its argument and fills with 0."""
    size = int(np.prod(shape))
    sources = move(np.arange(1, size + 1).reshape(shape))
    sums = np.zeros(size + 1, np.result_type(cotangent, np.float64))
    np.add.at(sums, sources.ravel(), cotangent.ravel())
    return sums[1:].reshape(shape)


def sigmoid(z):
    return np.exp(np.minimum(z, 0)) / (1 + np.exp(-np.abs(z)))


def logits(protos, coeffs):
    return np.einsum("...hwk,...nk->...nhw", np.float64(protos), np.float64(coeffs))


def assemble_masks(protos, coeffs, windows, activation=None, layout="NHW"):
    z = logits(protos, coeffs)
    masks = crop_windows(sigmoid(z) if activation else z, windows)
    return masks if layout == "NHW" else np.moveaxis(masks, -3, -1)


def head_transposes(slopes, protos, coeffs):
    """The gradients of `sum(slopes * logits)`."""
    return (
        np.einsum("...nhw,...nk->...hwk", slopes, np.float64(coeffs)),
        np.einsum("...nhw,...hwk->...nk", slopes, np.float64(protos)),
    )


def dense_targets(targets, index):
    result = np.zeros((*index.shape, *targets.shape[-2:]))
    for at in np.ndindex(index.shape):
        image = targets[at[:-1]]
        if image.ndim == 2:
            result[at] = image == int(index[at])
        elif 0 <= index[at] < len(image):
            result[at] = image[index[at]]
    return result


def mask_bce(protos, coeffs, windows, targets, index):
    z, t = logits(protos, coeffs), dense_targets(targets, index)
    return crop_windows(t * np.logaddexp(0, -z) + (1 - t) * np.logaddexp(0, z), windows).sum(
        (-2, -1)
    )


def mask_bce_slopes(protos, coeffs, windows, targets, index):
    z, t = logits(protos, coeffs), dense_targets(targets, index)
    return crop_windows((1 - t) * sigmoid(z) - t * sigmoid(-z), windows)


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
