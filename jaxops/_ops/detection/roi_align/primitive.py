"""Pooling regions of feature maps into bins, and its transpose.

Both take regions `[..., n, 4]` and levels `[..., n]`, and then the maps or the bins. A region is x,
y, width and height, in pixels of its level. `size` or `sizes` has the sides of each result.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding, PartitionSpec

from jaxops._core.elements import FLOATS
from jaxops._core.lowering import CustomCall
from jaxops._core.op import (
    Batcher,
    Op,
    instantiate,
    is_linear,
    is_zero,
    type_of,
    zero_tangent,
)
from jaxops._ops.detection.roi_align import blocks as roi_blocks

MAX_LEVELS, MAX_SAMPLING_RATIO, MAX_SIDE = 32, 256, 2**24

Sides = tuple[int, int]


def pooled_dtype(dtype: Any) -> Any:
    return dtype if dtype in FLOATS else jnp.dtype("float32")


def _pooled_type(regions: Any, levels: Any, *maps: Any, size: Sides, **params: Any) -> Any:
    return (*levels.shape, *size, maps[0].shape[-1]), pooled_dtype(maps[0].dtype)


def _pool_lax(
    regions: jax.Array, levels: jax.Array, *maps: jax.Array, size: Sides, sampling_ratio: int
) -> jax.Array:
    shape, dtype = _pooled_type(regions, levels, *maps, size=size)
    return roi_blocks.pool(maps, regions, levels, shape, sampling_ratio).astype(dtype)


def _map_types(
    regions: Any, levels: Any, pooled: Any, *, sizes: Sequence[Sides], **params: Any
) -> Any:
    return [((*levels.shape[:-1], *size, pooled.shape[-1]), pooled.dtype) for size in sizes]


def _spread_lax(
    regions: jax.Array,
    levels: jax.Array,
    pooled: jax.Array,
    *,
    sizes: Sequence[Sides],
    sampling_ratio: int,
) -> list[jax.Array]:
    maps = roi_blocks.spread(pooled, regions, levels, sizes, sampling_ratio)
    return [sums.astype(pooled.dtype) for sums in maps]


def _call(target: str, level_count: int, sampling_ratio: int) -> CustomCall | str:
    if level_count > MAX_LEVELS:
        return f"more than {MAX_LEVELS} levels"
    return CustomCall(target, {"sampling_ratio": sampling_ratio})


def _batch_rank(regions: Any, *others: Any, **params: Any) -> int:
    return regions.ndim - 2


roi_align = Op(
    "roi_align",
    result=_pooled_type,
    batch_rank=_batch_rank,
    lax_form=_pool_lax,
    custom_call=lambda regions, levels, *maps, size, sampling_ratio: _call(
        "jaxops_roi_align_v1", len(maps), sampling_ratio
    ),
    keeps_weak_type=False,
)

roi_align_transpose = Op(
    "roi_align_transpose",
    result=_map_types,
    batch_rank=_batch_rank,
    lax_form=_spread_lax,
    custom_call=lambda *avals, sizes, sampling_ratio: _call(
        "jaxops_roi_align_transpose_v1", len(sizes), sampling_ratio
    ),
    multiple_results=True,
    keeps_weak_type=False,
)


def _def_linear_after_the_boxes(op: Op) -> None:
    def jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
        result = op(*primals, **params)
        if all(map(is_zero, tangents[2:])):
            return result, jax.tree.map(zero_tangent, result)
        return result, op(*primals[:2], *map(instantiate, tangents[2:]), **params)

    op.def_jvp(jvp)


_def_linear_after_the_boxes(roi_align)
_def_linear_after_the_boxes(roi_align_transpose)


@roi_align.def_transpose
def _pool_transpose(
    cotangent: jax.Array, regions: Any, levels: Any, *maps: Any, size: Sides, **params: Any
) -> Any:
    sizes = tuple(type_of(features).shape[-3:-1] for features in maps)
    sums = roi_align_transpose(regions, levels, cotangent, sizes=sizes, **params)
    return None, None, *(s if is_linear(m) else None for s, m in zip(sums, maps, strict=True))


@roi_align_transpose.def_transpose
def _spread_transpose(
    cotangents: Sequence[jax.Array],
    regions: Any,
    levels: Any,
    pooled: Any,
    *,
    sizes: Any,
    **params: Any,
) -> Any:
    size = type_of(pooled).shape[-3:-1]
    return None, None, roi_align(regions, levels, *cotangents, size=size, **params)


def _possible_shards(x: jax.Array) -> int:
    """Into how many pieces the first axis may be split across devices."""
    sharding = jax.typeof(x).sharding
    mesh, names = sharding.mesh, sharding.spec[0] or ()
    names = (*mesh.auto_axes, *(names if isinstance(names, tuple) else [names]))
    return math.prod(mesh.shape[name] for name in names)


@roi_align.def_batching
def _pool_batching(batcher: Batcher, operands: Any, dims: Any, **params: Any) -> Any:
    """Mapped boxes on shared maps are simply more boxes.

    A device can only be given whole batch elements, so on a mesh there is one for each shard.
    """
    regions, levels = map(batcher.repeated, operands[:2], dims[:2])
    if any(dim is not None for dim in dims[2:]):
        return roi_align(regions, levels, *map(batcher.repeated, operands[2:], dims[2:]), **params)
    mapped, *batch, n = levels.shape
    shards = max(map(_possible_shards, (regions, levels)))
    groups = math.gcd(mapped, shards) if isinstance(mapped, int) else 1
    # Even an axis of one group would make XLA copy the maps into a loop, for its layout.
    own = [groups] if groups > 1 else []
    each, axis = mapped // groups, len(own) + len(batch)

    def placed(x: jax.Array, spec: Sequence[Any]) -> NamedSharding | None:
        mesh = jax.typeof(x).sharding.mesh
        return NamedSharding(mesh, PartitionSpec(*spec)) if mesh.explicit_axes else None

    def reshaped(x: jax.Array, shape: Sequence[int], spec: Sequence[Any]) -> jax.Array:
        return jax.lax.reshape(x, shape, out_sharding=placed(x, spec))

    def folded(x: jax.Array) -> jax.Array:
        first, *rest = jax.typeof(x).sharding.spec
        across = [first] if own else []
        x = reshaped(x, (*own, each, *x.shape[1:]), (*across, None, *rest))
        x = jnp.moveaxis(x, len(own), axis)
        shape = (*own, *batch, each * n, *x.shape[axis + 2 :])
        return reshaped(x, shape, (*across, *rest[: len(batch)]))

    def for_each_group(x: jax.Array) -> jax.Array:
        spec = jax.typeof(regions).sharding.spec[0], *jax.typeof(x).sharding.spec
        return jax.lax.broadcast(x, own, out_sharding=placed(regions, spec)) if own else x

    pooled = roi_align(
        folded(regions), folded(levels), *map(for_each_group, operands[2:]), **params
    )
    spec, bins = jax.typeof(pooled).sharding.spec[:axis], pooled.shape[-3:]
    pooled = jnp.moveaxis(reshaped(pooled, (*own, *batch, each, n, *bins), spec), axis, len(own))
    return reshaped(pooled, (mapped, *batch, n, *bins), spec if own else (None, *spec))
