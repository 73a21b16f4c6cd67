"""Measuring the objects of a map of labels."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import INT32_MAX, chosen_implementation
from jaxops._ops.masks import volumes
from jaxops._ops.masks.measure.primitive import measure
from jaxops._ops.masks.measure.result import Measures
from jaxops.typing import Integer


def measure_labels(labels: ArrayLike, max_label: Integer, *, rank: Integer = 2) -> Measures:
    """Finds the area, the bounding window and the centroid of each label.

    Args:
        labels: `[..., h, w]` integers, such as `connected_components` gives. A volume is
            `[..., d, h, w]`.
        max_label: The static number `n` of labels to measure, which are those from 1 to `n`. Other
            values are ignored, so compare `Components.count` with it to see whether there are more.
        rank: 2 for images, or 3 for volumes. It is static.

    Returns:
        `Measures(areas, windows, centroids)`, which are int32 `[..., n]`, int32
        `[..., n, 2 * rank]` and float32 `[..., n, rank]`. A label with no pixel gets zeros.

    Examples:
        >>> found = jaxops.measure_labels(jnp.array([[1, 1, 0], [0, 0, 2]]), 3)
        >>> print(found.areas, found.windows[0], found.centroids[0])
        [2 1 0] [0 0 2 1] [1.  0.5]
    """
    caller = "measure_labels"
    axes = volumes.one_of(caller, "rank", rank, (2, 3))
    hint = ". Give the most that you expect, and not the traced count"
    count: Any = max_label
    if not jax.export.is_symbolic_dim(count):
        count = _arguments.integer(caller, "max_label", count, hint)
    if isinstance(count, int) and not 0 <= count < INT32_MAX:
        raise ValueError(f"{caller}: max_label must be from 0 to 2**31 - 2, got {count}")
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "iu" and labels.itemsize == 8:
        labels = labels.clip(0, INT32_MAX)  # or JAX may drop their high halves
    given = _arguments.array(caller, "labels", labels)
    volumes.require_integers(caller, "labels", given.dtype, "See connected_components")
    volumes.batch_of(caller, "labels", given, axes)
    if given.dtype.itemsize == 8:
        given = given.clip(0, INT32_MAX)
    chosen = chosen_implementation(caller, None)
    return Measures(
        *measure(given.astype("int32"), max_label=count, rank=axes, implementation=chosen)
    )
