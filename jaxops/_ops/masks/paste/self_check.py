import numpy as np

import jaxops
from jaxops._ops.self_check import HEIGHT, WIDTH, example_windows

# Sides that are powers of two keep the samples exact.
_BOXES = np.tile(example_windows(HEIGHT)[:, :2], 2) + np.array([0, 0, 32, 64])

CHECKS = {
    "paste_masks": lambda x: [
        jaxops.paste_masks(x[:, :8, :8], _BOXES, (HEIGHT, WIDTH), output=output)
        for output in ("bool", "labels")
    ]
}
