import jaxops
from jaxops._self_check import HEIGHT, WIDTH, example_head

CHECKS = {"decode_masks": lambda x: jaxops.decode_masks(*example_head(x), (2 * HEIGHT, 2 * WIDTH))}
