"""The IoU of masks. The operands are those of the first list, those of the second, and `crowd`."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxops._core import native
from jaxops._core.custom_call import CustomCall, Platform, opaque_workspace
from jaxops._core.op import Op
from jaxops._ops.masks.mask_iou.lax_form import ious


def _parts(operands: Sequence[Any], is_a_encoded: bool) -> tuple[Any, Any, Any]:
    middle = 3 if is_a_encoded else 1
    return operands[:middle], operands[middle:-1], operands[-1]


def _type(*operands: Any, is_a_encoded: bool) -> Any:
    *batch, m = operands[-1].shape
    return (*batch, operands[0].shape[len(batch)], m), jnp.dtype("float32")


def _iou_lax(*operands: jax.Array, is_a_encoded: bool) -> jax.Array:
    return ious(*_parts(operands, is_a_encoded))


def _call(platform: Platform, *operands: Any, is_a_encoded: bool) -> CustomCall:
    a, b, crowd = _parts(operands, is_a_encoded)
    batch, workspace = crowd.shape[:-1], None
    if platform == "cuda":
        lines = native.cpu.mask_iou_lines(*(own[0].shape[len(batch) :] for own in (a, b)))
        workspace = opaque_workspace(batch, lines)
    attributes = {"is_a_encoded": is_a_encoded, "is_b_encoded": len(b) > 1}
    return CustomCall("jaxops_mask_iou_v1", attributes, workspace)


mask_iou = Op(
    "mask_iou",
    result=_type,
    batch_rank=lambda *operands, is_a_encoded: operands[-1].ndim - 1,
    lax_form=_iou_lax,
    custom_call=_call,
    keeps_weak_type=False,
    lax_form_is_unbatched=True,
)
mask_iou.def_constant()
