"""Constant padding, whose transpose is the same pad with the opposite signs.

`pads` has a `(before, after)` pair for each of the last axes. The fill is a scalar, or has the
shape of some leading axes.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core.batching import Batcher
from jaxops._core.custom_call import Kernel, Platform
from jaxops._core.elements import is_whole_bytes, moves_bits
from jaxops._core.op import Op, Shape, is_linear, type_of
from jaxops._ops.movement import index_map

Pads = tuple[tuple[int, int], ...]


def padded_shape(shape: Shape, pads: Pads) -> Shape:
    leading = len(shape) - len(pads)
    return shape[:leading] + tuple(n + sum(p) for n, p in zip(shape[leading:], pads, strict=True))


def negated(pads: Pads) -> Pads:
    return tuple((-before, -after) for before, after in pads)


def pad_batch_rank(x: Any, *others: Any, pads: Pads, **params: Any) -> int:
    return x.ndim - len(pads)


def _from_source(shape: Shape, pads: Pads) -> jax.Array:
    inside = jnp.ones((1,) * len(shape), bool)
    for axis, pair in enumerate(pads, len(shape) - len(pads)):
        line = lax.pad(jnp.ones(shape[axis] - sum(pair), bool), False, [(*pair, 0)])
        inside &= jnp.expand_dims(line, [a for a in range(len(shape)) if a != axis])
    return inside


@moves_bits
def _constant_pad_lax(x: jax.Array, fill: jax.Array, *, pads: Pads) -> jax.Array:
    shape = padded_shape(x.shape, pads)
    fills = jnp.broadcast_to(index_map.per_example(fill, x.ndim), shape)
    ends = zip(x.shape[-len(pads) :], pads, strict=True)
    if any(isinstance(n, int) and n + min(a, 0) + min(b, 0) <= 0 for n, (a, b) in ends):
        return fills
    config = [(0, 0, 0)] * (x.ndim - len(pads)) + [(*pair, 0) for pair in pads]
    if not is_whole_bytes(x.dtype):  # XLA's GPU compiler aborts on a negative pad of these
        kept = [(max(-a, 0), n + min(b, 0)) for n, (a, b, _) in zip(x.shape, config, strict=True)]
        x = lax.slice(x, *zip(*kept, strict=True))
        config = [(max(a, 0), max(b, 0), 0) for a, b, _ in config]
    if fill.ndim == 0:
        return lax.pad(x, fill, config)
    return jnp.where(_from_source(shape, pads), lax.pad(x, jnp.zeros((), x.dtype), config), fills)


def _constant_pad_call(platform: Platform, x: Any, fill: Any, *, pads: Pads) -> Kernel:
    maps = [index_map.AxisMap(start=-before) for before, _ in pads]
    return index_map.remap_call(x, padded_shape(x.shape, pads), maps, has_fill=True)


constant_pad = Op(
    "constant_pad",
    result=lambda x, fill, pads: (padded_shape(x.shape, pads), x.dtype),
    batch_rank=pad_batch_rank,
    lax_form=_constant_pad_lax,
    custom_call=_constant_pad_call,
    only_copies=True,
)
constant_pad.def_linear(0, 1)


@constant_pad.def_transpose
def _constant_pad_transpose(
    cotangent: jax.Array, x: Any, fill: Any, *, pads: Pads, **params: Any
) -> Any:
    x_cotangent = fill_cotangent = None
    if is_linear(x):
        zero = jnp.zeros((), cotangent.dtype)
        x_cotangent = constant_pad(cotangent, zero, pads=negated(pads), **params)
    if is_linear(fill):
        inside = _from_source(cotangent.shape, pads)
        fill_cotangent = index_map.sum_of_fills(cotangent, inside, type_of(fill).ndim)
    return x_cotangent, fill_cotangent


@constant_pad.def_batching
def _constant_pad_batching(batcher: Batcher, operands: Any, dims: Any, **params: Any) -> Any:
    x = batcher.repeated(operands[0], dims[0])
    return constant_pad(x, *batcher.per_example(operands[1:], dims[1:]), **params)
