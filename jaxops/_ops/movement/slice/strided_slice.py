"""A strided slice, and its transpose, which spreads the slice out over zeros."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core.custom_call import Kernel, Platform
from jaxops._core.elements import moves_bits
from jaxops._core.op import Op, Shape
from jaxops._ops.movement import index_map
from jaxops._ops.movement.index_map import AxisMap


class Stride(NamedTuple):
    """`count` of an axis's `extent` elements, from `start` in steps of `step`."""

    start: int
    step: int
    count: int  # type: ignore[assignment]
    extent: int

    @property
    def lowest(self) -> int:
        return self.start + min(self.step, 0) * (self.count - 1)

    @property
    def span(self) -> int:
        return jax.core.max_dim(abs(self.step) * (self.count - 1) + 1, 0)

    @property
    def is_whole(self) -> bool:
        return self.step == 1 and self.count == self.extent


# One for each of the last axes.
Selection = tuple[Stride, ...]


def sliced_shape(shape: Shape, selection: Selection) -> Shape:
    return shape[: len(shape) - len(selection)] + tuple(axis.count for axis in selection)


def _unsliced_shape(shape: Shape, selection: Selection) -> Shape:
    return shape[: len(shape) - len(selection)] + tuple(axis.extent for axis in selection)


def slice_batch_rank(x: Any, *others: Any, selection: Selection) -> int:
    return x.ndim - len(selection)


def every_axis(shape: Shape, selection: Selection) -> Selection:
    return (
        tuple(Stride(0, 1, size, size) for size in shape[: len(shape) - len(selection)]) + selection
    )


def ascending(x: jax.Array, selection: Selection) -> jax.Array:
    """Reverses the axes that the selection walks backwards."""
    return lax.rev(x, [a for a, axis in enumerate(every_axis(x.shape, selection)) if axis.step < 0])


@moves_bits
def _slice_lax(x: jax.Array, *, selection: Selection) -> jax.Array:
    bounds = [(a.lowest, a.lowest + a.span, abs(a.step)) for a in every_axis(x.shape, selection)]
    return ascending(lax.slice(x, *zip(*bounds, strict=True)), selection)


@moves_bits
def unslice_lax(x: jax.Array, *, selection: Selection) -> jax.Array:
    config = [
        (a.lowest, a.extent - a.lowest - a.span, abs(a.step) - 1)
        for a in every_axis(x.shape, selection)
    ]
    return lax.pad(ascending(x, selection), jnp.zeros((), x.dtype), config)


def _slice_call(platform: Platform, x: Any, *, selection: Selection) -> Kernel:
    maps = [AxisMap(axis.start, axis.step) for axis in selection]
    return index_map.remap_call(x, sliced_shape(x.shape, selection), maps)


def _unslice_call(platform: Platform, x: Any, *, selection: Selection) -> Kernel:
    # Result index o holds element (o - start) / step, where that is whole.
    maps = [
        AxisMap(-a.start, 1, a.step) if a.step > 0 else AxisMap(a.start, -1, -a.step)
        for a in selection
    ]
    return index_map.remap_call(x, _unsliced_shape(x.shape, selection), maps)


strided_slice = Op(
    "strided_slice",
    result=lambda x, selection: (sliced_shape(x.shape, selection), x.dtype),
    batch_rank=slice_batch_rank,
    lax_form=_slice_lax,
    custom_call=_slice_call,
    only_copies=True,
)
strided_slice.def_linear(0)
strided_slice.def_transpose(
    lambda cotangent, x, **params: [strided_slice_transpose(cotangent, **params)]
)

strided_slice_transpose: Op = Op(
    "strided_slice_transpose",
    result=lambda x, selection: (_unsliced_shape(x.shape, selection), x.dtype),
    batch_rank=slice_batch_rank,
    lax_form=unslice_lax,
    custom_call=_unslice_call,
    only_copies=True,
)
strided_slice_transpose.def_linear(0)
strided_slice_transpose.def_transpose(
    lambda cotangent, x, **params: [strided_slice(cotangent, **params)]
)
