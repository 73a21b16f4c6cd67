"""The level of a feature pyramid that suits each box."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import Operand
from jaxops._core.arithmetic import divide
from jaxops.typing import Boxes, Integer

# Of Lin et al., "Feature pyramid networks for object detection", 2017.
_CANONICAL_SIZE, _CANONICAL_LEVEL = 224, 4


def pyramid_levels(
    boxes: Boxes,
    min_level: Integer = 2,
    max_level: Integer = 5,
    *,
    canonical_size: ArrayLike = _CANONICAL_SIZE,
    canonical_level: Integer = _CANONICAL_LEVEL,
) -> jax.Array:
    """Chooses the level of a feature pyramid that suits each box's size.

    `roi_align` applies this rule by itself. Call this function to change the canonical box, or to
    see the levels.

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
    if (given := _arguments.known(canonical_size)) is not None and not given > 0:
        raise ValueError(f"{caller}: canonical_size must be positive, got {given}")
    return _pyramid_levels(corners, side, canonical - low, high - low)


def levels_for_scales(boxes: Operand, spatial_scale: object) -> jax.Array:
    """Each box's place among maps of these scales, which may come in any order."""
    scales = _arguments.known(spatial_scale)
    if scales is None:
        raise TypeError("roi_align: with a traced spatial_scale, a pyramid needs levels")
    numbers = np.rint(-np.log2(scales.astype(float))).astype(int)
    finest, order = int(numbers.min()), numbers.argsort()
    if finest < 0 or (np.diff(numbers[order]) != 1).any():
        raise ValueError(
            "roi_align: a pyramid needs levels, unless spatial_scale is at most 1 and halves from "
            f"each level to the next, got {scales}"
        )
    side = np.array(_CANONICAL_SIZE, boxes.dtype)
    levels = _pyramid_levels(boxes, side, _CANONICAL_LEVEL - finest, len(order) - 1)
    if (np.diff(numbers) == 1).all():
        return levels
    return jnp.select([levels == level for level in range(len(order))], list(order.astype("int32")))


@functools.partial(jax.jit, static_argnames=("canonical", "last"), inline=True)
def _pyramid_levels(boxes: jax.Array, side: jax.Array, canonical: int, last: int) -> jax.Array:
    boxes, side = jax.lax.stop_gradient((boxes, side))
    sides = jnp.maximum(boxes[..., 2:] - boxes[..., :2], 0)
    area = sides[..., 0] * sides[..., 1]
    ratio = jnp.minimum(divide(jnp.sqrt(area), side), float(jnp.finfo("float32").max))
    # This is floor(log2(ratio) + 1e-6), with no logarithm for a platform to round in its own way.
    # The small term keeps a box of exactly a level's size from being rounded to the level below,
    # even by a square root that is 2 ulp out.
    # A TPU cannot take a float64 apart, so that is rounded first, and its fraction corrected.
    fraction, exponent = jnp.frexp(rounded := ratio.astype("float32"))
    if ratio.dtype != rounded.dtype:
        fraction = fraction.astype(ratio.dtype) * (ratio / rounded.astype(ratio.dtype))
    level = exponent - (fraction < 2**-1e-6).astype("int32") + canonical
    return jnp.where((area > 0) & (rounded > 0), jnp.clip(level, 0, last), 0).astype("int32")
