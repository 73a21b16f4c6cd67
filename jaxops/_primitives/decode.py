"""Decoding logits to binary masks at another size. The operand after `windows` is optional."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._primitives.bilinear import stretch
from jaxops._primitives.definition import Op, Shape, zero_tangent
from jaxops._primitives.elements import sum_dtype
from jaxops._primitives.logits import dense_logits, head_batch_rank
from jaxops._primitives.lowering import CustomCall
from jaxops._primitives.windows import inside_windows, zero_outside

OUTPUTS = ("bool", "packed", "labels")


class Decoding(NamedTuple):
    size: tuple[int, int]
    crop_before: bool
    sigmoid: bool
    threshold: float
    output: str


def _decode_result(protos: Any, coeffs: Any, *others: Any, how: Decoding) -> tuple[Shape, Any]:
    (*batch, n, _), (height, width) = coeffs.shape, how.size
    if how.output == "labels":
        return (*batch, height, width), jnp.dtype("int32")
    if how.output == "packed":
        return (*batch, n, height, -(-width // 8)), jnp.dtype("uint8")
    return (*batch, n, height, width), jnp.dtype(bool)


def _decode_image(
    protos: jax.Array, coeffs: jax.Array, windows: jax.Array, *source: jax.Array, how: Decoding
) -> jax.Array:
    height, width, _ = protos.shape
    xp = np if all(isinstance(size, int) for size in (height, width, *how.size)) else jnp
    corners = source[0] if source else xp.array([0, 0, width, height], sum_dtype(protos.dtype))
    values = dense_logits(protos, coeffs)
    values = jax.nn.sigmoid(values) if how.sigmoid else values
    values = zero_outside(values, windows) if how.crop_before else values
    values = stretch(values, corners[0], corners[2], how.size[1], axis=2)
    values = stretch(values, corners[1], corners[3], how.size[0], axis=1)
    masks = (values > how.threshold) & jnp.isfinite(corners).all()
    masks = masks if how.crop_before else masks & inside_windows(windows, how.size)
    if how.output == "labels":
        n = masks.shape[0]
        lowest = jnp.where(masks, lax.broadcasted_iota("int32", masks.shape, 0), n).min(0)
        return jnp.where(lowest == n, 0, lowest + 1)
    return jnp.packbits(masks, axis=-1) if how.output == "packed" else masks


def _decode_lax(*operands: jax.Array, how: Decoding) -> jax.Array:
    shape, dtype = _decode_result(*operands, how=how)
    if 0 in shape or operands[1].shape[-2] == 0:
        return jnp.zeros(shape, dtype)
    decode: Callable[..., jax.Array] = functools.partial(_decode_image, how=how)
    for _ in operands[1].shape[:-2]:
        decode = jax.vmap(decode)
    return decode(*operands)


decode_masks = Op(
    "decode_masks",
    result=_decode_result,
    batch_rank=head_batch_rank,
    lax_form=_decode_lax,
    custom_call=lambda *avals, how: CustomCall(
        "jaxops_decode_v1", {**how._asdict(), "output": OUTPUTS.index(how.output)}
    ),
    keeps_weak_type=False,
)


@decode_masks.def_jvp
def _decode_jvp(primals: Any, tangents: Any, **params: Any) -> Any:
    masks = decode_masks(*primals, **params)
    return masks, zero_tangent(masks)
