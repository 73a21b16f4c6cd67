"""The run lengths of dense masks. The operands are masks and image sizes."""

import jax

from jaxops._primitives.canvas import Canvas, draw
from jaxops._primitives.definition import Op
from jaxops._primitives.lowering import CustomCall


def _encode_lax(masks: jax.Array, image_sizes: jax.Array, *, canvas: Canvas) -> list[jax.Array]:
    return draw(lambda m, _: m.astype(bool), canvas, (masks,), (), image_sizes, masks.shape[:-2])


encode_rle = Op(
    "encode_rle",
    result=lambda masks, image_sizes, canvas: canvas.results(masks.shape[:-2]),
    batch_rank=lambda masks, image_sizes, canvas: masks.ndim - 3,
    lax_form=_encode_lax,
    custom_call=lambda *avals, canvas: CustomCall("jaxops_encode_rle_v1", {}),
    multiple_results=True,
    keeps_weak_type=False,
)
encode_rle.def_constant()
