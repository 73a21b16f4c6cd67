import jax

import jaxops


def _overlaps(x: jax.Array) -> list[jax.Array]:
    masks = x.cumsum(0).transpose(2, 0, 1)[:9] > 1
    forms = masks, jaxops.encode_rle(masks, max_runs=4000)
    return [jaxops.mask_iou(a, b, crowd=masks[:, 9, 9]) for a in forms for b in forms]


CHECKS = {"mask_iou": _overlaps}
