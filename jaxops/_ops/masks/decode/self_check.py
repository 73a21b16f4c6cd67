import jaxops
from jaxops._ops.self_check import HEIGHT, WIDTH, example_head

CHECKS = {
    "decode_masks": lambda x: jaxops.decode_masks(*example_head(x), (2 * HEIGHT, 2 * WIDTH)),
    "decode_masks, run lengths": lambda x: jaxops.decode_masks(
        *example_head(x), (150, 300), image_size=(2 * HEIGHT, 2 * WIDTH), output="rle"
    ),
}
