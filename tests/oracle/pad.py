import numpy as np

NUMPY_MODES = {"replicate": "edge", "circular": "wrap"}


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
