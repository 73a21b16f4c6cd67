"""The arguments and results of the functions that give binary masks."""

import numbers
from collections.abc import Sequence
from typing import Any, get_args

import jax
import jax.numpy as jnp
import numpy as np

from jaxops import _arguments
from jaxops._ops.masks.canvas import Canvas
from jaxops._ops.masks.run_lengths import RunLengths
from jaxops.typing import Indices, Integer, Output, Size


def checked(caller: str, size: Size, output: Output, max_runs: Integer | None) -> Canvas:
    height, width = _arguments.image_size(caller, _arguments.integers(caller, "size", size))
    if _arguments.choice(caller, "output", output, get_args(Output)) != "rle":
        if max_runs is not None:
            raise ValueError(f'{caller}: max_runs goes with output="rle", got {output!r}')
        return Canvas((height, width), output)
    if height * width >= 2**31 - 1:
        raise ValueError(f"{caller}: run lengths must fit int32, got size {(height, width)}")
    room = 8 * width + 1 if max_runs is None else _arguments.integer(caller, "max_runs", max_runs)
    if not 0 < room < 2**31 - 1:
        raise ValueError(f"{caller}: max_runs must be positive and fit int32, got {room}")
    return Canvas((height, width), output, room)


def image_sizes(
    caller: str, given: Indices | None, canvas: Canvas, batch: Sequence[int]
) -> jax.Array:
    def as_int32(item: object) -> _arguments.Operand:
        sides = _arguments.whole_numbers(caller, "image_size", item)
        if isinstance(sides, np.ndarray) and (sides < 0).any():
            raise ValueError(f"{caller}: image_size must not be negative, got {sides.min()}")
        return _arguments.saturate(sides, -(2**31), 2**31 - 1).astype("int32")

    sizes = _arguments.converted(
        caller, "image_size", canvas.size if given is None else given, as_int32
    )
    if sizes.shape not in ((2,), (*batch, 2)):
        raise ValueError(f"{caller}: image_size must have shape {(*batch, 2)}, got {sizes.shape}")
    return jnp.broadcast_to(sizes, (*batch, 2))


def static_number(caller: str, name: str, value: Any) -> float:
    is_scalar = isinstance(value, numbers.Real) or getattr(value, "shape", None) == ()
    if _arguments.is_traced(value) or not is_scalar:
        raise TypeError(
            f"{caller}: {name} must be a static number, got {_arguments.describe(value)}"
        )
    return float(value)


def wrapped(canvas: Canvas, results: Sequence[jax.Array], sizes: Any) -> Any:
    return RunLengths(results[0], results[1], sizes) if canvas.output == "rle" else results[0]
