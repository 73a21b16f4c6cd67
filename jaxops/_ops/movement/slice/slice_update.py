"""Slice assignment. The value has the array's rank, and broadcasts along its axes of size 1."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core.batching import Batcher
from jaxops._core.custom_call import CustomCall, Kernel, NoKernel, Platform
from jaxops._core.elements import is_whole_bytes, moves_bits
from jaxops._core.op import Op, is_linear, type_of
from jaxops._ops.movement.index_map import too_many_axes
from jaxops._ops.movement.slice.strided_slice import (
    Selection,
    ascending,
    every_axis,
    slice_batch_rank,
    sliced_shape,
    strided_slice,
    unslice_lax,
)


@moves_bits
def _slice_update_lax(x: jax.Array, value: jax.Array, *, selection: Selection) -> jax.Array:
    value = jnp.broadcast_to(value, sliced_shape(x.shape, selection))
    # A dynamic index is an int32.
    if all(abs(axis.step) == 1 and (axis.is_whole or axis.extent < 2**31) for axis in selection):
        corner = [axis.lowest for axis in every_axis(x.shape, selection)]
        return lax.dynamic_update_slice(x, ascending(value, selection), corner)
    selected = unslice_lax(jnp.ones([axis.count for axis in selection], bool), selection=selection)
    return jnp.where(selected, unslice_lax(value, selection=selection), x)


def _slice_update_call(platform: Platform, x: Any, value: Any, *, selection: Selection) -> Kernel:
    if not is_whole_bytes(x.dtype):
        return NoKernel(f"dtype {x.dtype}")
    axes = every_axis(x.shape, selection)
    touched = [not a.is_whole or n != a.count for a, n in zip(axes, value.shape, strict=True)]
    attributes = {
        "start": [axis.start for axis in axes],
        "step": [axis.step for axis in axes],
        "size": [-1 if axis.is_whole else axis.count for axis in axes],
    }
    return too_many_axes(touched) or CustomCall("jaxops_update_v1", attributes, aliases={0: 0})


slice_update = Op(
    "slice_update",
    result=lambda x, value, selection: (x.shape, x.dtype),
    batch_rank=slice_batch_rank,
    lax_form=_slice_update_lax,
    custom_call=_slice_update_call,
    only_copies=True,
)
slice_update.def_linear(0, 1)


@slice_update.def_transpose
def _slice_update_transpose(cotangent: jax.Array, x: Any, value: Any, **params: Any) -> Any:
    x_cotangent = value_cotangent = None
    if is_linear(x):
        zero = jnp.zeros((1,) * cotangent.ndim, cotangent.dtype)
        x_cotangent = slice_update(cotangent, zero, **params)
    if is_linear(value):
        part = strided_slice(cotangent, **params)
        repeated = [a for a, size in enumerate(type_of(value).shape) if size != part.shape[a]]
        value_cotangent = part.sum(repeated, keepdims=True, promote_integers=False)
    return x_cotangent, value_cotangent


@slice_update.def_batching
def _slice_update_batching(batcher: Batcher, operands: Any, dims: Any, **params: Any) -> Any:
    x, value = batcher.repeated(operands[0], dims[0]), batcher.shared(operands[1], dims[1])
    return slice_update(x, value, **params)
