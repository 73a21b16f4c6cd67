"""The mask head of YOLACT and YOLO-seg models, computed only inside the windows."""

import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._implementation import chosen_implementation
from jaxops._primitives import assemble, decode
from jaxops._primitives import mask_bce as loss
from jaxops._primitives.elements import FLOATS, is_whole_bytes, sum_dtype
from jaxops._primitives.windows import LAYOUTS


def _head(caller: str, protos: Any, coeffs: Any, windows: Any) -> tuple[jax.Array, jax.Array, Any]:
    protos, coeffs = (
        _arguments.array(caller, "protos", protos),
        _arguments.array(caller, "coeffs", coeffs),
    )
    if protos.dtype not in FLOATS or coeffs.dtype not in FLOATS:
        raise TypeError(
            f"{caller}: protos and coeffs must be float32, float64, bfloat16 or float16, got "
            f"{protos.dtype} and {coeffs.dtype}"
        )
    if (
        protos.ndim < 3
        or coeffs.ndim != protos.ndim - 1
        or (*protos.shape[:-3], protos.shape[-1]) != (*coeffs.shape[:-2], coeffs.shape[-1])
    ):
        raise ValueError(
            f"{caller}: protos must be [..., h, w, k] and coeffs [..., n, k], with the same batch "
            f"axes and k, got {protos.shape} and {coeffs.shape}"
        )
    _arguments.image_size(caller, protos.shape[-3:-1], "the size of protos")
    if protos.dtype != coeffs.dtype:
        dtype = jnp.result_type(protos, coeffs)
        protos, coeffs = protos.astype(dtype), coeffs.astype(dtype)
    return protos, coeffs, _arguments.windows(caller, windows, coeffs.shape[:-1])


def _is_sigmoid(caller: str, activation: str | None) -> bool:
    return _arguments.choice(caller, "activation", activation, (None, "sigmoid")) == "sigmoid"


def assemble_masks(
    protos: ArrayLike,
    coeffs: ArrayLike,
    windows: Any,
    *,
    activation: str | None = None,
    layout: str = "NHW",
    implementation: str | None = None,
) -> jax.Array:
    """`activation(protos @ coeffs[i])` inside window `i`, and zero outside.

    >>> protos, coeffs = jnp.ones((2, 3, 2)), jnp.array([[1.0, 2.0]])
    >>> print(jaxops.assemble_masks(protos, coeffs, [[1, 0, 3, 1]]))
    [[[0. 3. 3.]
      [0. 0. 0.]]]

    `protos` is `[..., h, w, k]`, `coeffs` `[..., n, k]` and `windows` `[..., n, 4]`. The result is
    `[..., n, h, w]`, or `[..., h, w, n]` with `layout="HWN"`. `activation` is None or "sigmoid".
    """
    caller = "assemble_masks"
    return assemble.assemble_masks(
        *_head(caller, protos, coeffs, windows),
        layout=_arguments.choice(caller, "layout", layout, LAYOUTS),
        sigmoid=_is_sigmoid(caller, activation),
        implementation=chosen_implementation(caller, implementation),
    )


def _without_wrapping(name: str, values: Any) -> Any:
    """Host integers in a dtype that JAX takes. It would narrow them to 32 bits unchecked."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "iuO":
        return values
    dtype = jax.dtypes.canonicalize_dtype("int64" if values.dtype == object else values.dtype)
    return values if dtype == values.dtype else _arguments.cast("mask_bce", name, values, dtype)


def _targets(protos: jax.Array, n: int, targets: Any, index: Any) -> tuple[jax.Array, Any]:
    caller, batch, size = "mask_bce", protos.shape[:-3], protos.shape[-3:-1]
    targets = _arguments.array(caller, "targets", _without_wrapping("targets", targets))
    is_id_map = targets.shape == (*batch, *size)
    if not is_id_map and (
        targets.ndim < 3 or targets.shape[:-3] + targets.shape[-2:] != batch + size
    ):
        raise ValueError(
            f"{caller}: targets must be an id map [..., h, w] or planes [..., m, h, w] at the "
            f"size of protos {protos.shape}, got {targets.shape}"
        )
    if is_id_map and not jnp.issubdtype(targets.dtype, jnp.integer):
        raise TypeError(f"{caller}: an id map must hold integers, got dtype {targets.dtype}")
    if not any(jnp.issubdtype(targets.dtype, kind) for kind in (bool, jnp.integer, jnp.floating)):
        raise TypeError(f"{caller}: planes must be bool or real, got dtype {targets.dtype}")
    if is_id_map:
        targets = _at_least_a_byte(targets)
    elif targets.dtype not in (*FLOATS, np.dtype(bool), np.dtype("uint8")):
        targets = targets.astype("float32")

    if index is None:
        if is_id_map:
            raise ValueError(f"{caller}: an id map needs target_index, the id of each instance")
        return targets, jax.lax.broadcasted_iota("int32", (*batch, n), len(batch))
    index = _without_wrapping(
        "target_index", _arguments.whole_numbers(caller, "target_index", index)
    )
    if index.shape != (*batch, n):
        raise ValueError(f"{caller}: target_index must have shape {(*batch, n)}, got {index.shape}")
    return targets, _at_least_a_byte(index)


def _at_least_a_byte(integers: Any) -> Any:
    return integers if is_whole_bytes(integers.dtype) else integers.astype("int8")


def mask_bce(
    protos: ArrayLike,
    coeffs: ArrayLike,
    windows: Any,
    targets: ArrayLike,
    target_index: Any = None,
    *,
    implementation: str | None = None,
) -> jax.Array:
    """For each instance, the sum over its window of `softplus(z) - t * z`: `[..., n]`.

    >>> protos, coeffs, ids = jnp.zeros((2, 3, 4)), jnp.ones((1, 4)), jnp.ones((2, 3), int)
    >>> print(jaxops.mask_bce(protos, coeffs, [[0, 0, 2, 2]], ids, [1]) / jnp.log(2))
    [4.]

    `z` is `protos @ coeffs[i]`. `targets` is an integer id map `[..., h, w]`, for which `t` is
    `targets == target_index[i]`, or planes `[..., m, h, w]`, for which it is
    `targets[target_index[i]]`. With planes, `target_index=None` means plane `i`, and an index out
    of range means zeros. The result is at least float32, and targets get a zero gradient.
    """
    protos, coeffs, windows = _head("mask_bce", protos, coeffs, windows)
    return loss.mask_bce(
        protos,
        coeffs,
        windows,
        *_targets(protos, coeffs.shape[-2], targets, target_index),
        implementation=chosen_implementation("mask_bce", implementation),
    )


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
    windows: Any,
    size: Any,
    *,
    crop: str = "after",
    activation: str | None = None,
    threshold: float | None = None,
    source: Any = None,
    output: str = "bool",
    implementation: str | None = None,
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
    """
    caller = "decode_masks"
    operands = _head(caller, protos, coeffs, windows)
    *batch, height, width, _ = operands[0].shape
    size = _arguments.image_size(caller, _arguments.integers(caller, "size", size))
    if 0 in (height, width) and 0 not in size:
        raise ValueError(f"{caller}: protos must have a pixel to resize, got {operands[0].shape}")
    sigmoid = _is_sigmoid(caller, activation)
    crop_before = _arguments.choice(caller, "crop", crop, ("after", "before")) == "before"
    output = _arguments.choice(caller, "output", output, decode.OUTPUTS)
    how = decode.Decoding(
        size, crop_before, sigmoid, _threshold(threshold, sigmoid, crop_before), output
    )
    rectangle = []
    if source is not None:
        corners = _arguments.coordinates(caller, "source", source)
        if corners.shape not in ((4,), (*batch, 4)):
            raise ValueError(f"{caller}: source must have shape {(*batch, 4)}, got {corners.shape}")
        corners = jnp.asarray(corners.astype(sum_dtype(operands[0].dtype)))
        rectangle.append(jnp.broadcast_to(corners, (*batch, 4)))
    return decode.decode_masks(
        *operands, *rectangle, how=how, implementation=chosen_implementation(caller, implementation)
    )
