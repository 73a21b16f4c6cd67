"""Masks from polygons."""

from __future__ import annotations

from typing import Literal, overload

import jax
import jax.numpy as jnp
import numpy as np

from jaxops import _arguments
from jaxops._arguments import Operand, chosen_implementation
from jaxops._ops.masks import canvas_arguments
from jaxops._ops.masks.polygons import primitive
from jaxops._ops.masks.run_lengths import RunLengths
from jaxops.typing import DenseOutput, Implementation, Integer, Output, Size, Values

_CALLER = "draw_polygons"


def _as_float32(numbers: Operand) -> Operand:
    """A finite number stays finite, or it would end its outline."""
    xp, largest = np if isinstance(numbers, np.ndarray) else jnp, np.finfo("float32").max
    if numbers.dtype == np.float64:
        numbers = xp.where(xp.isfinite(numbers), xp.clip(numbers, -largest, largest), numbers)
    return numbers.astype("float32")


def _vertices(given: object) -> Operand:
    def converted(item: object) -> Operand:
        try:
            return _as_float32(_arguments.real_numbers(_CALLER, "vertices", item))
        except ValueError as error:
            raise ValueError(
                f"{error}. Join an instance's outlines with NaN, and pad with NaN"
            ) from None

    vertices = _arguments.converted(_CALLER, "vertices", given, converted)
    if vertices.shape == (0,):  # an empty list
        return vertices.reshape(0, 0, 2)
    if vertices.ndim < 3 or vertices.shape[-1] != 2:
        raise ValueError(
            f"{_CALLER}: vertices must have shape [..., n, v, 2], got {vertices.shape}. Reshape "
            "COCO's flat lists to (x, y) pairs, and give a lone polygon an axis of instances"
        )
    return vertices


@overload
def draw_polygons(
    vertices: Values,
    size: Size,
    *,
    output: DenseOutput = "bool",
    max_runs: Integer | None = None,
    implementation: Implementation | None = None,
) -> jax.Array: ...
@overload
def draw_polygons(
    vertices: Values,
    size: Size,
    *,
    output: Literal["rle"],
    max_runs: Integer | None = None,
    implementation: Implementation | None = None,
) -> RunLengths: ...
@overload
def draw_polygons(
    vertices: Values,
    size: Size,
    *,
    output: Output,
    max_runs: Integer | None = None,
    implementation: Implementation | None = None,
) -> jax.Array | RunLengths: ...
def draw_polygons(
    vertices: Values,
    size: Size,
    *,
    output: Output = "bool",
    max_runs: Integer | None = None,
    implementation: Implementation | None = None,
) -> jax.Array | RunLengths:
    """Fills each instance's polygons, as a binary mask of the image.

    An outline fills the pixels whose centres lie inside it, by the even-odd rule. An instance is
    the union of its outlines, as in COCO.

    Args:
        vertices: `[..., n, v, 2]` real numbers `(x, y)`, in pixels of the result. A vertex that is
            not finite ends an outline, so NaN both separates an instance's outlines and pads the
            axis. Each outline is closed from its last vertex to its first.
        size: The static `(H, W)` of the result, with sides of at most 2^23.
        output: The form of the result: `"bool"`, `"packed"`, `"labels"` or `"rle"`.
        max_runs: With `output="rle"`, the static capacity for each mask's runs. The default is
            `8 * W + 1`.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        The masks as bool `[..., n, H, W]`, or in another of the forms that `paste_masks` gives.

    Notes:
        - As for boxes, the centre of the first pixel is at `(0.5, 0.5)`.
        - The vertices are rounded to float32, and nothing is rounded after that. Every
          implementation therefore sets the same pixels.
        - A centre exactly on an edge is inside if the inside lies to its right, or for a
          horizontal edge below it. Outlines that share an edge share no pixel and leave no gap.
        - An outline may cross itself, repeat vertices and reach far outside the image. One with
          fewer than three vertices fills nothing.

    Examples:
        >>> print(jaxops.draw_polygons([[(0, 0), (4, 0), (0, 3)]], (3, 4)).astype(int))
        [[[1 1 1 0]
          [1 1 0 0]
          [1 0 0 0]]]
    """
    canvas = canvas_arguments.checked(_CALLER, size, output, max_runs)
    _arguments.static_size(_CALLER, canvas.size, most=primitive.MAX_SIDE)
    chosen = chosen_implementation(_CALLER, implementation)
    results = primitive.draw_polygons(_vertices(vertices), canvas=canvas, implementation=chosen)
    return canvas_arguments.wrapped(canvas, results, np.array(canvas.size, "int32"))
