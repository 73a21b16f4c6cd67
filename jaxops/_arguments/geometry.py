"""Boxes, windows and the sizes of images."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._arguments.arrays import (
    INT32_MAX,
    Operand,
    converted,
    int32s,
    reals,
    whole_numbers,
)
from jaxops._arguments.known import known
from jaxops._arguments.static import integer, listed

# Coordinates are int32, and kernels step up to a tile of 256 pixels past the edge.
MAX_SIDE = INT32_MAX - 256


def _rectangles(caller: str, name: str, given: Operand, or_lone: bool = False) -> Operand:
    if given.shape == (0,):  # an empty list
        return given.reshape(0, 4)
    if given.shape[-1:] != (4,) or (given.ndim == 1 and not or_lone):
        wanted = "[..., n, 4] or [4]" if or_lone else "[..., n, 4]"
        raise ValueError(f"{caller}: {name} must have shape {wanted}, got {given.shape}")
    return given


def boxes(
    caller: str, name: str, value: object, dtype: np.dtype | None = None, *, or_lone: bool = False
) -> Operand:
    """`reals` of shape `[..., n, 4]`, or with `or_lone` also `[4]`."""
    return _rectangles(caller, name, reals(caller, name, value, dtype), or_lone)


def windows(caller: str, value: object, shape: tuple[int, ...]) -> Operand:
    """int32 windows for instances of `shape`, which is `[..., n]`."""
    hint = "; box_windows turns boxes into windows"
    given = _rectangles(caller, "windows", int32s(caller, "windows", value, hint))
    if given.shape[:-1] != shape:
        raise ValueError(
            f"{caller}: there must be one window for each instance, so shape {(*shape, 4)}, "
            f"got {given.shape}"
        )
    return given


def static_size(
    caller: str, size: object, name: str = "size", most: int = MAX_SIDE
) -> tuple[int, int]:
    sides: list[Any] = [
        n if jax.export.is_symbolic_dim(n) else integer(caller, name, n)
        for n in listed(caller, name, size)
    ]
    if len(sides) != 2 or any(isinstance(n, int) and not 0 <= n <= most for n in sides):
        raise ValueError(
            f"{caller}: {name} must be (height, width), each from 0 to {most}, got {tuple(sides)}"
        )
    return sides[0], sides[1]


def image_size(
    caller: str, value: object, batch: Sequence[int] | None = None, *, positive: bool = False
) -> Operand:
    """The argument `image_size`, which may be traced, as int32 `[*batch, 2]`.

    With no `batch`, it has its own. A negative side that is not traced is an error. With
    `positive`, so is one that is not a positive int32.
    """

    def checked(item: object) -> Operand:
        sides = whole_numbers(caller, "image_size", item)
        if (given := known(sides)) is not None and given.size:
            for side in int(given.min()), int(given.max()):
                if positive and not 1 <= side <= INT32_MAX:
                    raise ValueError(
                        f"{caller}: image_size must have sides from 1 to {INT32_MAX}, got {side}"
                    )
                if side < 0:
                    raise ValueError(f"{caller}: image_size must not be negative, got {side}")
        return int32s(caller, "image_size", sides)

    sizes = converted(caller, "image_size", value, checked)
    if sizes.shape[-1:] != (2,) or (batch is not None and sizes.shape[:-1] not in ((), (*batch,))):
        wanted = "[..., 2]" if batch is None else (*batch, 2)
        raise ValueError(f"{caller}: image_size must have shape {wanted}, got {sizes.shape}")
    return sizes if batch is None else jnp.broadcast_to(sizes, (*batch, 2))
