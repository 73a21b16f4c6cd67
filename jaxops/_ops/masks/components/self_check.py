import jax

import jaxops


def _labelled(x: jax.Array) -> list[jax.Array]:
    """Each mask is dense enough for components that wind through many tiles."""
    images, volume = x.transpose(2, 0, 1)[:3] > -0.25, (x[:, :50] * 2).astype("int32")
    return [
        *jaxops.connected_components(images, 4),
        *jaxops.connected_components(volume, 26),
        jaxops.remove_small_components(~images, 9, 8),
    ]


CHECKS = {"connected_components": _labelled}
