"""The masks and the loss of YOLACT and YOLO-seg heads, computed only inside the windows."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops._arguments import Operand, chosen_implementation
from jaxops._core.elements import FLOATS, is_whole_bytes
from jaxops._ops.masks.head_arguments import head_operands, is_sigmoid
from jaxops._ops.masks.mask_head import assemble
from jaxops._ops.masks.mask_head import mask_bce as loss
from jaxops._ops.masks.pixels import LAYOUTS
from jaxops.typing import Activation, Implementation, Indices, Layout, Windows


def assemble_masks(
    protos: ArrayLike,
    coeffs: ArrayLike,
    windows: Windows,
    *,
    activation: Activation | None = None,
    layout: Layout = "NHW",
    implementation: Implementation | None = None,
) -> jax.Array:
    """Builds each instance's mask from prototypes and coefficients, cropped to its window.

    Mask `i` is `activation(protos @ coeffs[i])` inside window `i`, and zero outside. The function
    is differentiable in `protos` and `coeffs`, and the kernels compute only the pixels inside the
    windows.

    Args:
        protos: The prototypes, `[..., h, w, k]` float32, float64, bfloat16 or float16.
        coeffs: Each instance's coefficients, `[..., n, k]` in one of the same dtypes.
        windows: `[..., n, 4]` integers `(x1, y1, x2, y2)`, as `box_windows` gives. They are in
            pixels of the prototypes.
        activation: None for the logits, or `"sigmoid"`.
        layout: `"NHW"` or `"HWN"`, the order of the result's last three axes.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        `[..., n, h, w]`, or `[..., h, w, n]` with `layout="HWN"`. Its dtype is the one that
        `protos` and `coeffs` promote to.

    Examples:
        >>> protos, coeffs = jnp.ones((2, 3, 2)), jnp.array([[1.0, 2.0]])
        >>> print(jaxops.assemble_masks(protos, coeffs, [[1, 0, 3, 1]]))
        [[[0. 3. 3.]
          [0. 0. 0.]]]
    """
    caller = "assemble_masks"
    return assemble.assemble_masks(
        *head_operands(caller, protos, coeffs, windows),
        layout=_arguments.choice(caller, "layout", layout, LAYOUTS),
        sigmoid=is_sigmoid(caller, activation),
        implementation=chosen_implementation(caller, implementation),
    )


def _without_wrapping(name: str, values: Any) -> Any:
    """Host integers in a dtype that JAX takes. It would narrow them to 32 bits unchecked."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "iuO":
        return values
    dtype = jax.dtypes.canonicalize_dtype("int64" if values.dtype == object else values.dtype)
    return values if dtype == values.dtype else _arguments.cast("mask_bce", name, values, dtype)


def _target_index(value: Indices) -> Operand:
    caller, name = "mask_bce", "target_index"
    if not _arguments.is_traced_list(value):
        return _without_wrapping(name, _arguments.whole_numbers(caller, name, value))
    # Wide enough for the host integers beside the tracers, and unsigned if the tracers need that.
    dtype, unsigned = map(jax.dtypes.canonicalize_dtype, ("int64", "uint64"))
    if any(getattr(leaf, "dtype", None) == unsigned for leaf in jax.tree.leaves(value)):
        dtype = unsigned

    def as_index(item: object) -> Operand:
        given = _arguments.whole_numbers(caller, name, item)
        return _arguments.cast(caller, name, _without_wrapping(name, given), dtype)

    return _arguments.converted(caller, name, value, as_index)


def _targets(
    protos: jax.Array, n: int, targets: ArrayLike, index: Indices | None
) -> tuple[Operand, Operand]:
    caller, batch, size = "mask_bce", protos.shape[:-3], protos.shape[-3:-1]
    given = _arguments.unwrapped(targets)
    is_id_map = getattr(given, "shape", None) == (*batch, *size)
    if is_id_map:
        targets = _arguments.array(caller, "targets", _without_wrapping("targets", given))
    else:
        targets = _arguments.masks(caller, "targets", targets)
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
    elif not jnp.issubdtype(targets.dtype, jnp.floating):
        targets = targets.astype(bool)
    else:
        _arguments.require_probabilities(caller, "planes of floats", given, "Pass planes > 0")
        targets = targets if targets.dtype in FLOATS else targets.astype("float32")
        targets = jnp.clip(targets, 0, 1) if _arguments.is_traced(given) else targets

    if index is None:
        if is_id_map:
            raise ValueError(f"{caller}: an id map needs target_index, the id of each instance")
        planes = targets.shape[-3]
        if isinstance(planes, int) and isinstance(n, int) and planes < n:
            raise ValueError(f"{caller}: {n} instances need target_index, to share {planes} planes")
        return targets, jax.lax.broadcasted_iota("int32", (*batch, n), len(batch))
    given_index, index = index, _target_index(index)
    if not is_id_map:
        _arguments.require_indices(caller, "target_index", given_index, targets.shape[-3], "planes")
    if index.ndim == 0 and (*batch, n) == (1,):
        index = index.reshape(1)
    if index.shape != (*batch, n):
        raise ValueError(f"{caller}: target_index must have shape {(*batch, n)}, got {index.shape}")
    return targets, _at_least_a_byte(index)


def _at_least_a_byte(integers: Operand) -> Operand:
    return integers if is_whole_bytes(integers.dtype) else integers.astype("int8")


def mask_bce(
    protos: ArrayLike,
    coeffs: ArrayLike,
    windows: Windows,
    targets: ArrayLike,
    target_index: Indices | None = None,
    *,
    implementation: Implementation | None = None,
) -> jax.Array:
    """Computes the mask loss of YOLACT and YOLO-seg: binary cross-entropy inside each window.

    The masks are never stored. The loss is differentiable in `protos` and `coeffs`, and targets get
    a zero gradient.

    Args:
        protos: The prototypes, `[..., h, w, k]` float32, float64, bfloat16 or float16.
        coeffs: Each instance's coefficients, `[..., n, k]` in one of the same dtypes.
        windows: `[..., n, 4]` integers `(x1, y1, x2, y2)`, as `box_windows` gives. They are in
            pixels of the prototypes. An instance with an empty window has a loss of 0.
        targets: The ground truth, in one of two forms. An id map is integers `[..., h, w]` that
            name the object at each pixel. Planes are one mask for each object, `[..., m, h, w]`.
            They are bool, integers of which every nonzero one is set, or floats from 0 to 1.
        target_index: `[..., n]` integers that give each instance's id in the id map, or the index
            of its plane. An id map requires them. With planes, None gives plane `i` to instance
            `i`, so there must be enough planes. For a single instance, one integer will do.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        `[..., n]`, the sum over each instance's window. It is float32, or float64 if `protos` or
        `coeffs` is.

    Notes:
        - A pixel of instance `i` adds `softplus(z) - t * z`, where the logit `z` is
          `protos @ coeffs[i]` and `t` is the target.
        - With an id map, `t` is `targets == target_index[i]`.
        - With planes, `t` is `targets[target_index[i]]`. A negative index means a target of zeros.
          One that is too large is an error, or means the same if traced.
        - Planes of floats far outside 0 to 1 are an error. Traced ones are clipped to that range.
        - The loss is numerically stable for any finite logit. An infinite logit gives infinity or
          NaN.

    Examples:
        >>> protos, coeffs, ids = jnp.zeros((2, 3, 4)), jnp.ones((1, 4)), jnp.ones((2, 3), int)
        >>> print(jaxops.mask_bce(protos, coeffs, [[0, 0, 2, 2]], ids, [1]) / jnp.log(2))
        [4.]
    """
    protos, coeffs, windows = head_operands("mask_bce", protos, coeffs, windows)
    return loss.mask_bce(
        protos,
        coeffs,
        windows,
        *_targets(protos, coeffs.shape[-2], targets, target_index),
        implementation=chosen_implementation("mask_bce", implementation),
    )
