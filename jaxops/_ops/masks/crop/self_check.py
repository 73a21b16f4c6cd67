import jaxops
from jaxops._ops.self_check import CHANNELS, HEIGHT, example_windows, with_derivatives

CHECKS = {
    "crop_windows, NHW": with_derivatives(
        lambda x: jaxops.crop_windows(x, example_windows(HEIGHT))
    ),
    "crop_windows, HWN": with_derivatives(
        lambda x: jaxops.crop_windows(x, example_windows(CHANNELS), layout="HWN")
    ),
}
