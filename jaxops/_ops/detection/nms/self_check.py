from typing import Any

import jax
import numpy as np

import jaxops
from jaxops._ops.self_check import example_windows


def _suppress(x: jax.Array, batch: tuple[int, ...], count: int, max_output: int) -> Any:
    shape = (*batch, count)
    return jaxops.nms(
        np.broadcast_to(example_windows(count), (*shape, 4)),
        x.ravel()[: np.prod(shape)].reshape(shape),
        max_output,
        iou_threshold=0.317,
        classes=np.broadcast_to(np.arange(count) % 2, shape),
    )


# On CUDA, the first takes two rounds, the second has a block for each image, and the third sorts.
CHECKS = {
    "nms": lambda x: _suppress(x, (), 4500, 2000),
    "nms of many images": lambda x: _suppress(x, (128,), 250, 200),
    "nms of many boxes": lambda x: _suppress(x, (2,), 16_000, 100),
}
