import jax

import jaxops


def _distances(x: jax.Array) -> list[jax.Array]:
    """Zeros are common in the volume, and rare in the image."""
    image = (x[..., 0] < 1) | (x[..., 1] < 1) | (x[..., 2] < 1)
    return [
        jaxops.distance_transform(image.at[0, 0].set(False)),
        jaxops.distance_transform(x < 1, rank=3, spacing=(2.5, 1, 0.7)),
    ]


CHECKS = {"distance_transform": _distances}
