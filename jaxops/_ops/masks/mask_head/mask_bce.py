"""The mask loss, its tangent, and that tangent's transpose.

All three start with the operands `protos, coeffs, windows, targets, target_index`. Derivatives of
the last two, with respect to anything but their linear operands, come from their `lax` forms.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxops._core.batching import over_batch
from jaxops._core.custom_call import CustomCall, Platform
from jaxops._core.elements import sum_dtype
from jaxops._core.op import Op, instantiate, is_linear, is_zero, zero_tangent
from jaxops._ops.masks.logits import (
    contract,
    contract_pixels,
    dense_logits,
    head_batch_rank,
    without_padding,
)
from jaxops._ops.masks.mask_head.workspace import partial_sums
from jaxops._ops.masks.pixels import zero_outside

_BAND_LOGITS = 2**17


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
    take = over_batch(functools.partial(jnp.take, axis=0, mode="clip"), index.ndim - 1)
    present = _same_integer(nearest, index)[..., None, None]
    return jnp.where(present, take(targets, nearest).astype(dtype), 0)


class _Loss(NamedTuple):
    """The operands with which all three primitives start, or their tangents."""

    protos: Any
    coeffs: Any
    windows: Any
    targets: Any
    index: Any

    def unpadded(self, per_instance: jax.Array) -> jax.Array:
        return without_padding(per_instance, self.windows, self.protos.shape[-3:-1])


def _split(operands: Sequence[Any]) -> tuple[_Loss, Sequence[Any]]:
    """The loss's operands, and those after them, in which the primitive is linear."""
    count = len(_Loss._fields)
    return _Loss(*operands[:count]), operands[count:]


_NO_COTANGENTS = _Loss(None, None, None, None, None)


def _logits_and_targets(loss: _Loss) -> tuple[jax.Array, jax.Array]:
    logits = dense_logits(loss.protos, loss.unpadded(loss.coeffs))
    return logits, _dense_targets(loss.targets, loss.index, logits.dtype)


def _slopes(loss: _Loss) -> jax.Array:
    """sigmoid(z) - t inside the windows, arranged so that a correct logit cancels nothing."""
    z, t = _logits_and_targets(loss)
    tail = jax.nn.sigmoid(jnp.where(z > 0, -z, z))
    return zero_outside(jnp.where(z > 0, (1 - t) - tail, tail - t), loss.windows)


def _window_sums(terms: jax.Array, windows: jax.Array) -> jax.Array:
    """Row by row, which loses less to rounding. Without the barrier, XLA would merge the sums."""
    return jax.lax.optimization_barrier(zero_outside(terms, windows).sum(-1)).sum(-1)


def _loss_lax(loss: _Loss) -> jax.Array:
    z, t = _logits_and_targets(loss)
    terms = ((z > 0) - t) * z + jnp.log1p(jnp.exp(-jnp.abs(z)))
    return _window_sums(terms, loss.windows)


def _tangent_lax(loss: _Loss, dprotos: jax.Array, dcoeffs: jax.Array) -> jax.Array:
    coeffs, dcoeffs = loss.unpadded(loss.coeffs), loss.unpadded(dcoeffs)
    dlogits = dense_logits(dprotos, coeffs) + dense_logits(loss.protos, dcoeffs)
    return _window_sums(_slopes(loss) * dlogits, loss.windows)


def _gradient_lax(loss: _Loss, weights: jax.Array) -> list[jax.Array]:
    weights = loss.unpadded(weights[..., None])[..., None]
    slopes = zero_outside(_slopes(loss) * weights, loss.windows)
    dprotos = contract("...nhw,...nk->...hwk", slopes, loss.unpadded(loss.coeffs))
    dcoeffs = loss.unpadded(contract_pixels(slopes, loss.protos))
    return [dprotos.astype(loss.protos.dtype), dcoeffs]


def _rounded(result: Any) -> Any:
    """The gradient of the coefficients stays in the dtype of sums until it is complete."""
    return [result[0], result[1].astype(result[0].dtype)] if isinstance(result, list) else result


def _in_bands(lax_form: Callable[..., Any], loss: _Loss, *linear: jax.Array) -> Any:
    """Applies a form to bands of rows, so that only one band's dense logits are held.

    A loop over images would serve as well, but could not be sharded along them.
    """
    *_, height, width, _ = loss.protos.shape
    row_logits = width * loss.coeffs.shape[-2]
    if not isinstance(height * row_logits, int) or height * row_logits <= _BAND_LOGITS:
        return lax_form(loss, *linear)
    rows, axis = max(_BAND_LOGITS // row_logits, 1), loss.protos.ndim - 3

    def add_band(top: Any, rows: int, totals: Any) -> Any:
        def cut(x: jax.Array, axis: int) -> jax.Array:
            return jax.lax.dynamic_slice_in_dim(x, top, rows, axis)

        band = loss._replace(
            protos=cut(loss.protos, axis),
            windows=jnp.maximum(loss.windows, 0) - top * jnp.array([0, 1, 0, 1], "int32"),
            targets=cut(loss.targets, loss.targets.ndim - 2),
        )
        parts = lax_form(band, *(cut(x, axis) if x.ndim == axis + 3 else x for x in linear))

        def add(total: jax.Array, part: jax.Array) -> jax.Array:
            if part.ndim < axis + 3:
                return total + part
            return jax.lax.dynamic_update_slice_in_dim(total, part, top, axis)

        return jax.tree.map(add, totals, parts)

    totals = jax.tree.map(jnp.zeros_like, jax.eval_shape(lax_form, loss, *linear))
    totals = jax.lax.fori_loop(
        jnp.int32(0), jnp.int32(height // rows), lambda i, t: add_band(i * rows, rows, t), totals
    )
    rest = height % rows
    return add_band(height - rest, rest, totals) if rest else totals


def _define(name: str, lax_form: Callable[..., Any], is_gradient: bool = False) -> Op:
    def result(protos: Any, coeffs: Any, *others: Any) -> Any:
        if is_gradient:
            return [(protos.shape, protos.dtype), (coeffs.shape, coeffs.dtype)]
        return coeffs.shape[:-1], sum_dtype(protos.dtype)

    def custom_call(
        platform: Platform, protos: Any, coeffs: Any, windows: Any, *others: Any
    ) -> CustomCall:
        workspace = partial_sums(platform, protos, windows, per_channel=is_gradient)
        return CustomCall(f"jaxops_{name}_v1", {}, workspace=workspace)

    def from_operands(*operands: jax.Array) -> Any:
        loss, linear = _split(operands)
        return _rounded(_in_bands(lax_form, loss, *linear))

    return Op(
        name,
        result=result,
        batch_rank=head_batch_rank,
        lax_form=from_operands,
        custom_call=custom_call,
        multiple_results=is_gradient,
        keeps_weak_type=False,
    )


mask_bce = _define("mask_bce", _loss_lax)
mask_bce_tangent = _define("mask_bce_tangent", _tangent_lax)
mask_bce_gradient = _define("mask_bce_gradient", _gradient_lax, is_gradient=True)


@mask_bce.def_jvp
def _loss_jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
    losses, (dprotos, dcoeffs, *_) = mask_bce(*primals, **params), tangents
    if is_zero(dprotos) and is_zero(dcoeffs):
        return losses, zero_tangent(losses)
    return losses, mask_bce_tangent(*primals, instantiate(dprotos), instantiate(dcoeffs), **params)


@mask_bce_tangent.def_transpose
def _tangent_transpose(weights: jax.Array, *operands: Any, **params: Any) -> Any:
    loss, tangents = _split(operands)
    pairs = zip(mask_bce_gradient(*loss, weights, **params), tangents, strict=True)
    return [*_NO_COTANGENTS, *(gradient if is_linear(t) else None for gradient, t in pairs)]


@mask_bce_gradient.def_transpose
def _gradient_transpose(cotangents: Sequence[jax.Array], *operands: Any, **params: Any) -> Any:
    loss, _ = _split(operands)
    return [*_NO_COTANGENTS, mask_bce_tangent(*loss, *cotangents, **params)]


def _def_second_order(op: Op, lax_form: Callable[..., Any]) -> None:
    def jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
        result, terms = op(*primals, **params), []
        loss, linear = _split(op.agreed(primals, {}, place_integers=True))
        dloss, dlinear = _split(tangents)
        if not all(map(is_zero, dlinear)):
            terms.append(op(*loss, *map(instantiate, dlinear), **params))
        if not (is_zero(dloss.protos) and is_zero(dloss.coeffs)):

            def of_head(protos: jax.Array, coeffs: jax.Array) -> Any:
                return _rounded(lax_form(loss._replace(protos=protos, coeffs=coeffs), *linear))

            dhead = instantiate(dloss.protos), instantiate(dloss.coeffs)
            with jax.numpy_dtype_promotion("standard"):
                terms.append(jax.jvp(of_head, (loss.protos, loss.coeffs), dhead)[1])
        if not terms:
            return result, jax.tree.map(zero_tangent, result)
        return result, jax.tree.map(lambda first, *rest: sum(rest, first), *terms)

    op.def_jvp(jvp)


_def_second_order(mask_bce_tangent, _tangent_lax)
_def_second_order(mask_bce_gradient, _gradient_lax)
