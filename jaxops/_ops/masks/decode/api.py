"""Binary masks at the size of the image."""

from __future__ import annotations

from typing import Any, Literal, get_args, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import chosen_implementation
from jaxops._core.elements import sum_dtype
from jaxops._ops.masks import canvas_arguments
from jaxops._ops.masks.decode import primitive
from jaxops._ops.masks.head_arguments import head_operands, is_sigmoid
from jaxops._ops.masks.run_lengths import RunLengths
from jaxops.typing import (
    Activation,
    Boxes,
    Crop,
    DenseOutput,
    Implementation,
    Indices,
    Integer,
    Output,
    Size,
    Windows,
)


def _threshold(value: Any, sigmoid: bool, crop_before: bool) -> float:
    if value is None:
        return 0.5 if sigmoid else 0.0
    threshold = _arguments.static_number("decode_masks", "threshold", value)
    if np.isnan(threshold) or (crop_before and threshold < 0):
        raise ValueError(
            'decode_masks: threshold must not be NaN, nor negative with crop="before", where it '
            f"would select every pixel outside the window, got {threshold}"
        )
    return threshold


def _require_on_grid(source: Boxes, height: Any, width: Any) -> None:
    """A rectangle that is not finite marks padding, and one pixel is left for rounding."""
    given = _arguments.known(source)
    if given is None or not (isinstance(height, int) and isinstance(width, int)):
        return
    for x1, y1, x2, y2 in given.reshape(-1, 4).astype(float).tolist():
        fits = -1 <= x1 <= x2 <= width + 1 and -1 <= y1 <= y2 <= height + 1
        if not fits and np.isfinite([x1, y1, x2, y2]).all():
            raise ValueError(
                f"decode_masks: source must be xyxy in pixels of the {height}x{width} prototypes, "
                f"got {[x1, y1, x2, y2]}"
            )


@overload
def decode_masks(
    protos: ArrayLike,
    coeffs: ArrayLike,
    windows: Windows,
    size: Size,
    *,
    crop: Crop = "after",
    activation: Activation | None = None,
    threshold: ArrayLike | None = None,
    source: Boxes | None = None,
    image_size: Indices | None = None,
    output: DenseOutput = "bool",
    max_runs: Integer | None = None,
    implementation: Implementation | None = None,
) -> jax.Array: ...
@overload
def decode_masks(
    protos: ArrayLike,
    coeffs: ArrayLike,
    windows: Windows,
    size: Size,
    *,
    crop: Crop = "after",
    activation: Activation | None = None,
    threshold: ArrayLike | None = None,
    source: Boxes | None = None,
    image_size: Indices | None = None,
    output: Literal["rle"],
    max_runs: Integer | None = None,
    implementation: Implementation | None = None,
) -> RunLengths: ...
@overload
def decode_masks(
    protos: ArrayLike,
    coeffs: ArrayLike,
    windows: Windows,
    size: Size,
    *,
    crop: Crop = "after",
    activation: Activation | None = None,
    threshold: ArrayLike | None = None,
    source: Boxes | None = None,
    image_size: Indices | None = None,
    output: Output,
    max_runs: Integer | None = None,
    implementation: Implementation | None = None,
) -> jax.Array | RunLengths: ...
def decode_masks(
    protos: ArrayLike,
    coeffs: ArrayLike,
    windows: Windows,
    size: Size,
    *,
    crop: Crop = "after",
    activation: Activation | None = None,
    threshold: ArrayLike | None = None,
    source: Boxes | None = None,
    image_size: Indices | None = None,
    output: Output = "bool",
    max_runs: Integer | None = None,
    implementation: Implementation | None = None,
) -> jax.Array | RunLengths:
    """Turns a mask head's prototypes and coefficients into binary masks at the size of the image.

    It activates the logits `protos @ coeffs[i]`, resizes them bilinearly, crops them to their
    windows and compares them with a threshold. The resized floats are never stored. The function is
    not differentiable.

    Args:
        protos: The prototypes, `[..., h, w, k]` float32, float64, bfloat16 or float16.
        coeffs: Each instance's coefficients, `[..., n, k]` in one of the same dtypes.
        windows: `[..., n, 4]` integers `(x1, y1, x2, y2)`, as `box_windows` gives.
        size: The static `(H, W)` of the result.
        crop: `"after"` crops the masks after the resize, with windows in pixels of the output.
            `"before"` crops them first, with windows in pixels of the prototypes.
        activation: None for the logits, or `"sigmoid"`.
        threshold: A static number that a pixel must exceed. The default is 0, or 0.5 with the
            sigmoid. With `crop="before"` it must not be negative.
        source: The xyxy rectangle of the prototype grid to stretch over the output, such as the
            part that a letterboxed image fills. It is `[..., 4]` or `[4]`, and may be traced. None
            means the whole grid. A flipped rectangle, or one more than a pixel outside the
            grid, is an error unless it is traced.
        image_size: Each image's own `(height, width)`, as integers `[..., 2]` or `[2]` that may be
            traced. The masks then have that size, and lie in the top-left corner of `size`.
        output: The form of the result: `"bool"`, `"packed"`, `"labels"` or `"rle"`.
        max_runs: With `output="rle"`, the static capacity for each mask's runs. The default is
            `8 * W + 1`.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        The masks, in the form that `output` names.

        - `"bool"` gives the masks as bool `[..., n, H, W]`.
        - `"packed"` gives `numpy.packbits` of those masks along `W`, as uint8.
        - `"labels"` gives int32 `[..., H, W]`. A pixel holds 1 plus the lowest index of an instance
          that covers it, or 0 if none does.
        - `"rle"` gives a `RunLengths`.

    Notes:
        - The resize is bilinear, with half-pixel centres, clamped edges and no antialiasing.
        - With `crop="after"`, the mask of the logits `z` is `resize(activation(z)) > threshold`
          inside the window, and false outside.
        - With `crop="before"`, `activation(z)` is set to zero outside the window, and is then
          resized and compared with the threshold.
        - With a `source` of `(x1, y1, x2, y2)`, output column `X` samples the prototypes at
          `x1 + (X + 0.5) * (x2 - x1) / W - 0.5`. That position is clamped to
          `[floor(x1), ceil(x2) - 1]` and to the grid. Rows follow the same rule. A rectangle that
          is not finite gives empty masks.
        - Decoding is defined for finite logits. With no activation, an infinite logit of either
          sign becomes NaN in the resize, and the pixels that sample it are false. The sigmoid turns
          such a logit into 0 or 1 before the resize.

    Examples:
        >>> protos, coeffs = jnp.array([[[1.0], [-1.0]]]), jnp.array([[1.0], [-1.0]])
        >>> print(jaxops.decode_masks(protos, coeffs, [[1, 0, 6, 1]] * 2, (1, 6), output="labels"))
        [[0 1 1 2 2 2]]
    """
    caller = "decode_masks"
    operands = head_operands(caller, protos, coeffs, windows)
    *batch, height, width, _ = operands[0].shape
    canvas = canvas_arguments.checked(caller, size, output, max_runs)
    if 0 in (height, width) and 0 not in canvas.size:
        raise ValueError(f"{caller}: protos must have a pixel to resize, got {operands[0].shape}")
    sigmoid = is_sigmoid(caller, activation)
    crop_before = _arguments.choice(caller, "crop", crop, get_args(Crop)) == "before"
    sized = image_size is not None or output == "rle"
    decoding = primitive.Decoding(
        canvas, sized, crop_before, sigmoid, _threshold(threshold, sigmoid, crop_before)
    )
    sizes, optional = None, []
    if sized:
        sizes = canvas_arguments.image_sizes(caller, image_size, canvas, batch)
        optional.append(sizes)
    if source is not None:
        corners = _arguments.reals(caller, "source", source, sum_dtype(operands[0].dtype))
        if corners.shape not in ((4,), (*batch, 4)):
            raise ValueError(f"{caller}: source must have shape {(*batch, 4)}, got {corners.shape}")
        _require_on_grid(source, height, width)
        optional.append(jnp.broadcast_to(corners, (*batch, 4)))
    results = primitive.decode_masks(
        *operands,
        *optional,
        decoding=decoding,
        implementation=chosen_implementation(caller, implementation),
    )
    return canvas_arguments.wrapped(canvas, results, sizes)
