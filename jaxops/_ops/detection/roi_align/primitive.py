"""Pooling regions of feature maps into bins, and its transpose.

Both take regions `[..., n, 4]` and their sources, and then the maps or the bins. A region is x, y,
width and height, in pixels of its level. The sources are either the levels `[..., n]`, or
`[..., n, 4]`: the level, the map, and the height and the width that the box sees. With the second,
maps may be stacked, as `[..., m, h, w, c]`.

`size` is that of the bins, and `sizes` has each map's axes between the batch and the channels.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax

from jaxops._core import native
from jaxops._core.custom_call import CustomCall, Kernel, NoKernel, Platform, opaque_workspace
from jaxops._core.elements import resampled_dtype
from jaxops._core.op import Op, Shape, is_linear, type_of
from jaxops._ops.detection.roi_align import blocks

MAX_LEVELS, MAX_SAMPLING_RATIO, MAX_SIDE = 32, blocks.MAX_SAMPLING_RATIO, 2**24

Sides = tuple[int, int]


def _pooled_type(regions: Any, sources: Any, *maps: Any, size: Sides, **params: Any) -> Any:
    return (*regions.shape[:-1], *size, maps[0].shape[-1]), resampled_dtype(maps[0].dtype)


def _pool_lax(
    regions: jax.Array, sources: jax.Array, *maps: jax.Array, size: Sides, sampling_ratio: int
) -> jax.Array:
    shape, dtype = _pooled_type(regions, sources, *maps, size=size)
    return blocks.pool(maps, regions, sources, shape, sampling_ratio).astype(dtype)


def _map_types(
    regions: Any, sources: Any, pooled: Any, *, sizes: Sequence[Shape], **params: Any
) -> Any:
    return [((*regions.shape[:-2], *size, pooled.shape[-1]), pooled.dtype) for size in sizes]


def _transpose_lax(
    regions: jax.Array,
    sources: jax.Array,
    pooled: jax.Array,
    *,
    sizes: Sequence[Shape],
    sampling_ratio: int,
) -> list[jax.Array]:
    maps = blocks.pool_transpose(pooled, regions, sources, sizes, sampling_ratio)
    return [sums.astype(pooled.dtype) for sums in maps]


def _call(name: str, regions: Any, sources: Any, level_count: int, ratio: int) -> Kernel:
    if level_count > MAX_LEVELS:
        return NoKernel(f"more than {MAX_LEVELS} levels")
    version = 2 if sources.ndim == regions.ndim else 1
    return CustomCall(f"jaxops_{name}_v{version}", {"sampling_ratio": ratio})


def _transpose_call(
    platform: Platform,
    regions: Any,
    sources: Any,
    pooled: Any,
    *,
    sizes: Sequence[Shape],
    sampling_ratio: int,
) -> Kernel:
    call = _call("roi_align_transpose", regions, sources, len(sizes), sampling_ratio)
    if platform == "cpu" or isinstance(call, NoKernel):
        return call
    *batch, boxes, rows, columns, channels = pooled.shape
    lines = native.cpu.roi_align_lines(
        boxes=boxes,
        levels=[size[-2:] for size in sizes],
        stack=math.prod(sizes[0][:-2]),
        bins=(rows, columns),
        channels=channels,
        real_bytes=regions.dtype.itemsize,
    )
    workspace = opaque_workspace(batch, lines)
    return CustomCall("jaxops_roi_align_transpose_v3", call.attributes, workspace)


def _batch_rank(regions: Any, *others: Any, **params: Any) -> int:
    return regions.ndim - 2


roi_align = Op(
    "roi_align",
    result=_pooled_type,
    batch_rank=_batch_rank,
    lax_form=_pool_lax,
    custom_call=lambda platform, regions, sources, *maps, size, sampling_ratio: _call(
        "roi_align", regions, sources, len(maps), sampling_ratio
    ),
    keeps_weak_type=False,
)

roi_align_transpose = Op(
    "roi_align_transpose",
    result=_map_types,
    batch_rank=_batch_rank,
    lax_form=_transpose_lax,
    custom_call=_transpose_call,
    multiple_results=True,
    keeps_weak_type=False,
)


roi_align.def_linear(slice(2, None))
roi_align.def_items(items=slice(2), shared=slice(2, None))
roi_align_transpose.def_linear(2)


@roi_align.def_transpose
def _pool_transpose(
    cotangent: jax.Array, regions: Any, sources: Any, *maps: Any, size: Sides, **params: Any
) -> Any:
    sizes = tuple(type_of(features).shape[regions.ndim - 2 : -1] for features in maps)
    sums = roi_align_transpose(regions, sources, cotangent, sizes=sizes, **params)
    return None, None, *(s if is_linear(m) else None for s, m in zip(sums, maps, strict=True))


@roi_align_transpose.def_transpose
def _transpose_transpose(
    cotangents: Sequence[jax.Array],
    regions: Any,
    sources: Any,
    pooled: Any,
    *,
    sizes: Any,
    **params: Any,
) -> Any:
    size = type_of(pooled).shape[-3:-1]
    return None, None, roi_align(regions, sources, *cotangents, size=size, **params)
