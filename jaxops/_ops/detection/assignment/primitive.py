"""Linear assignment. The operands are the costs, the valid rows and the valid columns."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxops._core.custom_call import CustomCall, Platform
from jaxops._core.op import Op
from jaxops._ops.detection.assignment.lax_form import assign

# On CUDA, a problem with a longer side than this needs so many words for each row or column.
_MAX_SHARED_SIDE, _WORDS = 1024, 11


def _assign_call(platform: Platform, costs: Any, *valid: Any, maximize: bool) -> CustomCall:
    side = jax.core.max_dim(*costs.shape[-2:])
    needs_none = platform == "cpu" or (isinstance(side, int) and side <= _MAX_SHARED_SIDE)
    # A call with an empty result has no sharding rule, so one word is the least.
    words = 1 if needs_none else _WORDS * side + 1
    workspace = jax.ShapeDtypeStruct((*costs.shape[:-2], words), "int32")
    return CustomCall("jaxops_assignment_v1", {"maximize": maximize}, workspace=workspace)


linear_assignment = Op(
    "linear_assignment",
    result=lambda costs, *valid, maximize: [(side.shape, jnp.dtype("int32")) for side in valid],
    batch_rank=lambda costs, *valid, maximize: costs.ndim - 2,
    lax_form=assign,
    custom_call=_assign_call,
    multiple_results=True,
    keeps_weak_type=False,
    lax_form_is_unbatched=True,
)
linear_assignment.def_constant()
