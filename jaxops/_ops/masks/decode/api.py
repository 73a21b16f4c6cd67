"""Binary masks at the size of the image."""

from typing import Any, Literal, get_args, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments.implementation import chosen_implementation
from jaxops._core.elements import sum_dtype
from jaxops._ops.masks import canvas_arguments as _canvas
from jaxops._ops.masks.decode import primitive as decode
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
    threshold = _canvas.static_number("decode_masks", "threshold", value)
    if np.isnan(threshold) or (crop_before and threshold < 0):
        raise ValueError(
            'decode_masks: threshold must not be NaN, nor negative with crop="before", where it '
            f"would select every pixel outside the window, got {threshold}"
        )
    return threshold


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
    """Binary masks at `size` (height, width): logits, activated, resized, cropped and thresholded.

    >>> protos, coeffs = jnp.array([[[1.0], [-1.0]]]), jnp.array([[1.0], [-1.0]])
    >>> print(jaxops.decode_masks(protos, coeffs, [[1, 0, 6, 1]] * 2, (1, 6), output="labels"))
    [[0 1 1 2 2 2]]

    With `crop="after"` windows are in output pixels, and with "before" in prototype pixels.
    `threshold` defaults to 0, or to 0.5 with `activation="sigmoid"`. `source` is an xyxy rectangle
    `[..., 4]` of the prototype grid to stretch over the output, such as a letterbox's content.
    `output` is "bool" (`[..., n, H, W]`), "packed" (`numpy.packbits` of that along `W`), "labels"
    (int32 `[..., H, W]`: 1 + the lowest instance that covers the pixel, or 0) or "rle"
    (`RunLengths` with room for `max_runs`). With `image_size`, which is `[..., 2]` and may be
    traced, the masks are those of that size, in the top-left corner of `size`. Logits must be
    finite.
    """
    caller = "decode_masks"
    operands = _arguments.head_operands(caller, protos, coeffs, windows)
    *batch, height, width, _ = operands[0].shape
    canvas = _canvas.checked(caller, size, output, max_runs)
    if 0 in (height, width) and 0 not in canvas.size:
        raise ValueError(f"{caller}: protos must have a pixel to resize, got {operands[0].shape}")
    sigmoid = _arguments.is_sigmoid(caller, activation)
    crop_before = _arguments.choice(caller, "crop", crop, get_args(Crop)) == "before"
    sized = image_size is not None or output == "rle"
    how = decode.Decoding(
        canvas, sized, crop_before, sigmoid, _threshold(threshold, sigmoid, crop_before)
    )
    sizes = _canvas.image_sizes(caller, image_size, canvas, batch) if sized else None
    rectangle = []
    if source is not None:
        corners = _arguments.reals(caller, "source", source, sum_dtype(operands[0].dtype))
        if corners.shape not in ((4,), (*batch, 4)):
            raise ValueError(f"{caller}: source must have shape {(*batch, 4)}, got {corners.shape}")
        rectangle.append(jnp.broadcast_to(corners, (*batch, 4)))
    results = decode.decode_masks(
        *operands,
        *[sizes] * sized,
        *rectangle,
        how=how,
        implementation=chosen_implementation(caller, implementation),
    )
    return _canvas.wrapped(canvas, results, sizes)
