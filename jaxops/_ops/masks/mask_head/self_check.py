import numpy as np

import jaxops
from jaxops._ops.self_check import HEIGHT, INSTANCES, WIDTH, example_head, with_derivatives

_IDS, _INDEX = np.random.default_rng(2).integers(0, 5, (HEIGHT, WIDTH)), np.arange(INSTANCES) % 5

CHECKS = {
    "assemble_masks": with_derivatives(lambda x: jaxops.assemble_masks(*example_head(x))),
    "mask_bce": with_derivatives(lambda x: jaxops.mask_bce(*example_head(x), _IDS, _INDEX)),
}
