import jax

import jaxops


def _measured(x: jax.Array) -> list[jax.Array]:
    labels = (x.cumsum(0) / 2).astype("int32")
    return [*jaxops.measure_labels(labels[..., 0], 4), *jaxops.measure_labels(labels, 9, rank=3)]


CHECKS = {"measure_labels": _measured}
