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
from jaxops._core.elements import FLOATS, resampled_dtype, sum_dtype
from jaxops._ops.detection.roi_align import primitive
from jaxops._ops.detection.roi_align.levels import levels_for_scales
from jaxops.typing import Boxes, Implementation, Indices, Integer, Size, Values

_CALLER = "roi_align"


def _maps(features: ArrayLike | Sequence[ArrayLike], is_stacked: bool) -> list[jax.Array]:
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
    rank, wanted = (4, "[..., m, h, w, c] for image_index") if is_stacked else (3, "[..., h, w, c]")
    if any(len(s) < rank for s in shapes) or len({(s[:-3], s[-1]) for s in shapes}) > 1:
        raise ValueError(
            f"{_CALLER}: features must have shape {wanted}, with levels that differ only in "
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
    given = _arguments.known(spatial_scale)
    if given is not None and not ((given > 0) & (given < np.inf)).all():
        raise ValueError(
            f"{_CALLER}: spatial_scale must be positive and finite, such as 1 / 4, got {given}"
        )
    return scales


def _boxes(boxes: Boxes, features: jax.Array, is_stacked: bool) -> Operand:
    """torchvision's two forms of boxes get a message that says what takes their place."""
    advice = "say which map each reads with image_index"
    if isinstance(boxes, (list, tuple)):
        shapes = [getattr(item, "shape", None) or () for item in boxes]
        is_listed = [isinstance(item, list) and np.ndim(item[:1]) == 2 for item in boxes]
        is_by_image = any(len(shape) == 2 for shape in shapes) or any(is_listed)
        if is_by_image and len({len(item) for item in boxes if hasattr(item, "__len__")}) > 1:
            raise ValueError(
                f"{_CALLER}: boxes must be rectangular, got another count for each image. "
                f"Concatenate them to [n, 4], and {advice}"
            )
    wide = sum_dtype(resampled_dtype(features.dtype))
    given = _arguments.reals(_CALLER, "boxes", boxes, wide)
    if given.ndim > 1 and given.shape[-1] == 5:
        raise ValueError(
            f"{_CALLER}: boxes must have shape [..., n, 4], got {given.shape}. If the first column "
            "names the image, pass boxes[..., 1:] with image_index=boxes[..., 0].astype(int)"
        )
    corners = _arguments.boxes(_CALLER, "boxes", given, wide)
    if corners.shape[:-2] != features.shape[: -4 if is_stacked else -3]:
        layout = "[..., m, h, w, c]" if is_stacked else "[..., h, w, c]"
        lacks_index = not is_stacked and corners.shape[:-2] == features.shape[:-4]
        raise ValueError(
            f"{_CALLER}: features {layout} and boxes [..., n, 4] must have the same batch axes, "
            f"got {features.shape} and {corners.shape}"
            + (f". For one list of boxes over several maps, {advice}" if lacks_index else "")
        )
    return corners


def _for_each_box(
    name: str, value: Indices | None, shape: tuple[int, ...], count: int, of_what: str
) -> Operand | None:
    if value is None:
        return None
    given = _arguments.int32s(_CALLER, name, value)
    if given.shape != shape:
        raise ValueError(
            f"{_CALLER}: {name} must have shape {shape}, one for each box, got {given.shape}"
        )
    _arguments.require_indices(_CALLER, name, value, count, of_what)
    return given


@functools.partial(jax.jit, inline=True)
def _sources(levels: jax.Array, index: jax.Array | None, size: jax.Array | None) -> jax.Array:
    """`[..., n, 4]`: each box's level, its map, and the height and the width that it sees."""
    sides = (primitive.MAX_SIDE,) * 2 if size is None else (size[..., :1], size[..., 1:])
    fields = levels, 0 if index is None else index, *sides
    zeros = sum(0 * field for field in fields)  # of the shape and the sharding of them all
    return jnp.stack([zeros + field for field in fields], -1)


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
    image_index: Indices | None = None,
    image_size: Indices | None = None,
    implementation: Implementation | None = None,
) -> jax.Array:
    """Crops each box out of a feature map, and resizes it to a fixed grid of bins (RoIAlign).

    Each bin is the mean of some bilinear samples. One call can read a single map, the levels of a
    feature pyramid, or a different map for each box.

    Args:
        features: `[..., h, w, c]` float16, bfloat16, float32, float64, uint8 or bool. For a feature
            pyramid, pass a sequence of such maps that differ only in `h` and `w`.
        boxes: `[..., n, 4]` real numbers `(x1, y1, x2, y2)`.
        output_size: The static number of bins `(ph, pw)`, or one integer for both.
        spatial_scale: The positive factor that converts the coordinates of boxes to pixels of the
            map. A pyramid needs a sequence with one factor for each level. It may be traced, unless
            the levels are to be chosen from it.
        sampling_ratio: The static number of samples along each axis of a bin, at most 256. With 0
            or less, there is about one sample for each pixel.
        aligned: Whether pixel centres lie at half-integers, as in detectron2. torchvision's default
            is false. It is static.
        levels: `[..., n]` integers that say which level of a pyramid each box reads, from 0.
            By default a box reads the level that suits its size, as in torchvision's
            `MultiScaleRoIAlign` and detectron2's `ROIPooler`. A scale of about `2**-k` stands for
            level `k` of the rule in `pyramid_levels`. The scales must then be at most 1, and halve
            from level to level.
        image_index: `[..., n]` integers that say which map each box reads. Every level of
            `features` is then a stack `[..., m, h, w, c]`, with no limit on `m`.
        image_size: For maps that were padded to a fixed shape, the `(height, width)` that is in
            use, in pixels of the map. It is integers `[..., 2]` or `[2]`, and may be traced.
            Passing it with more than one level is an error.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        `[..., n, ph, pw, c]` in the dtype of `features`, or in float32 for uint8 and bool. Sums are
        kept in at least float32.

    Notes:
        The samples are placed as follows on each axis, for `P` bins and a map of `size` pixels.

        1. The box starts at `a = x1 * spatial_scale - o`, where `o` is 0.5 if `aligned` and
           otherwise 0. Its length is `L = (x2 - x1) * spatial_scale`, which is raised to at least 1
           if not `aligned`. Each step is rounded to float32, or to float64 for float64 features.
        2. A bin has `g = sampling_ratio` samples, or `g = ceil(L / P)` if the ratio is 0 or less.
           If `g <= 0`, the result is 0.
        3. Sample `i` of bin `p` lies at `a + (p + (i + 0.5) / g) * L / P`. A sample outside
           `[-1, size]` is 0, but still counts toward the bin's mean. Any other sample is clamped to
           `[0, size - 1]` and interpolated linearly.

        These rules also hold.

        - A box gives zeros if its corners or sides are not finite, or if its level or its
          `image_index` is negative. A level or an index that is too large is an error, or gives
          zeros if it is traced.
        - With `image_size`, the result is that of `features[..., :height, :width, :]`. The padding
          is never read, and its gradient is zero. A size larger than the map is an error, or is
          clamped if traced.
        - The result is linear in `features`, and boxes get a zero gradient. The kernels give the
          same gradient, bit for bit, on any number of threads. The `"xla"` form adds with XLA's
          scatter, whose order on a GPU is not fixed.
        - The cost depends on the number of samples that fall on the map, however large a box is.
        - Each box reads only its own level and its own map. Levels are never concatenated, and no
          map is copied. On one device, that includes a map that the batch elements share under
          `vmap`.
        - The sides of a map, and of `output_size`, may be at most 2^24.

    Examples:
        >>> features = jnp.arange(16.0).reshape(4, 4, 1)
        >>> print(jaxops.roi_align(features, [[0, 0, 4, 2]], (1, 2))[..., 0])
        [[[2.5 4.5]]]
        >>> masks = jnp.stack([jnp.eye(2, dtype=bool), jnp.ones((2, 2), bool)])[..., None]
        >>> print(jaxops.roi_align(masks, [[0, 0, 2, 2]] * 3, 1, image_index=[1, 0, -1]).ravel())
        [1.  0.5 0. ]
    """
    is_stacked = image_index is not None
    maps = _maps(features, is_stacked)
    corners = _boxes(boxes, maps[0], is_stacked)
    if len(maps) > 1 and image_size is not None:
        raise ValueError(
            f"{_CALLER}: image_size is in pixels of one map, so it cannot be used with a pyramid, "
            f"got {len(maps)} levels"
        )
    sides = _arguments.integers(_CALLER, "output_size", output_size)
    ratio = _arguments.integer(_CALLER, "sampling_ratio", sampling_ratio)
    if ratio > primitive.MAX_SAMPLING_RATIO:
        raise ValueError(
            f"{_CALLER}: sampling_ratio must be at most {primitive.MAX_SAMPLING_RATIO}, got {ratio}"
        )
    size = _sides("output_size", sides * 2 if len(sides) == 1 else sides)
    scales, each = _scales(spatial_scale, len(maps), corners.dtype), corners.shape[:-1]
    chosen = _for_each_box("levels", levels, each, len(maps), "levels of features")
    if len(maps) > 1 and chosen is None:
        chosen = levels_for_scales(corners, spatial_scale)
    regions, sources = _regions(
        corners, chosen, scales, _arguments.flag(_CALLER, "aligned", aligned)
    )
    stack = maps[0].shape[-4] if is_stacked else 1
    index = _for_each_box("image_index", image_index, each, stack, "stacked maps")
    if image_size is not None:
        used = _arguments.image_size(_CALLER, image_size, corners.shape[:-2])
        _arguments.require_inside(_CALLER, image_size, maps[0].shape[-3:-1], "the size of the map")
        sources = _sources(sources, index, used)
    elif is_stacked:
        sources = _sources(sources, index, None)
    return primitive.roi_align(
        regions,
        sources,
        *maps,
        size=size,
        sampling_ratio=max(ratio, 0),
        implementation=chosen_implementation(_CALLER, implementation),
    )
