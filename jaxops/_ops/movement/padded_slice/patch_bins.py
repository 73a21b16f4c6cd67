"""Sorts the patches of a shared image into bins, for the CUDA kernel of their transpose.

Each thread then visits only the patches nearby. `Bins` in `xla_ffi/plans/fold.h` has the rule.
CPU kernels make their own lists.
"""

import dataclasses
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jaxops._core.custom_call import CustomCall
from jaxops._core.op import Shape
from jaxops._ops.movement import index_map

# So few patches are quicker to visit than to sort.
_FEW_PATCHES = 16

_MAX_BINNED_AXES = 3

# Keeps the table of bins far smaller than the image.
_MIN_WIDTH = 8


def with_bins(
    call: CustomCall,
    source: Shape,
    terms: Shape,
    axes: Sequence[int],
    shared: Sequence[bool],
    mode: str,
) -> CustomCall:
    """The fold `call`, or a binned one in its place if that pays. `axes` are the traced ones."""
    examples, sources = terms[: len(shared)], source[: len(shared)]
    if not all(isinstance(n, int) and n > 0 for n in (*examples, *(terms[a] for a in axes))):
        return call
    widths = {axis: max(terms[axis], _MIN_WIDTH) for axis in axes}
    counts = {axis: source[axis] // width for axis, width in widths.items()}
    most = sorted(axes, key=lambda axis: -counts[axis])[:_MAX_BINNED_AXES]
    binned = [axis for axis in axes if axis in most and counts[axis] > 2]
    bins = math.prod(sources) * math.prod(counts[axis] for axis in binned)
    is_few = math.prod(examples) <= _FEW_PATCHES * math.prod(sources)
    if is_few or not binned or max(bins, math.prod(examples)) >= 2**31 - 1:
        return call

    def operands(patches: jax.Array, *starts: jax.Array) -> list[jax.Array]:
        keys = jnp.arange(math.prod(sources), dtype="int32").reshape(sources)
        for axis in binned:
            middle = starts[axes.index(axis)] + terms[axis] // 2
            centre = index_map.source_index(mode, middle, source[axis])
            bin_along = jnp.minimum(centre // widths[axis], counts[axis] - 1)
            keys = keys * counts[axis] + bin_along.astype("int32")
        keys = keys.ravel()
        order = jnp.argsort(keys, stable=True).astype("int32")
        offsets = jnp.zeros(bins + 1, "int32").at[keys + 1].add(1).cumsum(dtype="int32")
        return [patches, *starts, order, offsets]

    bin_widths = [widths[a] if a in binned else 0 for a in axes]
    attributes = {**call.attributes, "bin_width": bin_widths}
    return dataclasses.replace(
        call, target="jaxops_binned_fold_v1", attributes=attributes, operands=operands
    )
