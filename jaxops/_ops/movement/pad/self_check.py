import jaxops
from jaxops._ops.self_check import with_derivatives

CHECKS = {
    "pad, constant": with_derivatives(lambda x: jaxops.pad(x, (1, 2, -1, 3), value=7)),
    "pad, reflect": with_derivatives(lambda x: jaxops.pad(x, (1, 2, -1, 3), "reflect")),
}
