"""A slice at traced starts of an array extended without end, and its transpose.

The operands are the array, a start for each traced axis and, going forward, the fill. Starts and
fill share a shape: that of the leading "example" axes of the result. Along those the array may
have size 1, and is then shared. `sizes` covers the last axes, with None for an untraced one.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxops._core.batching import Batcher
from jaxops._core.custom_call import Kernel, NoKernel, Platform
from jaxops._core.elements import moves_bits, sum_dtype
from jaxops._core.op import Op, Shape, is_linear, type_of
from jaxops._ops.movement import index_map
from jaxops._ops.movement.padded_slice.patch_bins import with_bins

Sizes = tuple[int | None, ...]


def _traced_axes(rank: int, sizes: Sizes) -> list[int]:
    return [axis for axis, size in enumerate(sizes, rank - len(sizes)) if size is not None]


def _resized(shape: Shape, examples: Shape, sizes: Sizes) -> Shape:
    padded = (*examples, *[None] * (len(shape) - len(examples) - len(sizes)), *sizes)
    return tuple(old if new is None else new for old, new in zip(shape, padded, strict=True))


def _source_shape(terms: Any, sizes: Sizes, shared: tuple[bool, ...]) -> Shape:
    examples = tuple(1 if s else size for s, size in zip(shared, terms.shape, strict=False))
    return _resized(terms.shape, examples, sizes)


def _positions(start: jax.Array, shape: Shape, axis: int) -> jax.Array:
    at = index_map.positions(shape, axis).astype(start.dtype)
    return index_map.per_example(start, len(shape)) + at


def _from_source(source: Shape, shape: Shape, starts: Sequence[Any], sizes: Sizes) -> jax.Array:
    inside = jnp.ones((1,) * len(shape), bool)
    for axis, start in zip(_traced_axes(len(shape), sizes), starts, strict=True):
        at = _positions(start, shape, axis)
        inside &= (at >= 0) & (at < source[axis])
    return inside


def _gather(x: jax.Array, *starts: jax.Array, sizes: Sizes, mode: str) -> jax.Array:
    """One gather over the traced axes, in which constant mode reads the nearest element."""
    if starts[0].ndim:
        shared = x.shape[0] != starts[0].shape[0]
        gather = functools.partial(_gather, sizes=sizes, mode=mode)
        in_axes = (None if shared else 0, *[0] * len(starts))
        return jax.vmap(gather, in_axes)(x[0] if shared else x, *starts)
    axes, lengths = _traced_axes(x.ndim, sizes), tuple(n for n in sizes if n is not None)
    indices = tuple(
        index_map.source_index(mode, _positions(start, lengths, place), x.shape[axis])
        for place, (axis, start) in enumerate(zip(axes, starts, strict=True))
    )
    first = range(len(axes))
    gathered = jnp.moveaxis(x, axes, first).at[indices]
    picked = gathered.get(mode="promise_in_bounds", wrap_negative_indices=False)
    return jnp.moveaxis(picked, first, axes)


@moves_bits
def _padded_slice_lax(x: jax.Array, *rest: jax.Array, sizes: Sizes, mode: str) -> jax.Array:
    *starts, fill = rest
    shape = _resized(x.shape, fill.shape, sizes)
    fills = jnp.broadcast_to(index_map.per_example(fill, x.ndim), shape)
    if 0 in x.shape or 0 in shape:
        return fills
    # XLA turns a gather of one index into a dynamic slice, merges that with a neighbouring one, and
    # loses the clamping of the neighbour's start.
    is_one_index = all(size in (1, None) for size in sizes) and fill.size == 1
    apart: Any = jax.lax.optimization_barrier if is_one_index else lambda array: array
    picked = apart(_gather(apart(x), *starts, sizes=sizes, mode=mode))
    if mode != "constant":
        return picked
    return jnp.where(_from_source(x.shape, shape, starts, sizes), picked, fills)


def _transpose_lax(
    terms: jax.Array, *starts: jax.Array, sizes: Sizes, mode: str, shared: tuple[bool, ...]
) -> jax.Array:
    source = _source_shape(terms, sizes, shared)
    if 0 in source or 0 in terms.shape:
        return jnp.zeros(source, terms.dtype)
    wide = terms.astype(sum_dtype(terms.dtype))
    if mode == "constant":
        wide = jnp.where(_from_source(source, terms.shape, starts, sizes), wide, 0)
    lengths = _lengths(terms.shape, sizes)
    scatter = jax.linear_transpose(
        lambda x: _gather(x, *starts, sizes=lengths, mode=mode),
        jax.ShapeDtypeStruct(source, wide.dtype),
    )
    return scatter(wide)[0].astype(terms.dtype)


def _lengths(shape: Shape, sizes: Sizes) -> Sizes:
    """`sizes` for the opposite direction: the extent in `shape` of each traced axis."""
    pairs = zip(shape[-len(sizes) :], sizes, strict=True)
    return tuple(None if size is None else extent for extent, size in pairs)


def _maps(sizes: Sizes) -> list[index_map.AxisMap]:
    return [index_map.AxisMap(traced=size is not None) for size in sizes]


def _padded_slice_call(platform: Platform, x: Any, *rest: Any, sizes: Sizes, mode: str) -> Kernel:
    shape = _resized(x.shape, rest[0].shape, sizes)
    return index_map.remap_call(x, shape, _maps(sizes), mode, has_fill=True)


def _transpose_call(
    platform: Platform, terms: Any, *starts: Any, sizes: Sizes, mode: str, shared: Any
) -> Kernel:
    source = _source_shape(terms, sizes, shared)
    call = index_map.fold_call(terms, source, _maps(sizes), mode)
    if platform == "cpu" or isinstance(call, NoKernel):
        return call
    return with_bins(call, source, terms.shape, _traced_axes(terms.ndim, sizes), shared, mode)


def _batch_rank(x: Any, *others: Any, sizes: Sizes, **params: Any) -> int:
    return x.ndim - len(sizes)


padded_slice = Op(
    "padded_slice",
    result=lambda x, *rest, sizes, mode: (_resized(x.shape, rest[0].shape, sizes), x.dtype),
    batch_rank=_batch_rank,
    lax_form=_padded_slice_lax,
    custom_call=_padded_slice_call,
    only_copies=True,
)
padded_slice.def_linear(0, -1)


@padded_slice.def_transpose
def _padded_slice_transpose(
    cotangent: jax.Array, x: Any, *rest: Any, sizes: Sizes, **params: Any
) -> Any:
    *starts, fill = rest
    source, example_rank = type_of(x).shape, type_of(fill).ndim
    x_cotangent = fill_cotangent = None
    if is_linear(x):
        shared = tuple(source[a] != cotangent.shape[a] for a in range(example_rank))
        x_cotangent = padded_slice_transpose(
            cotangent, *starts, sizes=_lengths(source, sizes), shared=shared, **params
        )
    if is_linear(fill) and params["mode"] == "constant":
        inside = _from_source(source, cotangent.shape, starts, sizes)
        fill_cotangent = index_map.sum_of_fills(cotangent, inside, example_rank)
    return x_cotangent, *[None] * len(starts), fill_cotangent


@padded_slice.def_batching
def _padded_slice_batching(batcher: Batcher, operands: Any, dims: Any, **params: Any) -> Any:
    x = batcher.shared(operands[0], dims[0])
    return padded_slice(x, *batcher.per_example(operands[1:], dims[1:]), **params)


# Here `sizes` are those of the array that was sliced, and `shared` marks its example axes.
padded_slice_transpose = Op(
    "padded_slice_transpose",
    result=lambda terms, *starts, sizes, mode, shared: (
        _source_shape(terms, sizes, shared),
        terms.dtype,
    ),
    batch_rank=_batch_rank,
    lax_form=_transpose_lax,
    custom_call=_transpose_call,
)
padded_slice_transpose.def_linear(0)


@padded_slice_transpose.def_transpose
def _transpose_transpose(
    cotangent: jax.Array, terms: Any, *starts: Any, sizes: Sizes, shared: Any, **params: Any
) -> Any:
    lengths = _lengths(type_of(terms).shape, sizes)
    zero = jnp.zeros(jnp.shape(starts[0]), cotangent.dtype)
    return padded_slice(cotangent, *starts, zero, sizes=lengths, **params), *[None] * len(starts)


@padded_slice_transpose.def_batching
def _transpose_batching(
    batcher: Batcher, operands: Any, dims: Any, *, shared: tuple[bool, ...], **params: Any
) -> Any:
    terms = batcher.repeated(operands[0], dims[0])
    starts = batcher.per_example(operands[1:], dims[1:])
    shared = (False, *shared) if jnp.ndim(starts[0]) else ()
    return padded_slice_transpose(terms, *starts, shared=shared, **params)
