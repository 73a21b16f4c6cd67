"""Decoding logits to binary masks at another size.

The operands are protos, coeffs, windows, the image sizes if `decoding.sized`, and an optional
source.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.custom_call import CustomCall, Platform
from jaxops._core.elements import sum_dtype
from jaxops._core.op import Op
from jaxops._ops.masks.bilinear import stretch
from jaxops._ops.masks.canvas import Canvas, draw
from jaxops._ops.masks.logits import dense_logits, head_batch_rank
from jaxops._ops.masks.pixels import inside_windows, zero_outside


class Decoding(NamedTuple):
    canvas: Canvas
    sized: bool
    crop_before: bool
    sigmoid: bool
    threshold: float


def _image_masks(
    coeffs: jax.Array,
    windows: jax.Array,
    protos: jax.Array,
    source: Any,
    image_size: Any,
    decoding: Decoding,
) -> jax.Array:
    (height, width, _), size = protos.shape, decoding.canvas.size
    if source is None:
        is_static = image_size is None and all(isinstance(n, int) for n in (height, width, *size))
        source = (np if is_static else jnp).array([0, 0, width, height], sum_dtype(protos.dtype))
    spans = size if image_size is None else image_size
    values = dense_logits(protos, coeffs)
    values = jax.nn.sigmoid(values) if decoding.sigmoid else values
    values = zero_outside(values, windows) if decoding.crop_before else values
    values = stretch(values, source[0], source[2], spans[1], size[1], axis=2)
    values = stretch(values, source[1], source[3], spans[0], size[0], axis=1)
    masks = (values > decoding.threshold) & jnp.isfinite(source).all()
    return masks if decoding.crop_before else masks & inside_windows(windows, size)


def _decode_lax(
    protos: jax.Array, coeffs: jax.Array, windows: jax.Array, *optional: Any, decoding: Decoding
) -> list[jax.Array]:
    image_size, source = None, None
    if decoding.sized:
        image_size, optional = optional[0], optional[1:]
    if optional:
        (source,) = optional
    masks_of = functools.partial(
        _image_masks, protos=protos, source=source, image_size=image_size, decoding=decoding
    )
    return draw(masks_of, decoding.canvas, (coeffs, windows), image_size)


def _decode_call(
    platform: Platform, protos: Any, coeffs: Any, *others: Any, decoding: Decoding
) -> CustomCall:
    return decoding.canvas.call(
        platform,
        "jaxops_decode_v2" if decoding.sized else "jaxops_decode_v1",
        coeffs.shape[:-1],
        crop_before=decoding.crop_before,
        sigmoid=decoding.sigmoid,
        threshold=decoding.threshold,
    )


decode_masks = Op(
    "decode_masks",
    result=lambda protos, coeffs, *others, decoding: decoding.canvas.results(coeffs.shape[:-1]),
    batch_rank=head_batch_rank,
    lax_form=_decode_lax,
    custom_call=_decode_call,
    multiple_results=True,
    keeps_weak_type=False,
    lax_form_is_unbatched=True,
)
decode_masks.def_constant()
