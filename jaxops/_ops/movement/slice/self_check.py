import jaxops
from jaxops._ops.self_check import with_derivatives

CHECKS = {
    "strided_slice": with_derivatives(
        lambda x: jaxops.strided_slice(x, [0, 1], None, None, [2, -3])
    ),
    "slice_update": with_derivatives(lambda x: jaxops.slice_update(x, x[0], 0, 1, 8, 3)),
    "a slice written over its source": lambda x: x.at[:32].set(
        jaxops.strided_slice(x[:32], 0, None, None, -1)
    ),
}
