"""Resizing `[..., h, w, c]` images, and its transpose. `size` is the result's sides in both.

The image may be followed by its real size `[..., 2]` and its target `[..., 4]`. The resize then
also takes the value `[...]` around the target, and is linear in the image and that value together.
"""

from collections.abc import Sequence
from typing import Any, get_args

import jax
import jax.numpy as jnp

from jaxops._core import native
from jaxops._core.custom_call import CustomCall, Kernel, NoKernel, Platform, opaque_workspace
from jaxops._core.elements import FLOATS, is_whole_bytes, resampled_dtype, sum_dtype
from jaxops._core.op import Op, instantiate, is_linear, is_zero, type_of, zero_tangent
from jaxops._ops.sampling.interpolate import lax_form
from jaxops._ops.sampling.interpolate.lax_form import Sides
from jaxops._ops.sampling.interpolate.runs import Filter, Method, Ratio

MAX_SIDE = 2**23


def result_dtype(dtype: Any, method: Method) -> Any:
    return dtype if method.is_nearest else resampled_dtype(dtype)


def _result_type(image: Any, *others: Any, size: Sides, method: Method, **params: Any) -> Any:
    return (*image.shape[:-3], *size, image.shape[-1]), result_dtype(image.dtype, method)


def _call(
    is_transpose: bool,
    platform: Platform,
    image: Any,
    *placing: Any,
    size: Sides,
    method: Method,
    ratios: Sequence[Ratio],
) -> Kernel:
    if not is_whole_bytes(image.dtype):
        return NoKernel(f"dtype {image.dtype}")
    if is_transpose and image.dtype not in FLOATS:
        return NoKernel(f"sums of dtype {image.dtype}")
    mode = {**method._asdict(), "filter": get_args(Filter).index(method.filter)}
    workspace = None
    if platform == "cuda" and (is_transpose or not method.is_nearest):
        lines = native.cpu.interpolate_lines(
            input=image.shape[-3:-1],
            output=size,
            channels=image.shape[-1],
            real_bytes=sum_dtype(resampled_dtype(image.dtype)).itemsize,
            is_transpose=is_transpose,
            is_placed=bool(placing),
            **mode,
        )
        workspace = opaque_workspace(image.shape[:-3], lines)
    terms = [term for ratio in ratios for term in ratio or (0, 0)]
    target = "jaxops_interpolate_transpose_v1" if is_transpose else "jaxops_interpolate_v1"
    return CustomCall(target, {**mode, "ratios": terms}, workspace)


def _batch_rank(image: Any, *others: Any, **params: Any) -> int:
    return image.ndim - 3


interpolate = Op(
    "interpolate",
    result=_result_type,
    batch_rank=_batch_rank,
    lax_form=lax_form.resize,
    custom_call=lambda *arguments, **params: _call(False, *arguments, **params),
    keeps_weak_type=False,
    lax_form_is_unbatched=True,
)

interpolate_transpose = Op(
    "interpolate_transpose",
    result=_result_type,
    batch_rank=_batch_rank,
    lax_form=lax_form.resize_transpose,
    custom_call=lambda *arguments, **params: _call(True, *arguments, **params),
    keeps_weak_type=False,
    lax_form_is_unbatched=True,
)
interpolate_transpose.def_linear(0)


@interpolate.def_jvp
def _interpolate_jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
    result = interpolate(*primals, **params)
    if all(map(is_zero, tangents)) or not jnp.issubdtype(result.dtype, jnp.inexact):
        return result, zero_tangent(result)
    # An image of bytes has no tangent, though the value around it may.
    is_bytes = primals[0].dtype != result.dtype
    image = jnp.zeros_like(primals[0], result.dtype) if is_bytes else instantiate(tangents[0])
    return result, interpolate(image, *primals[1:3], *map(instantiate, tangents[3:]), **params)


def _sum_around_targets(terms: jax.Array, sizes: jax.Array, targets: jax.Array) -> jax.Array:
    is_inside = (sizes > 0).all(-1)[..., None, None, None]
    x1, y1, x2, y2 = (targets[..., k, None, None, None] for k in range(4))
    for axis, low, high in (terms.ndim - 3, y1, y2), (terms.ndim - 2, x1, x2):
        along = [n if a == axis else 1 for a, n in enumerate(terms.shape)]
        at = jax.lax.broadcasted_iota("int32", along, axis)
        is_inside = is_inside & (low <= at) & (at < high)
    around = jnp.where(is_inside, 0, terms.astype(sum_dtype(terms.dtype)))
    return around.sum((-3, -2, -1)).astype(terms.dtype)


@interpolate.def_transpose
def _interpolate_transpose(
    cotangent: jax.Array, image: Any, *placing: Any, size: Sides, **params: Any
) -> Any:
    cotangents: list[Any] = [None] * (1 + len(placing))
    if is_linear(image):
        sides = type_of(image).shape[-3:-1]
        cotangents[0] = interpolate_transpose(cotangent, *placing[:2], size=sides, **params)
    if placing and is_linear(placing[2]):
        operands = interpolate.agreed((cotangent, *placing[:2]), {}, place_integers=True)
        cotangents[3] = _sum_around_targets(*operands)
    return cotangents


@interpolate_transpose.def_transpose
def _transpose_transpose(
    cotangent: jax.Array, terms: Any, *place: Any, size: Sides, **params: Any
) -> Any:
    zeros = [jnp.zeros(cotangent.shape[:-3], cotangent.dtype)] if place else []
    sides = type_of(terms).shape[-3:-1]
    return interpolate(cotangent, *place, *zeros, size=sides, **params), *[None] * len(place)
