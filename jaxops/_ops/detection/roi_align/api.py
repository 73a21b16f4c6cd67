"""Boxes, cropped out of feature maps and resized."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import Operand
from jaxops._arguments.implementation import chosen_implementation
from jaxops._core.arithmetic import divide
from jaxops._core.elements import FLOATS, sum_dtype
from jaxops._ops.detection.roi_align import primitive as primitives
from jaxops._ops.masks.windows import as_real, real_scalar, rounded_product
from jaxops.typing import Boxes, Implementation, Indices, Integer, Size, Values

_CALLER = "roi_align"


def _maps(features: ArrayLike | Sequence[ArrayLike]) -> list[jax.Array]:
    given = features if isinstance(features, (list, tuple)) else [features]
    maps = [_arguments.array(_CALLER, "features", level) for level in given]
    if not maps:
        raise ValueError(f"{_CALLER}: features must have at least one level, got {features}")
    shapes, dtypes = [m.shape for m in maps], [m.dtype for m in maps]
    if len(set(dtypes)) > 1 or dtypes[0] not in (*FLOATS, np.uint8, np.bool_):
        raise TypeError(
            f"{_CALLER}: features must have one dtype, of float32, float64, bfloat16, float16, "
            f"uint8 or bool, got {', '.join(map(str, dtypes))}"
        )
    if any(len(s) < 3 for s in shapes) or len({(s[:-3], s[-1]) for s in shapes}) > 1:
        raise ValueError(
            f"{_CALLER}: features must have shape [..., h, w, c], with levels that differ only in "
            f"h and w, got {', '.join(map(str, shapes))}"
        )
    for shape in shapes:
        _sides("the size of features", shape[-3:-1])
    return maps


def _sides(name: str, size: Any) -> tuple[int, int]:
    return _arguments.image_size(_CALLER, size, name, primitives.MAX_SIDE)


def _scales(spatial_scale: Values, count: int, dtype: np.dtype) -> Operand:
    scales = _arguments.reals(_CALLER, "spatial_scale", spatial_scale, dtype)
    if scales.shape != (count,) and (count > 1 or scales.ndim):
        raise ValueError(
            f"{_CALLER}: spatial_scale must have one number for each level of features, so "
            f"{count}, got {_arguments.describe(spatial_scale)}"
        )
    return scales


def _levels(levels: Indices | None, count: int, shape: tuple[int, ...]) -> Operand | None:
    if levels is None:
        if count > 1:
            raise ValueError(
                f"{_CALLER}: features of {count} levels need levels, which pyramid_levels can give"
            )
        return None

    def as_int32(item: object) -> Operand:
        given = _arguments.whole_numbers(_CALLER, "levels", item)
        if given.dtype == np.int32:
            return given
        return _arguments.saturate(given, -1, count).astype("int32")

    given = _arguments.converted(_CALLER, "levels", levels, as_int32)
    if given.shape != shape:
        raise ValueError(
            f"{_CALLER}: levels must have shape {shape}, one for each box, got {given.shape}"
        )
    return given


@functools.partial(jax.jit, static_argnames="aligned", inline=True)
def _regions(
    boxes: jax.Array, levels: jax.Array | None, scales: jax.Array, aligned: bool
) -> tuple[jax.Array, jax.Array]:
    """Every implementation starts from these, so all give a box the same number of samples."""
    boxes, scales = jax.lax.stop_gradient((boxes, scales.ravel()))
    if levels is None:
        levels = jnp.zeros_like(boxes[..., 0], "int32")
    scale = scales[0]
    for level in range(1, len(scales)):
        scale = jnp.where(levels[..., None] == level, scales[level], scale)
    starts = rounded_product(boxes[..., :2], scale) - (0.5 if aligned else 0)
    sides = (boxes[..., 2:] - boxes[..., :2]) * scale
    regions = jnp.concatenate([starts, sides if aligned else jnp.maximum(sides, 1)], -1)
    return regions, jnp.where(jnp.isfinite(sides).all(-1), levels, -1)


def roi_align(
    features: ArrayLike | Sequence[ArrayLike],
    boxes: Boxes,
    output_size: Integer | Size,
    *,
    spatial_scale: Values = 1.0,
    sampling_ratio: Integer = 0,
    aligned: bool = True,
    levels: Indices | None = None,
    implementation: Implementation | None = None,
) -> jax.Array:
    """Crops each box out of a feature map, or out of its level of a pyramid, and resizes it.

    >>> features = jnp.arange(16.0).reshape(4, 4, 1)
    >>> print(jaxops.roi_align(features, [[0, 0, 4, 2]], (1, 2))[..., 0])
    [[[2.5 4.5]]]

    `features` is `[..., h, w, c]` and `boxes` `[..., n, 4]` xyxy, which `spatial_scale` takes to
    pixels of the map. The result is `[..., n, ph, pw, c]`. Each bin is the mean of `sampling_ratio`
    bilinear samples on each axis, or with 0 of about one for each pixel. With `aligned`, pixel
    centres are at half-integers. For a pyramid, `features` and `spatial_scale` are sequences, and
    the integer `levels` `[..., n]` index them. A level out of range, or a box that is not finite,
    gives zeros. uint8 and bool give float32. Boxes get a zero gradient.
    """
    maps = _maps(features)
    wide = sum_dtype(primitives.pooled_dtype(maps[0].dtype))
    corners = _arguments.rectangles(
        _CALLER, "boxes", _arguments.reals(_CALLER, "boxes", boxes, wide)
    )
    if corners.shape[:-2] != maps[0].shape[:-3]:
        raise ValueError(
            f"{_CALLER}: features [..., h, w, c] and boxes [..., n, 4] must have the same batch "
            f"axes, got {maps[0].shape} and {corners.shape}"
        )
    sides = _arguments.integers(_CALLER, "output_size", output_size)
    ratio = _arguments.integer(_CALLER, "sampling_ratio", sampling_ratio)
    if ratio > primitives.MAX_SAMPLING_RATIO:
        raise ValueError(
            f"{_CALLER}: sampling_ratio must be at most {primitives.MAX_SAMPLING_RATIO}, "
            f"got {ratio}"
        )
    if _arguments.is_traced(aligned):
        raise TypeError(f"{_CALLER}: aligned must be static, got {_arguments.describe(aligned)}")
    size = _sides("output_size", sides * 2 if len(sides) == 1 else sides)
    regions = _regions(
        corners,
        _levels(levels, len(maps), corners.shape[:-1]),
        _scales(spatial_scale, len(maps), wide),
        bool(aligned),
    )
    return primitives.roi_align(
        *regions,
        *maps,
        size=size,
        sampling_ratio=max(ratio, 0),
        implementation=chosen_implementation(_CALLER, implementation),
    )


def pyramid_levels(
    boxes: Boxes,
    min_level: Integer = 2,
    max_level: Integer = 5,
    *,
    canonical_size: ArrayLike = 224,
    canonical_level: Integer = 4,
) -> jax.Array:
    """The int32 level `[..., n]` of a feature pyramid for each box, counted from `min_level`.

    >>> print(jaxops.pyramid_levels([[0, 0, 50, 50], [0, 0, 224, 224], [0, 0, 900, 900]]))
    [0 2 3]

    A box whose area is that of a square of `canonical_size` belongs to `canonical_level`, and each
    doubling of its sides adds one. An empty box, or one with a NaN, gets 0.
    """
    caller = "pyramid_levels"
    corners = _arguments.rectangles(caller, "boxes", as_real(caller, "boxes", boxes))
    low = _arguments.integer(caller, "min_level", min_level)
    high = _arguments.integer(caller, "max_level", max_level)
    canonical = _arguments.integer(caller, "canonical_level", canonical_level)
    if not 0 <= high - low < 2**24 or abs(canonical - low) >= 2**24:
        raise ValueError(
            f"{caller}: min_level must be at most max_level, and within 2**24 of it and of "
            f"canonical_level, got {low}, {high} and {canonical}"
        )
    side = real_scalar(caller, "canonical_size", canonical_size, corners.dtype)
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
