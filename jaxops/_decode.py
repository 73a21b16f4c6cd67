"""Binary masks at the size of the image."""

import numbers
from typing import Any, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._implementation import chosen_implementation
from jaxops._primitives import decode
from jaxops._primitives.elements import sum_dtype
from jaxops.typing import Activation, Boxes, Crop, Implementation, Output, Size, Windows


def _threshold(value: Any, sigmoid: bool, crop_before: bool) -> float:
    if value is None:
        return 0.5 if sigmoid else 0.0
    is_scalar = isinstance(value, numbers.Real) or getattr(value, "shape", None) == ()
    if _arguments.is_traced(value) or not is_scalar:
        raise TypeError(
            f"decode_masks: threshold must be a static number, got {_arguments.describe(value)}"
        )
    threshold = float(value)
    if np.isnan(threshold) or (crop_before and threshold < 0):
        raise ValueError(
            'decode_masks: threshold must not be NaN, nor negative with crop="before", where it '
            f"would select every pixel outside the window, got {threshold}"
        )
    return threshold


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
    output: Output = "bool",
    implementation: Implementation | None = None,
) -> jax.Array:
    """Binary masks at `size` (height, width): logits, activated, resized, cropped and thresholded.

    >>> protos, coeffs = jnp.array([[[1.0], [-1.0]]]), jnp.array([[1.0], [-1.0]])
    >>> print(jaxops.decode_masks(protos, coeffs, [[1, 0, 6, 1]] * 2, (1, 6), output="labels"))
    [[0 1 1 2 2 2]]

    With `crop="after"` windows are in output pixels, and with "before" in prototype pixels.
    `threshold` defaults to 0, or to 0.5 with `activation="sigmoid"`. `source` is an xyxy rectangle
    `[..., 4]` of the prototype grid to stretch over the output, such as a letterbox's content.
    `output` is "bool" (`[..., n, H, W]`), "packed" (`numpy.packbits` of that along `W`) or "labels"
    (int32 `[..., H, W]`: 1 + the lowest instance that covers the pixel, or 0).
    Logits must be finite.
    """
    caller = "decode_masks"
    operands = _arguments.head_operands(caller, protos, coeffs, windows)
    *batch, height, width, _ = operands[0].shape
    size = _arguments.image_size(caller, _arguments.integers(caller, "size", size))
    if 0 in (height, width) and 0 not in size:
        raise ValueError(f"{caller}: protos must have a pixel to resize, got {operands[0].shape}")
    sigmoid = _arguments.is_sigmoid(caller, activation)
    crop_before = _arguments.choice(caller, "crop", crop, get_args(Crop)) == "before"
    output = _arguments.choice(caller, "output", output, get_args(Output))
    how = decode.Decoding(
        size, crop_before, sigmoid, _threshold(threshold, sigmoid, crop_before), output
    )
    rectangle = []
    if source is not None:
        corners = _arguments.reals(caller, "source", source, sum_dtype(operands[0].dtype))
        if corners.shape not in ((4,), (*batch, 4)):
            raise ValueError(f"{caller}: source must have shape {(*batch, 4)}, got {corners.shape}")
        rectangle.append(jnp.broadcast_to(corners, (*batch, 4)))
    return decode.decode_masks(
        *operands, *rectangle, how=how, implementation=chosen_implementation(caller, implementation)
    )
