"""The level of a feature pyramid that suits each box."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._core.arithmetic import divide
from jaxops.typing import Boxes, Integer


def pyramid_levels(
    boxes: Boxes,
    min_level: Integer = 2,
    max_level: Integer = 5,
    *,
    canonical_size: ArrayLike = 224,
    canonical_level: Integer = 4,
) -> jax.Array:
    """Chooses the level of a feature pyramid that suits each box's size, for `roi_align`.

    A box with the area of a square of side `canonical_size` belongs to `canonical_level`, and each
    doubling of its sides adds one level.

    Args:
        boxes: `[..., n, 4]` real numbers `(x1, y1, x2, y2)`, in pixels of the image.
        min_level: The static number of the pyramid's finest level, such as 2 for P2.
        max_level: The static number of its coarsest level.
        canonical_size: The side of a square box that belongs to `canonical_level`. It is a positive
            scalar, and may be traced.
        canonical_level: The static number of the level for a box of `canonical_size`.

    Returns:
        int32 `[..., n]`, each box's index into the pyramid, where 0 stands for `min_level`.

    Notes:
        - A box's level is `k = floor(canonical_level + log2(sqrt(area) / canonical_size) + 1e-6)`,
          and the result is `clip(k, min_level, max_level) - min_level`.
        - A box that is empty or has a NaN gets 0.

    Examples:
        >>> print(jaxops.pyramid_levels([[0, 0, 50, 50], [0, 0, 224, 224], [0, 0, 900, 900]]))
        [0 2 3]
    """
    caller = "pyramid_levels"
    corners = _arguments.boxes(caller, "boxes", boxes)
    low = _arguments.integer(caller, "min_level", min_level)
    high = _arguments.integer(caller, "max_level", max_level)
    canonical = _arguments.integer(caller, "canonical_level", canonical_level)
    if not 0 <= high - low < 2**24 or abs(canonical - low) >= 2**24:
        raise ValueError(
            f"{caller}: min_level must be at most max_level, and within 2**24 of it and of "
            f"canonical_level, got {low}, {high} and {canonical}"
        )
    side = _arguments.real_scalar(caller, "canonical_size", canonical_size, corners.dtype)
    if isinstance(side, np.ndarray) and not side > 0:
        raise ValueError(f"{caller}: canonical_size must be positive, got {side}")
    return _pyramid_levels(corners, side, canonical - low, high - low)


@functools.partial(jax.jit, static_argnames=("canonical", "last"), inline=True)
def _pyramid_levels(boxes: jax.Array, side: jax.Array, canonical: int, last: int) -> jax.Array:
    boxes, side = jax.lax.stop_gradient((boxes, side))
    sides = jnp.maximum(boxes[..., 2:] - boxes[..., :2], 0)
    area = sides[..., 0] * sides[..., 1]
    ratio = jnp.minimum(divide(jnp.sqrt(area), side), jnp.finfo(area.dtype).max)
    # This is floor(log2(ratio) + 1e-6), with no logarithm for a platform to round in its own way.
    # The small term keeps a box of exactly a level's size from being rounded to the level below,
    # even by a square root that is 2 ulp out.
    fraction, exponent = jnp.frexp(ratio)
    level = exponent - (fraction < 2**-1e-6).astype("int32") + canonical
    return jnp.where((area > 0) & (ratio > 0), jnp.clip(level, 0, last), 0).astype("int32")
