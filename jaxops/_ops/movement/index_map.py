"""The per-axis index maps of pads and slices, as custom-call attributes and as `lax` arithmetic.

`xla_ffi/common/axis_map.h` defines their meaning.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core.custom_call import CustomCall, Kernel, NoKernel
from jaxops._core.elements import FLOATS, is_whole_bytes

MODES = ("constant", "reflect", "symmetric", "replicate", "circular")

# Kernels take this many axes, counted after runs of untouched ones merge.
MAX_AXES = 24

# Half the range of an int32, to leave room for a start and for a period of twice the axis.
LONG_AXIS = 2**30


class AxisMap(NamedTuple):
    start: int = 0
    step: int = 1
    dilation: int = 1
    trim_before: int = 0
    trim_after: int = 0
    traced: bool = False


def too_many_axes(touched: Sequence[bool]) -> NoKernel | None:
    # Up to two more may come from the boundary of the example axes.
    runs = sum(here or axis == 0 or touched[axis - 1] for axis, here in enumerate(touched))
    return NoKernel(f"{runs} separately indexed axes") if runs > MAX_AXES - 2 else None


def _call(
    target: str, source: Any, result: Any, maps: Sequence[AxisMap], mode: str, **extra: Any
) -> Kernel:
    """`maps` covers the last axes. A leading source axis that is shorter is shared."""
    leading = len(source) - len(maps)
    shared = [source[axis] != result[axis] for axis in range(leading)]
    maps = [AxisMap(step=0 if is_shared else 1) for is_shared in shared] + list(maps)
    touched = [m != AxisMap() or s != r for m, s, r in zip(maps, source, result, strict=True)]
    attributes = dict(zip(AxisMap._fields, zip(*maps, strict=True), strict=True))
    return too_many_axes(touched) or CustomCall(
        target, {**attributes, "mode": MODES.index(mode), **extra}, shares_an_image=any(shared)
    )


def remap_call(
    source: Any, shape: Any, maps: Sequence[AxisMap], mode: str = "constant", has_fill: bool = False
) -> Kernel:
    if not is_whole_bytes(source.dtype):
        return NoKernel(f"dtype {source.dtype}")
    return _call("jaxops_remap_v1", source.shape, shape, maps, mode, has_fill=has_fill)


def fold_call(terms: Any, shape: Any, maps: Sequence[AxisMap], mode: str) -> Kernel:
    if terms.dtype not in FLOATS and not jnp.issubdtype(terms.dtype, jnp.complexfloating):
        return NoKernel(f"sums of dtype {terms.dtype}")
    return _call("jaxops_fold_v1", shape, terms.shape, maps, mode)


def period_of(mode: str, size: int) -> int:
    """The length after which an axis, extended in a repeating mode, repeats."""
    if mode == "reflect":
        return jax.core.max_dim(2 * size - 2, 1)
    return 2 * size if mode == "symmetric" else size


def source_index(mode: str, position: Any, size: int, xp: Any = jnp) -> Any:
    """The element at each position of an extended axis. For constant mode, the nearest one."""
    if mode in ("constant", "replicate"):
        return xp.clip(position, 0, size - 1)
    period = period_of(mode, size)
    phase = position % period
    if mode == "circular":
        return phase
    return xp.where(phase < size, phase, period - phase - (mode == "symmetric"))


def positions(shape: Sequence[int], axis: int) -> jax.Array:
    """The index along `axis`, in a shape that broadcasts to `shape`."""
    long = isinstance(shape[axis], int) and shape[axis] >= LONG_AXIS
    if long and jax.dtypes.canonicalize_dtype("int64") != "int64":
        raise ValueError(f"jaxops: a lax form needs jax_enable_x64 for an axis of {shape[axis]}")
    along = [size if a == axis % len(shape) else 1 for a, size in enumerate(shape)]
    return lax.broadcasted_iota("int64" if long else "int32", along, axis % len(shape))


def per_example(value: jax.Array, rank: int) -> jax.Array:
    """A value for each example, with axes added at the end so that it broadcasts."""
    return value.reshape(value.shape + (1,) * (rank - value.ndim))


def sum_of_fills(cotangent: jax.Array, from_source: jax.Array, example_rank: int) -> jax.Array:
    """The fill's cotangent."""
    fills = jnp.where(from_source, jnp.zeros((), cotangent.dtype), cotangent)
    return fills.sum(range(example_rank, fills.ndim), promote_integers=False)
