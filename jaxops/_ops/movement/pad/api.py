"""Padding."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import get_args

import jax
from jax.extend.core import InconclusiveDimensionOperation
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import chosen_implementation
from jaxops._core.op import MAX_BYTES, for_these_operands, require_addressable
from jaxops._ops.movement.index_map import period_of
from jaxops._ops.movement.pad.constant_pad import constant_pad, padded_shape
from jaxops._ops.movement.pad.mode_pad import mode_pad
from jaxops.typing import (
    DataFormat1D,
    DataFormat2D,
    DataFormat3D,
    Implementation,
    Integers,
    PadMode,
    Pads,
)

Pair = tuple[int, int]


def _pair(caller: str, value: object) -> Pair:
    pair = _arguments.integers(caller, "pad", value)
    if len(pair) != 2:
        raise ValueError(f"{caller}: each axis needs a pair (before, after), got {pair}")
    return pair[0], pair[1]


def _last_axis_first(flat: list[int]) -> list[Pair]:
    return list(zip(flat[-2::-2], flat[::-2], strict=True))


def _pairs(caller: str, pad: Pads, rank: int) -> list[Pair]:
    """A pair for every axis, from any of the ways to write them."""
    if isinstance(pad, Mapping):
        by_axis = dict(
            zip(_arguments.axes(caller, "axes", list(pad), rank), pad.values(), strict=True)
        )
        return [_pair(caller, by_axis.get(axis, (0, 0))) for axis in range(rank)]
    if not _arguments.is_sequence(pad):
        width = _arguments.integer(caller, "pad", pad)
        return [(width, width)] * rank
    items = _arguments.listed(caller, "pad", pad)
    if any(map(_arguments.is_sequence, items)):
        if len(items) == 1:
            return [_pair(caller, items[0])] * rank
        if len(items) != rank:
            raise ValueError(
                f"{caller}: a nested pad must have one pair for each of {rank} axes, or one for "
                f"all, got {len(items)}; a dict {{axis: (before, after)}} may name fewer"
            )
        return [_pair(caller, item) for item in items]
    flat = _arguments.integers(caller, "pad", items)
    if len(flat) % 2 or len(flat) > 2 * rank:
        raise ValueError(
            f"{caller}: a flat pad must have two integers for each of at most {rank} axes, "
            f"last axis first, got {flat}"
        )
    return [(0, 0)] * (rank - len(flat) // 2) + _last_axis_first(flat)


def _checked_pair(caller: str, axis: int, size: int, pair: Pair, mode: PadMode) -> Pair:
    """The pair, or one with the same result whose numbers are no larger than the arrays."""
    before, after = pair
    length = size + before + after
    kept = size + min(before, 0) + min(after, 0) if mode == "circular" else size
    given = f"got {pair} on axis {axis} of size {size}"
    try:
        if length < 0:
            raise ValueError(f"{caller}: pads must not remove more than the axis holds, {given}")
        if mode != "constant" and (kept < 0 or (kept <= 0 and length > 0)):
            raise ValueError(f"{caller}: {mode} mode needs an element to repeat, {given}")
    except InconclusiveDimensionOperation:
        raise ValueError(
            f"{caller}: pads must fit every value of a symbolic size, {given}"
        ) from None
    if not isinstance(size, int) or mode == "circular" or length > MAX_BYTES:
        return pair
    if mode in ("constant", "replicate") or size == 0:
        before = min(max(before, -size), length)
    elif not -size <= before <= length:
        before = -(-before % period_of(mode, size))
    return before, length - size - before


def _pad(
    caller: str,
    x: jax.Array,
    pairs: list[Pair],
    mode: PadMode,
    value: ArrayLike,
    implementation: Implementation | None,
) -> jax.Array:
    implementation = for_these_operands(chosen_implementation(caller, implementation), x)
    fill = _arguments.fill(caller, value, x.dtype) if mode == "constant" else None
    return _check_and_bind(x, fill, caller, tuple(pairs), mode, implementation)


# Jitted so that a repeated eager call skips the checks.
@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5), inline=True)
def _check_and_bind(
    x: jax.Array,
    fill: jax.Array | None,
    caller: str,
    pairs: tuple[Pair, ...],
    mode: PadMode,
    implementation: Implementation | None,
) -> jax.Array:
    pads = tuple(_checked_pair(caller, a, x.shape[a], pair, mode) for a, pair in enumerate(pairs))
    while pads and pads[0] == (0, 0):
        pads = pads[1:]
    if not pads:
        return x
    require_addressable(caller, padded_shape(x.shape, pads), x.dtype)
    if mode == "constant":
        return constant_pad(x, fill, pads=pads, implementation=implementation)
    return mode_pad(x, pads=pads, mode=mode, implementation=implementation)


def pad(
    x: ArrayLike,
    pad: Pads,
    mode: PadMode = "constant",
    value: ArrayLike = 0,
    *,
    implementation: Implementation | None = None,
) -> jax.Array:
    """Pads an array with a constant, or by reflecting, replicating or wrapping its elements.

    A negative pad removes elements, as in PyTorch.

    Args:
        x: An array of any shape and dtype.
        pad: The static number of elements to add on each side. A flat sequence is in PyTorch's
            order, with the last axis first. A `(before, after)` pair for every axis is in NumPy's
            order. A dict `{axis: (before, after)}` pads the axes that it names. A single integer,
            or a single nested pair such as `((1, 2),)`, applies to every axis.
        mode: `"constant"`, `"reflect"`, `"symmetric"`, `"replicate"` (also called `"edge"`) or
            `"circular"` (also called `"wrap"`). The first example shows each one.
        value: The scalar to fill with, which is cast to the dtype of `x`. It may be traced, batched
            and differentiated. Modes other than `"constant"` ignore it.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        An array of the dtype of `x`, in which each axis is longer by `before + after`.

    Notes:
        - If a pad is longer than its axis, the pattern repeats, as in NumPy. Only `"constant"` can
          extend an empty axis.
        - If one axis has both a positive and a negative pad, `"circular"` removes elements first
          and then pads. The other modes pad first.
        - For modes other than `"constant"`, the gradient adds up the copies of each element in one
          pass and in a fixed order. 16-bit floats are summed in float32. The kernels sum in float64
          where an element may have more than 512 copies.

    Examples:
        >>> x = jnp.array([1, 2, 3, 4])
        >>> for mode in ("constant", "reflect", "symmetric", "replicate", "circular"):
        ...     print(jaxops.pad(x, (2, 2), mode), jaxops.pad(x, (-1, 2), mode), mode)
        [0 0 1 2 3 4 0 0] [2 3 4 0 0] constant
        [3 2 1 2 3 4 3 2] [2 3 4 3 2] reflect
        [2 1 1 2 3 4 4 3] [2 3 4 4 3] symmetric
        [1 1 1 2 3 4 4 4] [2 3 4 4 4] replicate
        [3 4 1 2 3 4 1 2] [2 3 4 2 3] circular
        >>> print(jaxops.pad(x, {-1: (2, -1)}, value=9))
        [9 9 1 2 3]
    """
    x = _arguments.array("pad", "x", x)
    return _pad(
        "pad",
        x,
        _pairs("pad", pad, x.ndim),
        _arguments.pad_mode("pad", mode),
        value,
        implementation,
    )


def _constant_pad_nd(
    formats: tuple[str, ...],
    x: ArrayLike,
    padding: Integers,
    value: ArrayLike,
    data_format: str,
    implementation: Implementation | None,
) -> jax.Array:
    spatial = len(formats[0]) - 2
    caller = f"constant_pad{spatial}d"
    channels_last = _arguments.choice(caller, "data_format", data_format, formats) == formats[1]
    x = _arguments.array(caller, "x", x)
    if x.ndim not in (spatial + 1, spatial + 2):
        raise ValueError(
            f"{caller}: x must have the axes {data_format} or {data_format[1:]}, "
            f"got shape {x.shape}"
        )
    flat = _arguments.integers(caller, "padding", padding)
    if len(flat) not in (1, 2 * spatial):
        raise ValueError(f"{caller}: padding must be 1 or {2 * spatial} integers, got {flat}")
    pairs = _last_axis_first(flat * (2 * spatial // len(flat)))
    if channels_last:
        pairs.append((0, 0))
    return _pad(
        caller, x, [(0, 0)] * (x.ndim - len(pairs)) + pairs, "constant", value, implementation
    )


def constant_pad1d(
    x: ArrayLike,
    padding: Integers,
    value: ArrayLike = 0,
    *,
    data_format: DataFormat1D = "NCL",
    implementation: Implementation | None = None,
) -> jax.Array:
    """Pads sequences with a constant, as PyTorch's `ConstantPad1d` does.

    Args:
        x: An array of any dtype, with the axes that `data_format` names. The batch axis may be
            missing.
        padding: One static integer for both sides, or `[left, right]`. The order is the same in
            both formats. A negative number removes elements.
        value: The scalar to fill with, which is cast to the dtype of `x`. It may be traced, batched
            and differentiated.
        data_format: `"NCL"` for channels first, or `"NLC"` for channels last.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        The padded array, with the dtype and the format of `x`.

    Examples:
        >>> print(jaxops.constant_pad1d(jnp.array([[1, 2]]), [1, 2], value=7))
        [[7 1 2 7 7]]
    """
    return _constant_pad_nd(get_args(DataFormat1D), x, padding, value, data_format, implementation)


def constant_pad2d(
    x: ArrayLike,
    padding: Integers,
    value: ArrayLike = 0,
    *,
    data_format: DataFormat2D = "NCHW",
    implementation: Implementation | None = None,
) -> jax.Array:
    """Pads images with a constant, as PyTorch's `ConstantPad2d` does.

    Args:
        x: An array of any dtype, with the axes that `data_format` names. The batch axis may be
            missing.
        padding: One static integer for every side, or `[left, right, top, bottom]`. The order is
            the same in both formats. A negative number removes elements.
        value: The scalar to fill with, which is cast to the dtype of `x`. It may be traced, batched
            and differentiated.
        data_format: `"NCHW"` for channels first, or `"NHWC"` for channels last.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        The padded array, with the dtype and the format of `x`.

    Examples:
        >>> jaxops.constant_pad2d(jnp.ones((4, 5, 3)), [1, 1, 0, 2], data_format="NHWC").shape
        (6, 7, 3)
    """
    return _constant_pad_nd(get_args(DataFormat2D), x, padding, value, data_format, implementation)


def constant_pad3d(
    x: ArrayLike,
    padding: Integers,
    value: ArrayLike = 0,
    *,
    data_format: DataFormat3D = "NCDHW",
    implementation: Implementation | None = None,
) -> jax.Array:
    """Pads volumes with a constant, as PyTorch's `ConstantPad3d` does.

    Args:
        x: An array of any dtype, with the axes that `data_format` names. The batch axis may be
            missing.
        padding: One static integer for every side, or `[left, right, top, bottom, front, back]`.
            The order is the same in both formats. A negative number removes elements.
        value: The scalar to fill with, which is cast to the dtype of `x`. It may be traced, batched
            and differentiated.
        data_format: `"NCDHW"` for channels first, or `"NDHWC"` for channels last.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        The padded array, with the dtype and the format of `x`.

    Examples:
        >>> jaxops.constant_pad3d(jnp.ones((2, 3, 4, 5, 6)), [1, 1, 0, 0, 2, -1]).shape
        (2, 3, 5, 5, 8)
    """
    return _constant_pad_nd(get_args(DataFormat3D), x, padding, value, data_format, implementation)
