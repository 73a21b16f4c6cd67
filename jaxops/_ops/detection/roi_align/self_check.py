import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops._ops.self_check import INSTANCES, example_windows, with_derivatives


def _from_a_pyramid(x: jax.Array) -> jax.Array:
    levels = np.arange(INSTANCES) % 2
    return jaxops.roi_align(
        [x, x[::2, ::2]], example_windows(), 7, spatial_scale=[1, 0.5], levels=levels
    )


def _from_three_channels(x: jax.Array) -> jax.Array:
    return jaxops.roi_align(x[..., :3], example_windows(5), (36, 20), sampling_ratio=2)


def _from_a_padded_stack(x: jax.Array) -> jax.Array:
    index = np.arange(INSTANCES) % 3 - 1
    return jaxops.roi_align(
        jnp.stack([x, -x]), example_windows(), 5, image_index=index, image_size=(17, 19)
    )


CHECKS = {
    "roi_align by image_index": with_derivatives(_from_a_padded_stack),
    "roi_align": with_derivatives(_from_a_pyramid),
    "roi_align of images": with_derivatives(_from_three_channels),
}
