"""Slices at traced starts that may hang over an edge."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import Operand, chosen_implementation
from jaxops._core.op import for_these_operands, require_addressable
from jaxops._ops.movement.index_map import period_of
from jaxops._ops.movement.padded_slice import primitive
from jaxops.typing import Axes, Implementation, Integers, PadMode

_CALLER = "padded_slice"


def _reduced(start: Operand, extent: int, size: int, mode: PadMode) -> Operand:
    """A start with the same window that lies near the axis, so no later sum can overflow."""
    reach = 2 * extent + size
    dtype = np.dtype("int32") if reach < 2**31 else jax.dtypes.canonicalize_dtype("int64")
    if reach > jnp.iinfo(dtype).max:
        raise ValueError(
            f"{_CALLER}: an axis of size {extent} with a slice of {size} needs jax_enable_x64"
        )
    if isinstance(start, np.ndarray):
        start = start.astype(object)
    elif start.dtype.itemsize < dtype.itemsize:
        start = start.astype(dtype)
    if mode in ("constant", "replicate"):
        return _arguments.saturate(start, -size, extent).astype(dtype)
    period = max(period_of(mode, extent), 1)
    if isinstance(start, np.ndarray):
        return np.asarray(start % period, dtype)
    return (start % period).astype(dtype)


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6), inline=True)
def _bind(
    x: jax.Array,
    starts: jax.Array | list[jax.Array],
    fill: jax.Array,
    axes: tuple[int, ...],
    sizes: tuple[int, ...],
    mode: PadMode,
    implementation: Implementation | None,
) -> jax.Array:
    order = sorted(range(len(axes)), key=axes.__getitem__)
    near = [_reduced(starts[i], x.shape[axes[i]], sizes[i], mode) for i in order]
    by_axis = dict(zip(axes, sizes, strict=True))
    trailing = tuple(by_axis.get(axis) for axis in range(min(axes), x.ndim))
    return primitive.padded_slice(
        x, *near, fill, sizes=trailing, mode=mode, implementation=implementation
    )


def padded_slice(
    x: ArrayLike,
    starts: Integers,
    sizes: Integers,
    axes: Axes | None = None,
    *,
    mode: PadMode = "constant",
    value: ArrayLike = 0,
    implementation: Implementation | None = None,
) -> jax.Array:
    """Takes a patch of a fixed size at a traced position, and pads what lies outside the array.

    The result is a slice of `x` as if `x` were padded without end. `lax.dynamic_slice` would
    instead shift the slice back inside the array.

    Args:
        x: An array of any shape and dtype.
        starts: An integer for each sliced axis, which may be traced. A negative start does not
            count from the end: -2 lies two elements before the first.
        sizes: The static length of the slice along each sliced axis.
        axes: The static axes to slice. None means the last `len(sizes)` axes.
        mode: How the array continues beyond its edges. The choices are those of `pad`.
        value: The scalar to fill with, which is cast to the dtype of `x`. It may be traced, batched
            and differentiated. Modes other than `"constant"` ignore it.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        An array of the dtype of `x`, with `sizes` along `axes`.

    Notes:
        - Use `vmap` to take many patches. Each batch element may have its own starts, and an `x`
          that the batch elements share is not copied.
        - The gradient of a shared `x` costs about as much as one pass over `x` and the patches. The
          `"xla"` form of that gradient is a scatter, which adds overlapping patches one by one in
          float32.
        - `jax_enable_x64` is needed if twice the length of a sliced axis, plus the slice's size,
          reaches 2^31. That includes every axis of 2^30 elements or more.

    Examples:
        >>> print(jaxops.padded_slice(jnp.arange(10), 8, 4))
        [8 9 0 0]
        >>> patch = lambda start: jaxops.padded_slice(jnp.arange(10), start, 3, mode="reflect")
        >>> print(jax.vmap(patch)(jnp.array([-2, 8])))
        [[2 1 0]
         [8 9 8]]
    """
    x, mode = _arguments.array(_CALLER, "x", x), _arguments.pad_mode(_CALLER, mode)
    sizes = _arguments.integers(_CALLER, "sizes", sizes)
    if any(size < 0 for size in sizes) or len(sizes) > x.ndim:
        raise ValueError(
            f"{_CALLER}: sizes must be at most {x.ndim} integers from 0 up, got {sizes}"
        )
    axes = _arguments.axes(_CALLER, "axes", range(-len(sizes), 0) if axes is None else axes, x.ndim)
    shape = list(x.shape)
    for axis, size in zip(axes, sizes, strict=False):
        shape[axis], extent = size, x.shape[axis]
        if not isinstance(extent, int):
            raise ValueError(f"{_CALLER}: a sliced axis must have a static size, got {extent}")
        if mode != "constant" and extent == 0 and size > 0:
            raise ValueError(
                f"{_CALLER}: {mode} mode needs an element to repeat, got shape {x.shape}"
            )
    require_addressable(_CALLER, tuple(shape), x.dtype)

    # One traced vector stays whole, so that an eager call takes it apart inside one computation.
    starts = _arguments.unwrapped(starts)
    is_vector = isinstance(starts, jax.Array) and starts.ndim == 1
    given = [
        _arguments.whole_numbers(_CALLER, "starts", item)
        for item in ([starts] if is_vector else _arguments.listed(_CALLER, "starts", starts))
    ]
    if not is_vector and any(item.ndim for item in given):
        raise ValueError(
            f"{_CALLER}: starts must be one integer for each axis, got "
            f"{_arguments.describe(starts)}; use vmap for a batch of them"
        )
    count = len(given[0] if is_vector else given)
    if not count == len(sizes) == len(axes):
        raise ValueError(
            f"{_CALLER}: starts, sizes and axes must have one length, got {count}, {len(sizes)} "
            f"and {len(axes)}"
        )
    fill = _arguments.fill(_CALLER, value if mode == "constant" else 0, x.dtype)
    implementation = for_these_operands(chosen_implementation(_CALLER, implementation), x)
    if not axes:
        return x
    # Host integers are reduced exactly here, before JAX would narrow them to 32 bits.
    operands = (
        given[0]
        if is_vector
        else [
            _reduced(start, x.shape[axis], size, mode) if isinstance(start, np.ndarray) else start
            for start, axis, size in zip(given, axes, sizes, strict=True)
        ]
    )
    return _bind(x, operands, fill, tuple(axes), tuple(sizes), mode, implementation)
