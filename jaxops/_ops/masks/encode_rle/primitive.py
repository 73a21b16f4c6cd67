"""The run lengths of dense masks. The operands are masks and image sizes."""

from typing import Any

import jax

from jaxops._core.custom_call import CustomCall, Platform
from jaxops._core.op import Op
from jaxops._ops.masks.canvas import Canvas, draw

# On CUDA, each strip of so many columns has a block, up to so many for one mask.
_STRIP, _MAX_PARTS = 64, 256


def _encode_lax(masks: jax.Array, image_size: jax.Array, *, canvas: Canvas) -> list[jax.Array]:
    return draw(lambda some: some.astype(bool), canvas, (masks,), image_size)


def _encode_call(platform: Platform, masks: Any, image_sizes: Any, *, canvas: Canvas) -> CustomCall:
    if platform == "cpu":
        return CustomCall("jaxops_encode_rle_v1", {})
    parts = jax.core.min_dim(jax.core.max_dim(-(-masks.shape[-1] // _STRIP), 1), _MAX_PARTS)
    tallies = jax.ShapeDtypeStruct((*masks.shape[:-2], parts, 2), "int32")
    return CustomCall("jaxops_encode_rle_v2", {}, workspace=tallies)


encode_rle = Op(
    "encode_rle",
    result=lambda masks, image_sizes, canvas: canvas.results(masks.shape[:-2]),
    batch_rank=lambda masks, image_sizes, canvas: masks.ndim - 3,
    lax_form=_encode_lax,
    custom_call=_encode_call,
    multiple_results=True,
    keeps_weak_type=False,
    lax_form_is_unbatched=True,
)
encode_rle.def_constant()
