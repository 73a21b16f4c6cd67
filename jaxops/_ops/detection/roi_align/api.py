"""Boxes, cropped out of feature maps and resized."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import Operand, chosen_implementation
from jaxops._core.arithmetic import rounded_product
from jaxops._core.elements import FLOATS, sum_dtype
from jaxops._ops.detection.roi_align import primitive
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
    return _arguments.static_size(_CALLER, size, name, primitive.MAX_SIDE)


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
    given = _arguments.int32s(_CALLER, "levels", levels)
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
    """Crops each box out of a feature map, and resizes it to a fixed grid of bins (RoIAlign).

    Each bin is the mean of some bilinear samples. It is differentiable in `features`.

    Args:
        features: `[..., h, w, c]` floats, uint8 or bool. For a feature pyramid, a sequence of such
            maps that differ only in `h` and `w`. They may be traced.
        boxes: `[..., n, 4]` real numbers `(x1, y1, x2, y2)`. They may be traced, and get a zero
            gradient. A box that is not finite gives zeros.
        output_size: The static number of bins `(ph, pw)`, or one integer for both.
        spatial_scale: The factor that takes boxes to pixels of the map, or one for each level of a
            pyramid. It may be traced.
        sampling_ratio: The static number of samples along each axis of a bin, at most 256. With 0,
            there is about one for each pixel.
        aligned: Whether pixel centres lie at half-integers, as in detectron2. False is
            torchvision's default. It is static.
        levels: `[..., n]` integers that choose each box's level of a pyramid, as `pyramid_levels`
            gives. They may be traced. A level out of range gives zeros.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        `[..., n, ph, pw, c]` in the dtype of `features`, or in float32 for uint8 and bool.

    Examples:
        >>> features = jnp.arange(16.0).reshape(4, 4, 1)
        >>> print(jaxops.roi_align(features, [[0, 0, 4, 2]], (1, 2))[..., 0])
        [[[2.5 4.5]]]
    """
    maps = _maps(features)
    wide = sum_dtype(primitive.pooled_dtype(maps[0].dtype))
    corners = _arguments.boxes(_CALLER, "boxes", boxes, wide)
    if corners.shape[:-2] != maps[0].shape[:-3]:
        raise ValueError(
            f"{_CALLER}: features [..., h, w, c] and boxes [..., n, 4] must have the same batch "
            f"axes, got {maps[0].shape} and {corners.shape}"
        )
    sides = _arguments.integers(_CALLER, "output_size", output_size)
    ratio = _arguments.integer(_CALLER, "sampling_ratio", sampling_ratio)
    if ratio > primitive.MAX_SAMPLING_RATIO:
        raise ValueError(
            f"{_CALLER}: sampling_ratio must be at most {primitive.MAX_SAMPLING_RATIO}, got {ratio}"
        )
    size = _sides("output_size", sides * 2 if len(sides) == 1 else sides)
    regions = _regions(
        corners,
        _levels(levels, len(maps), corners.shape[:-1]),
        _scales(spatial_scale, len(maps), wide),
        _arguments.flag(_CALLER, "aligned", aligned),
    )
    return primitive.roi_align(
        *regions,
        *maps,
        size=size,
        sampling_ratio=max(ratio, 0),
        implementation=chosen_implementation(_CALLER, implementation),
    )
