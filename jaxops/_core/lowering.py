"""Lowers a primitive to its custom call or to its `lax` form. Only this module builds MLIR."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.core import ShapedArray
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from jaxops._core import gpus
from jaxops._core.custom_call import CustomCall, Kernel, NoKernel, Platform
from jaxops._core.elements import is_narrow_float
from jaxops._core.partitioning import broadcast_to_batch, is_partitioned, sharding_rule, spans
from jaxops.typing import Implementation


@dataclasses.dataclass(frozen=True)
class Forms:
    """The two ways to compute a primitive. Each callable takes its parameters by keyword."""

    name: str
    multiple_results: bool
    lax_form: Callable[..., Any]
    # From the platform and the operands' types.
    custom_call: Callable[..., Kernel]
    # From the operands' types, how many leading axes hold independent examples.
    batch_rank: Callable[..., int]
    # Whether it only moves data, as a pad or a slice does. "auto" then takes its `lax` form.
    only_copies: bool

    def kernel(self, platform: Platform, avals: Sequence[Any], params: Mapping[str, Any]) -> Kernel:
        return self.custom_call(platform, *avals, **params)


def lower(
    forms: Forms,
    platform: Platform | None,
    ctx: mlir.LoweringRuleContext,
    *operands: ir.Value,
    implementation: Implementation | None,
    **params: Any,
) -> Sequence[Any]:
    call = _choose_call(forms, platform, ctx, implementation, params)
    # XLA splits every operand of a custom call along the batch, so it cannot keep one whole.
    if call is None or (call.shares_an_image and is_partitioned(ctx)):
        form = functools.partial(forms.lax_form, **params)
        return _lower_plain(form, ctx, operands, ctx.avals_out, forms.multiple_results)
    assert platform is not None
    return lower_call(call, platform, ctx, operands, forms.batch_rank(*ctx.avals_in, **params))


def _choose_call(
    forms: Forms,
    platform: Platform | None,
    ctx: mlir.LoweringRuleContext,
    implementation: Implementation | None,
    params: Mapping[str, Any],
) -> CustomCall | None:
    if implementation == "xla":
        return None
    kernel: Kernel = NoKernel("this platform, only CPU and CUDA")
    if platform:
        kernel = forms.kernel(platform, ctx.avals_in, params)
    if implementation == "auto" and forms.only_copies and _is_better_fused(kernel, ctx.avals_in[0]):
        return None
    for_export = ctx.module_context.lowering_parameters.for_export
    if platform == "cuda" and (obstacle := gpus.obstacle(for_export)):
        kernel = NoKernel(obstacle)
        if implementation != "ffi":
            _warn_once(f"jaxops is using plain XLA operations, as it has no kernel for {obstacle}.")
    if isinstance(kernel, CustomCall):
        return kernel
    if implementation == "ffi":
        raise ValueError(
            f"{forms.name}: implementation='ffi' needs a kernel, and there is none for "
            f"{kernel.cause}"
        )
    return None


def _is_better_fused(copy: Kernel, first_operand: Any) -> bool:
    """XLA fuses a `lax` form with its neighbours, which a lowering rule cannot see.

    Between elementwise operations a kernel that only copies cannot win that back, at any size. But
    a `lax` form casts narrow floats to their bits and back, and so cannot work on them in place.
    """
    is_in_place = isinstance(copy, CustomCall) and bool(copy.aliases)
    return not (is_in_place and is_narrow_float(first_operand.dtype))


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=1)


def _lower_plain(
    function: Callable[..., Any],
    ctx: mlir.LoweringRuleContext,
    operands: Sequence[Any],
    avals_out: Sequence[Any],
    multiple_results: bool,
) -> Sequence[Any]:
    """Lowers `function` as for one device and default settings, and leaves sharding to XLA."""

    def plain(avals: Sequence[Any]) -> list[ShapedArray]:
        return [ShapedArray(aval.shape, aval.dtype) for aval in avals]

    with (
        jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
    ):
        ctx = ctx.replace(primitive=None, avals_in=plain(ctx.avals_in), avals_out=plain(avals_out))
        return mlir.lower_fun(function, multiple_results=multiple_results)(ctx, *operands)


def _with_new_operands(
    function: Callable[..., Sequence[jax.Array]],
    ctx: mlir.LoweringRuleContext,
    operands: Sequence[Any],
) -> tuple[mlir.LoweringRuleContext, Sequence[Any]]:
    """Lowers `function` of the operands, and returns a context that has its results instead."""
    given: Sequence[Any] = ctx.avals_in
    types = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in given]
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        avals = [ShapedArray(a.shape, a.dtype) for a in jax.eval_shape(function, *types)]
    return ctx.replace(avals_in=avals), _lower_plain(function, ctx, operands, avals, True)


def lower_call(
    call: CustomCall,
    platform: Platform,
    ctx: mlir.LoweringRuleContext,
    operands: Sequence[Any],
    batch_rank: int,
) -> Sequence[Any]:
    avals_out: list[Any] = list(ctx.avals_out)
    batch = avals_out[0].shape[:batch_rank]
    if is_partitioned(ctx) and not all(spans(aval, batch) for aval in ctx.avals_in):
        ctx, operands = _with_new_operands(
            functools.partial(broadcast_to_batch, batch), ctx, operands
        )
    if call.operands:
        ctx, operands = _with_new_operands(call.operands, ctx, operands)
    if platform == "cuda":
        operands = kept_apart(operands)
    avals_in: list[Any] = list(ctx.avals_in)
    while not all(spans(aval, batch) for aval in avals_in):
        batch = batch[:-1]
    if call.workspace is not None:
        avals_out.append(ShapedArray(call.workspace.shape, call.workspace.dtype))

    # These also go into a program for one device, which may be exported and then sharded.
    extra = {"mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(len(batch))})}
    if rule := sharding_rule(batch, *([a.shape for a in side] for side in (avals_in, avals_out))):
        extra["sdy.sharding_rule"] = ir.Attribute.parse(rule)
    attributes = {
        name: value if isinstance(value, float) else np.array(value, np.int64, ndmin=1)
        for name, value in call.attributes.items()
    }
    emit = jax.ffi.ffi_lowering(
        call.target, extra_attributes=extra, operand_output_aliases=call.aliases
    )
    emitted = emit(ctx.replace(avals_out=avals_out), *operands, **attributes)
    results: list[Any] = list(emitted)[: len(ctx.avals_out)]
    # Where two results are written into one array, the same rewrite makes a cycle, and XLA fails.
    return kept_apart(results) if platform == "cuda" and len(results) > 1 else results


def kept_apart(values: Sequence[ir.Value]) -> Sequence[ir.Value]:
    """A call's operands or results, which XLA's GPU compiler cannot put on top of others.

    It turns a slice before a custom call, and an update after it, into offsets in the sliced
    buffer, and does not check that they are disjoint. It does not look through a barrier.
    """
    return [stablehlo.OptimizationBarrierOp([value]).results[0] for value in values]
