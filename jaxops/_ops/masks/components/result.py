"""The result of `connected_components`."""

from typing import NamedTuple

import jax


class Components(NamedTuple):
    """The result of `connected_components`: the component of each pixel, and how many there are.

    Attributes:
        labels: int32 of the image's shape. The background is 0, and components count from 1.
        count: int32 `[...]`, the number of components in each image, which is its greatest label.

    Examples:
        >>> labels, count = jaxops.connected_components(jnp.array([[1, 0, 1]]), 4)
        >>> print(labels, count)
        [[1 0 2]] 2
    """

    labels: jax.Array
    count: jax.Array  # type: ignore[assignment]


jax.export.register_namedtuple_serialization(Components, serialized_name="jaxops.Components")
