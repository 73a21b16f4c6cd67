"""Slices with static bounds, and assignment to them."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import overload

import jax
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import chosen_implementation
from jaxops._ops.movement.slice import slice_update as update_primitives
from jaxops._ops.movement.slice import strided_slice as primitives
from jaxops._ops.movement.slice.strided_slice import Selection, Stride
from jaxops.typing import Axes, Bounds, Implementation, Slices, Values

_TRACED_HINT = "; padded_slice takes traced starts"


def _stride(caller: str, extent: int, bounds: Sequence[object]) -> Stride:
    """Python's rules for `bounds`, which are a start, a stop and a step."""
    start, stop, step = (
        None if bound is None else _arguments.integer(caller, "slice bounds", bound, _TRACED_HINT)
        for bound in bounds
    )
    if step == 0:
        raise ValueError(f"{caller}: a stride must not be zero, got {(start, stop, step)}")
    if start in (None, 0) and stop is None and step in (None, 1):
        return Stride(0, 1, extent, extent)
    if not isinstance(extent, int):
        raise ValueError(f"{caller}: a sliced axis must have a static size, got {extent}")
    picked = range(extent)[start:stop:step]
    # A step that is never taken may be any size, and so may the start of an empty slice.
    return Stride(
        picked.start if picked else 0, picked.step if len(picked) > 1 else 1, len(picked), extent
    )


def _selection(
    caller: str, shape: tuple[int, ...], bounds: dict[int, Sequence[object]]
) -> Selection:
    selection = tuple(
        _stride(caller, n, bounds.get(axis, [None] * 3)) for axis, n in enumerate(shape)
    )
    while selection and selection[0].is_whole:
        selection = selection[1:]
    return selection


def _bounds_by_axis(
    caller: str, rank: int, axes: Axes, starts: Bounds, ends: Bounds, strides: Bounds
) -> dict[int, Sequence[object]]:
    axes = _arguments.axes(caller, "axes", axes, rank)
    lists = [
        [None] * len(axes) if v is None else _arguments.listed(caller, "slice bounds", v)
        for v in (starts, ends, strides)
    ]
    if any(len(values) != len(axes) for values in lists):
        raise ValueError(
            f"{caller}: axes, starts, ends and strides must have one length, got "
            f"{[len(axes), *map(len, lists)]}"
        )
    return dict(zip(axes, zip(*lists, strict=True), strict=True))


def _take(x: jax.Array, selection: Selection, implementation: Implementation | None) -> jax.Array:
    return (
        primitives.strided_slice(x, selection=selection, implementation=implementation)
        if selection
        else x
    )


@overload
def strided_slice(
    x: ArrayLike,
    axes: Axes,
    starts: Bounds,
    ends: Bounds,
    strides: Bounds = None,
    *,
    implementation: Implementation | None = None,
) -> jax.Array: ...
@overload
def strided_slice(
    x: Sequence[ArrayLike],
    axes: Axes,
    starts: Bounds,
    ends: Bounds,
    strides: Bounds = None,
    *,
    implementation: Implementation | None = None,
) -> list[jax.Array]: ...
def strided_slice(
    x: ArrayLike | Sequence[ArrayLike],
    axes: Axes,
    starts: Bounds,
    ends: Bounds,
    strides: Bounds = None,
    *,
    implementation: Implementation | None = None,
) -> jax.Array | list[jax.Array]:
    """Slices the given axes of an array, with static starts, ends and strides.

    It takes `starts[i]:ends[i]:strides[i]` of each axis `axes[i]`, by Python's rules for slices.
    For starts that are traced, use `padded_slice`.

    Args:
        x: An array of any shape and dtype. It may also be a list or tuple of arrays of any shapes
            (Paddle's tensor array), which is sliced with `axes=[0]`.
        axes: The distinct axes to slice, which are static and may be negative.
        starts: Where the slice starts on each of `axes`: a static integer of any size, or None, as
            in a Python slice. A single None stands for every axis.
        ends: Where the slice stops, in the same form.
        strides: The slice's steps, in the same form. A step may be negative, but not zero.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        The selected elements, with the rank and the dtype of `x`. If `x` is a list or tuple of
        arrays, the result is a list of the selected arrays.

    Examples:
        >>> print(jaxops.strided_slice(jnp.arange(6), [0], [None], [-100], [-2]))
        [5 3 1]
        >>> print(*jaxops.strided_slice([jnp.ones(1), jnp.ones(2), jnp.ones(3)], 0, 0, None, 2))
        [1.] [1. 1. 1.]
    """
    caller = "strided_slice"
    implementation = chosen_implementation(caller, implementation)
    if isinstance(x, (list, tuple)):
        if _arguments.integers(caller, "axes", axes) != [0]:
            raise ValueError(f"{caller}: a list of arrays is sliced with axes=[0], got {axes}")
        arrays = [_arguments.array(caller, "each item of a tensor array", item) for item in x]
        picked = _stride(caller, len(x), _bounds_by_axis(caller, 1, axes, starts, ends, strides)[0])
        return [arrays[picked.start + i * picked.step] for i in range(picked.count)]
    x = _arguments.array(caller, "x", x)
    bounds = _bounds_by_axis(caller, x.ndim, axes, starts, ends, strides)
    return _take(x, _selection(caller, x.shape, bounds), implementation)


def slice(
    x: ArrayLike, slice_tup_list: Slices, *, implementation: Implementation | None = None
) -> jax.Array:
    """Slices the leading axes of an array, as OneFlow's `slice` does.

    Args:
        x: An array of any shape and dtype.
        slice_tup_list: A static `(start, stop, step)` or Python `slice` for each leading axis.
            Later axes stay whole. A `range` is refused.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        The selected elements, with the rank and the dtype of `x`.

    Examples:
        >>> x = jnp.arange(6).reshape(2, 3)
        >>> print(jaxops.slice(x, [(1, None, None), slice(None, None, -1)]))
        [[5 4 3]]
    """
    x = _arguments.array("slice", "x", x)
    bounds: dict[int, Sequence[object]] = {}
    is_range = isinstance(slice_tup_list, range)
    items = (
        [slice_tup_list]
        if is_range
        else _arguments.listed("slice", "slice_tup_list", slice_tup_list)
    )
    for axis, item in enumerate(items):
        if isinstance(item, builtins.slice):
            item = item.start, item.stop, item.step
        # A range looks like bounds, but its items are the positions that it counts.
        is_bounds = _arguments.is_sequence(item) and not isinstance(item, range)
        if not is_bounds or len(item) != 3:
            error = ValueError if is_bounds else TypeError
            raise error(
                "slice: each item of slice_tup_list must be (start, stop, step) or a slice, got "
                f"{_arguments.describe(item)}"
            )
        bounds[axis] = _arguments.listed("slice", "slice bounds", item)
    if len(bounds) > x.ndim:
        raise ValueError(f"slice: there must be at most {x.ndim} slices, got {len(bounds)}")
    return _take(
        x, _selection("slice", x.shape, bounds), chosen_implementation("slice", implementation)
    )


def slice_update(
    x: ArrayLike,
    value: Values,
    axes: Axes,
    starts: Bounds,
    ends: Bounds,
    strides: Bounds = None,
    *,
    implementation: Implementation | None = None,
) -> jax.Array:
    """Replaces a slice of an array, as `x.at[start:end:stride].set(value)` does.

    It is differentiable in both `x` and `value`, and works in place when `x` is donated.

    Args:
        x: An array of any shape and dtype.
        value: An array, a number or a nested list, which is broadcast to the slice's shape and cast
            to the dtype of `x`. It may be traced.
        axes: The distinct axes to slice, which are static and may be negative.
        starts: Where the slice starts on each of `axes`: a static integer of any size, or None, as
            in a Python slice. A single None stands for every axis.
        ends: Where the slice stops, in the same form.
        strides: The slice's steps, in the same form. A step may be negative, but not zero.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        An array with the shape and the dtype of `x`.

    Examples:
        >>> print(jaxops.slice_update(jnp.zeros(5, int), jnp.array([1, 2, 3]), 0, None, None, -2))
        [3 0 2 0 1]
        >>> print(jaxops.slice_update(jnp.arange(10), -1, 0, 1, None, 4))
        [ 0 -1  2  3  4 -1  6  7  8 -1]
    """
    caller = "slice_update"
    x = _arguments.array(caller, "x", x)
    selection = _selection(
        caller, x.shape, _bounds_by_axis(caller, x.ndim, axes, starts, ends, strides)
    )
    shape = primitives.sliced_shape(x.shape, selection)
    given = _arguments.cast(caller, "value", value, x.dtype)
    extra = max(given.ndim - x.ndim, 0)
    aligned = (1,) * (x.ndim - given.ndim) + given.shape[extra:]
    targets = zip(given.shape[:extra] + aligned, (1,) * extra + shape, strict=True)
    if any(size not in (1, wanted) for size, wanted in targets):
        raise ValueError(
            f"{caller}: value must broadcast to the slice's shape {shape}, got {given.shape}"
        )
    implementation = chosen_implementation(caller, implementation)
    if 0 in shape:
        return x  # a call that launches nothing would leave a CUDA graph empty
    if x.ndim == 0:
        return jax.numpy.asarray(given).reshape(())
    return update_primitives.slice_update(
        x, given.reshape(aligned), selection=selection, implementation=implementation
    )
