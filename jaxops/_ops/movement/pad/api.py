"""Padding."""

import functools
from collections.abc import Mapping
from typing import get_args

import jax
from jax.extend.core import InconclusiveDimensionOperation
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments.implementation import chosen_implementation
from jaxops._core.op import MAX_BYTES, require_addressable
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

_MODES = get_args(PadMode)
_ALIASES: dict[PadMode, PadMode] = {"edge": "replicate", "wrap": "circular"}

Pair = tuple[int, int]


def checked_mode(caller: str, mode: PadMode) -> PadMode:
    mode = _arguments.choice(caller, "mode", mode, _MODES)
    return _ALIASES.get(mode, mode)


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
    implementation = chosen_implementation(caller, implementation, x)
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
    """Pads `x`, or removes elements where a pad is negative.

    >>> x = jnp.array([1, 2, 3, 4])
    >>> print(jaxops.pad(x, (2, -1), value=9))
    [9 9 1 2 3]
    >>> print(jaxops.pad(x, {-1: (-2, 3)}, "reflect"))
    [3 4 3 2 1]

    `pad` is a flat sequence in PyTorch's order (last axis first), a `(before, after)` pair for
    every axis as in NumPy, or a dict from axes to pairs. A lone integer, or a single nested pair
    such as `((1, 2),)`, applies to every axis.

    `mode` is "constant", "reflect", "symmetric", "replicate" (or "edge") or "circular" (or "wrap").
    With mixed signs on one axis, "circular" removes first and the others pad first. `value` is the
    scalar that "constant" fills with, and may be traced, batched and differentiated. The other
    modes ignore it.
    """
    x = _arguments.array("pad", "x", x)
    return _pad(
        "pad", x, _pairs("pad", pad, x.ndim), checked_mode("pad", mode), value, implementation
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
    pairs = _last_axis_first(flat * (2 * spatial // len(flat))) + [(0, 0)] * channels_last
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
    """Pads "NCL" or "NLC" data by an integer or `[left, right]`. The batch axis may be missing.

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
    """Pads "NCHW" or "NHWC" data by an integer or `[left, right, top, bottom]`.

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
    """Pads "NCDHW" or "NDHWC" data by an integer or `[left, right, top, bottom, front, back]`.

    >>> jaxops.constant_pad3d(jnp.ones((2, 3, 4, 5, 6)), [1, 1, 0, 0, 2, -1]).shape
    (2, 3, 5, 5, 8)
    """
    return _constant_pad_nd(get_args(DataFormat3D), x, padding, value, data_format, implementation)
