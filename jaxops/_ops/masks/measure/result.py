"""The result of `measure_labels`."""

from typing import NamedTuple

import jax


class Measures(NamedTuple):
    """The result of `measure_labels`. Item `i` describes the label `i + 1`.

    Attributes:
        areas: int32 `[..., n]`, the number of each label's pixels.
        windows: int32 `[..., n, 4]`, the xyxy window around each label, as `mask_windows` gives it.
            For volumes it is `[..., n, 6]`, as `(x1, y1, z1, x2, y2, z2)`.
        centroids: float32 `[..., n, 2]`, the mean `(x, y)` of each label's pixels, or `(x, y, z)`
            for volumes. As for boxes, the centre of the first pixel is at 0.5.

    Examples:
        >>> print(jaxops.measure_labels(jnp.array([[2, 2, 0]]), 2).areas)
        [0 2]
    """

    areas: jax.Array
    windows: jax.Array
    centroids: jax.Array


jax.export.register_namedtuple_serialization(Measures, serialized_name="jaxops.Measures")
