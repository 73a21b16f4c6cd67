"""The arguments and results of the functions that give binary masks."""

from collections.abc import Sequence
from typing import Any, get_args

import jax

from jaxops import _arguments
from jaxops._ops.masks.canvas import Canvas
from jaxops._ops.masks.run_lengths import RunLengths, checked_max_runs, for_each_mask
from jaxops.typing import Indices, Integer, Output, Size


def checked(caller: str, size: Size, output: Output, max_runs: Integer | None) -> Canvas:
    height, width = _arguments.static_size(caller, _arguments.integers(caller, "size", size))
    if _arguments.choice(caller, "output", output, get_args(Output)) != "rle":
        if max_runs is not None:
            raise ValueError(f'{caller}: max_runs goes with output="rle", got {output!r}')
        return Canvas((height, width), output)
    if height * width >= 2**31 - 1:
        raise ValueError(f"{caller}: run lengths must fit int32, got size {(height, width)}")
    room = checked_max_runs(caller, 8 * width + 1 if max_runs is None else max_runs)
    return Canvas((height, width), output, room)


def image_sizes(
    caller: str, given: Indices | None, canvas: Canvas, batch: Sequence[int]
) -> _arguments.Operand:
    sizes = _arguments.image_size(caller, canvas.size if given is None else given, batch)
    if given is not None:
        _arguments.require_inside(caller, given, canvas.size, "the static size of the masks")
    return sizes


def wrapped(canvas: Canvas, results: Sequence[jax.Array], sizes: Any) -> Any:
    if canvas.output != "rle":
        return results[0]
    counts, runs = results
    return RunLengths(counts, runs, for_each_mask(sizes, runs))
