import numpy as np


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
