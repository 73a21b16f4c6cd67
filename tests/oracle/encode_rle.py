import itertools

import numpy as np


def encode_rle(masks, max_runs, image_size=None):
    """The counts, runs and size for one image."""
    size = np.int32(masks.shape[1:] if image_size is None else image_size)
    counts, runs = np.zeros((len(masks), max_runs), np.int32), np.zeros(len(masks), np.int32)
    for index, mask in enumerate(masks[:, : max(size[0], 0), : max(size[1], 0)]):
        # An extra zero in front starts the first run, and is taken off again.
        lengths = [len(list(run)) for _, run in itertools.groupby([False, *(mask.T.ravel() != 0)])]
        lengths[0] -= 1
        counts[index, : len(lengths)], runs[index] = lengths[:max_runs], len(lengths)
    return counts, runs, np.tile(size, (len(masks), 1))


def on_canvas(masks, size):
    """Masks of an image's own size, in the top-left corner of `size`."""
    canvas, seen = np.zeros((len(masks), *size), bool), masks[:, : size[0], : size[1]]
    canvas[:, : seen.shape[1], : seen.shape[2]] = seen
    return canvas
