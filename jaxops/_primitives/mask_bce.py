"""The mask loss, its tangent, and that tangent's transpose.

All three start with the operands `protos, coeffs, windows, targets, target_index`. Derivatives of
the last two, with respect to anything but their linear operands, come from their `lax` forms.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxops._primitives.definition import Op, instantiate, is_linear, is_zero, zero_tangent
from jaxops._primitives.elements import sum_dtype
from jaxops._primitives.logits import (
    contract,
    dense_logits,
    head_batch_rank,
    partial_sums,
    without_padding,
)
from jaxops._primitives.lowering import CustomCall
from jaxops._primitives.windows import inside_windows, zero_outside


def _same_integer(a: jax.Array, b: jax.Array) -> jax.Array:
    """Equality between any two integer dtypes, which promotion would not keep exact."""
    return (a == b.astype(a.dtype)) & (a.astype(b.dtype) == b) & ((a < 0) == (b < 0))


def _dense_targets(targets: jax.Array, index: jax.Array, dtype: Any) -> jax.Array:
    if targets.ndim == index.ndim + 1:
        return _same_integer(targets[..., None, :, :], index[..., None, None]).astype(dtype)
    planes = targets.shape[-3]
    if planes == 0:
        return jnp.zeros((*index.shape, *targets.shape[-2:]), dtype)
    nearest = jnp.clip(index.astype("int32"), 0, planes - 1)
    take: Callable[..., jax.Array] = functools.partial(jnp.take, axis=0, mode="clip")
    for _ in index.shape[:-1]:
        take = jax.vmap(take)
    present = _same_integer(nearest, index)[..., None, None]
    return jnp.where(present, take(targets, nearest).astype(dtype), 0)


def _logits_and_targets(*operands: jax.Array) -> tuple[jax.Array, jax.Array]:
    protos, coeffs, windows, targets, index = operands
    logits = dense_logits(protos, without_padding(coeffs, windows, protos.shape[-3:-1]))
    return logits, _dense_targets(targets, index, logits.dtype)


def _slopes(*operands: jax.Array) -> jax.Array:
    """sigmoid(z) - t inside the windows, arranged so that a correct logit cancels nothing."""
    z, t = _logits_and_targets(*operands)
    tail = jax.nn.sigmoid(jnp.where(z > 0, -z, z))
    return zero_outside(jnp.where(z > 0, (1 - t) - tail, tail - t), operands[2])


def _loss_lax(*operands: jax.Array) -> jax.Array:
    z, t = _logits_and_targets(*operands)
    terms = ((z > 0) - t) * z + jnp.log1p(jnp.exp(-jnp.abs(z)))
    return zero_outside(terms, operands[2]).sum((-2, -1))


def _tangent_lax(*operands: jax.Array) -> jax.Array:
    protos, coeffs, windows, _, _, dprotos, dcoeffs = operands
    coeffs, dcoeffs = (without_padding(c, windows, protos.shape[-3:-1]) for c in (coeffs, dcoeffs))
    dlogits = dense_logits(dprotos, coeffs) + dense_logits(protos, dcoeffs)
    return zero_outside(_slopes(*operands[:5]) * dlogits, windows).sum((-2, -1))


def _gradient_lax(*operands: jax.Array) -> list[jax.Array]:
    protos, coeffs, windows, _, _, weights = operands
    size = protos.shape[-3:-1]
    weights = without_padding(weights[..., None], windows, size)[..., None]
    slopes = jnp.where(inside_windows(windows, size), _slopes(*operands[:5]) * weights, 0)
    dprotos = contract("...nhw,...nk->...hwk", slopes, without_padding(coeffs, windows, size))
    dcoeffs = without_padding(contract("...nhw,...hwk->...nk", slopes, protos), windows, size)
    return [dprotos.astype(protos.dtype), dcoeffs.astype(protos.dtype)]


def _define(name: str, lax_form: Callable[..., Any], is_gradient: bool = False) -> Op:
    def result(protos: Any, coeffs: Any, *others: Any) -> Any:
        if is_gradient:
            return [(protos.shape, protos.dtype), (coeffs.shape, coeffs.dtype)]
        return coeffs.shape[:-1], sum_dtype(protos.dtype)

    def custom_call(protos: Any, coeffs: Any, windows: Any, *others: Any) -> CustomCall:
        workspace = partial_sums(protos, windows, per_channel=is_gradient)
        return CustomCall(f"jaxops_{name}_v1", {}, workspace=workspace)

    return Op(
        name,
        result=result,
        batch_rank=head_batch_rank,
        lax_form=lax_form,
        custom_call=custom_call,
        multiple_results=is_gradient,
        keeps_weak_type=False,
    )


mask_bce = _define("mask_bce", _loss_lax)
mask_bce_tangent = _define("mask_bce_tangent", _tangent_lax)
mask_bce_gradient = _define("mask_bce_gradient", _gradient_lax, is_gradient=True)


@mask_bce.def_jvp
def _loss_jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
    losses = mask_bce(*primals, **params)
    if all(map(is_zero, tangents[:2])):
        return losses, zero_tangent(losses)
    return losses, mask_bce_tangent(*primals, *map(instantiate, tangents[:2]), **params)


@mask_bce_tangent.def_transpose
def _tangent_transpose(weights: jax.Array, *operands: Any, **params: Any) -> Any:
    gradients = mask_bce_gradient(*operands[:5], weights, **params)
    pairs = zip(gradients, operands[5:], strict=True)
    return [None] * 5 + [gradient if is_linear(operand) else None for gradient, operand in pairs]


@mask_bce_gradient.def_transpose
def _gradient_transpose(cotangents: Sequence[jax.Array], *operands: Any, **params: Any) -> Any:
    return [None] * 5 + [mask_bce_tangent(*operands[:5], *cotangents, **params)]


def _def_second_order(op: Op, lax_form: Callable[..., Any]) -> None:
    def jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
        result, terms = op(*primals, **params), []
        if not all(map(is_zero, tangents[5:])):
            terms.append(op(*primals[:5], *map(instantiate, tangents[5:]), **params))
        if not all(map(is_zero, tangents[:2])):
            head, dhead = tuple(primals[:2]), tuple(map(instantiate, tangents[:2]))
            with jax.numpy_dtype_promotion("standard"):
                terms.append(jax.jvp(lambda *h: lax_form(*h, *primals[2:]), head, dhead)[1])
        if not terms:
            return result, jax.tree.map(zero_tangent, result)
        return result, jax.tree.map(lambda first, *rest: sum(rest, first), *terms)

    op.def_jvp(jvp)


_def_second_order(mask_bce_tangent, _tangent_lax)
_def_second_order(mask_bce_gradient, _gradient_lax)
