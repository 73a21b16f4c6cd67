import numpy as np

import jaxops
from jaxops._self_check import example_windows

_COUNT = 900

CHECKS = {
    "nms": lambda x: jaxops.nms(
        example_windows(_COUNT),
        x.ravel()[:_COUNT],
        600,
        iou_threshold=0.317,
        classes=np.arange(_COUNT) % 2,
    )
}
