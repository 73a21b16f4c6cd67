"""Mask assembly. It is bilinear, so it and its two transposes give every order of derivative.

The three are the partial derivatives of one form: the sum, inside the windows, of
`masks[i, y, x] * protos[y, x, c] * coeffs[i, c]`.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxops._core.custom_call import CustomCall
from jaxops._core.op import Op, is_linear, is_zero, zero_tangent
from jaxops._ops.masks.logits import contract, contract_pixels, head_batch_rank, without_padding
from jaxops._ops.masks.mask_head.workspace import partial_sums
from jaxops._ops.masks.pixels import LAYOUTS, inside_windows, mask_size
from jaxops.typing import Layout


def _cropped(masks: jax.Array, windows: jax.Array, layout: Layout) -> jax.Array:
    return jnp.where(inside_windows(windows, mask_size(masks, layout), layout), masks, 0)


def _bilinear_tangent(
    op: Op, primals: Sequence[Any], tangents: Sequence[Any], **params: Any
) -> Any:
    """The product rule, or None if neither factor has a tangent."""
    (a, b, windows), (da, db, _) = primals, tangents
    terms = [
        op(*pair, windows, **params) for pair in ((da, b), (a, db)) if not any(map(is_zero, pair))
    ]
    return sum(terms[1:], terms[0]) if terms else None


def _def_bilinear(op: Op) -> None:
    def jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
        result, tangent = op(*primals, **params), _bilinear_tangent(op, primals, tangents, **params)
        return result, zero_tangent(result) if tangent is None else tangent

    op.def_jvp(jvp)


def _assemble_result(
    protos: Any, coeffs: Any, windows: Any, *, layout: Layout, sigmoid: bool
) -> Any:
    *batch, height, width, _ = protos.shape
    n = coeffs.shape[-2]
    return (*batch, *((n, height, width) if layout == "NHW" else (height, width, n))), protos.dtype


def _assemble_lax(
    protos: jax.Array, coeffs: jax.Array, windows: jax.Array, *, layout: Layout, sigmoid: bool
) -> jax.Array:
    logits = contract(f"...nk,...hwk->...{layout.lower()}", coeffs, protos)
    masks = jax.nn.sigmoid(logits) if sigmoid else logits
    return _cropped(masks, windows, layout).astype(protos.dtype)


assemble_masks = Op(
    "assemble_masks",
    result=_assemble_result,
    batch_rank=head_batch_rank,
    lax_form=_assemble_lax,
    custom_call=lambda platform, *avals, layout, sigmoid: CustomCall(
        "jaxops_assemble_v1", {"layout": LAYOUTS.index(layout), "sigmoid": sigmoid}
    ),
    keeps_weak_type=False,
)


@assemble_masks.def_jvp
def _assemble_jvp(primals: Any, tangents: Any, *, sigmoid: bool, **params: Any) -> Any:
    masks = assemble_masks(*primals, sigmoid=sigmoid, **params)
    tangent = _bilinear_tangent(assemble_masks, primals, tangents, sigmoid=False, **params)
    if tangent is None:
        return masks, zero_tangent(masks)
    return masks, tangent * (masks * (1 - masks)) if sigmoid else tangent


@assemble_masks.def_transpose
def _assemble_transpose(
    masks: jax.Array, protos: Any, coeffs: Any, windows: Any, *, sigmoid: bool, **params: Any
) -> Any:
    if sigmoid or (is_linear(protos) and is_linear(coeffs)):
        raise ValueError(
            "assemble_masks: a transpose needs a linear function, so no activation and only one "
            "of protos and coeffs as its input"
        )
    if is_linear(protos):
        return protos_transpose(masks, coeffs, windows, **params), None, None
    return None, coeffs_transpose(masks, protos, windows, **params), None


def _protos_transpose_lax(
    masks: jax.Array, coeffs: jax.Array, windows: jax.Array, *, layout: Layout
) -> jax.Array:
    coeffs = without_padding(coeffs, windows, mask_size(masks, layout))
    sums = contract(f"...{layout.lower()},...nk->...hwk", _cropped(masks, windows, layout), coeffs)
    return sums.astype(masks.dtype)


protos_transpose = Op(
    "assemble_masks_protos_transpose",
    result=lambda masks, coeffs, windows, layout: (
        (*coeffs.shape[:-2], *mask_size(masks, layout), coeffs.shape[-1]),
        masks.dtype,
    ),
    batch_rank=head_batch_rank,
    lax_form=_protos_transpose_lax,
    custom_call=lambda platform, *avals, layout: CustomCall(
        "jaxops_assemble_protos_transpose_v1", {"layout": LAYOUTS.index(layout)}
    ),
    keeps_weak_type=False,
)
_def_bilinear(protos_transpose)


@protos_transpose.def_transpose
def _protos_transpose_transpose(
    protos: jax.Array, masks: Any, coeffs: Any, windows: Any, **params: Any
) -> Any:
    if is_linear(masks):
        return assemble_masks(protos, coeffs, windows, sigmoid=False, **params), None, None
    return None, coeffs_transpose(masks, protos, windows, **params), None


def _coeffs_transpose_lax(
    masks: jax.Array, protos: jax.Array, windows: jax.Array, *, layout: Layout
) -> jax.Array:
    sums = contract_pixels(_cropped(masks, windows, layout), protos, layout)
    return without_padding(sums, windows, mask_size(masks, layout)).astype(masks.dtype)


coeffs_transpose = Op(
    "assemble_masks_coeffs_transpose",
    result=lambda masks, protos, windows, layout: (
        (*windows.shape[:-1], protos.shape[-1]),
        masks.dtype,
    ),
    batch_rank=head_batch_rank,
    lax_form=_coeffs_transpose_lax,
    custom_call=lambda platform, masks, protos, windows, layout: CustomCall(
        "jaxops_assemble_coeffs_transpose_v1",
        {"layout": LAYOUTS.index(layout)},
        workspace=partial_sums(platform, protos, windows, per_channel=True),
    ),
    keeps_weak_type=False,
)
_def_bilinear(coeffs_transpose)


@coeffs_transpose.def_transpose
def _coeffs_transpose_transpose(
    coeffs: jax.Array, masks: Any, protos: Any, windows: Any, **params: Any
) -> Any:
    if is_linear(masks):
        return assemble_masks(protos, coeffs, windows, sigmoid=False, **params), None, None
    return None, protos_transpose(masks, coeffs, windows, **params), None
