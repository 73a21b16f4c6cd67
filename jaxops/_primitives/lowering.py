"""Lowers a primitive to its custom call or to its `lax` form. Only this module builds MLIR."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import ShapedArray
from jax.extend.mlir import ir
from jax.interpreters import mlir

from jaxops._primitives import native


@dataclasses.dataclass(frozen=True)
class CustomCall:
    target: str
    # A float is passed as one, and everything else as an int64 array.
    attributes: Mapping[str, Any]
    # The shape of a scratch result for a platform, given after the primitive's own results.
    workspace: Callable[[str], tuple[tuple[int, ...], Any]] | None = None
    aliases: Mapping[int, int] | None = None
    # An operand or result has a batch axis of size 1 that is far too large to repeat.
    shares_an_image: bool = False


@dataclasses.dataclass(frozen=True)
class Forms:
    """The two ways to compute a primitive. Each callable takes its parameters by keyword."""

    name: str
    multiple_results: bool
    lax_form: Callable[..., Any]
    # From the operands' types, the call, or why there is no kernel for them.
    custom_call: Callable[..., CustomCall | str]
    # From the operands' types, how many leading axes hold independent examples.
    batch_rank: Callable[..., int]


# Kernels that the tests run on the CPU platform in place of the CPU's own: the implementation's
# name, and the prefix of its targets. They are lowered as for CUDA.
stand_ins: dict[str, str] = {}


def lower(
    forms: Forms,
    platform: str | None,
    ctx: mlir.LoweringRuleContext,
    *operands: ir.Value,
    implementation: str | None,
    **params: Any,
) -> Sequence[Any]:
    call = None
    if implementation != "xla":
        call = _choose_call(forms, platform, ctx.avals_in, implementation, params)
    # XLA splits every operand of a custom call along the batch, so it cannot keep one whole.
    if call is None or (call.shares_an_image and _is_partitioned(ctx)):
        form = functools.partial(forms.lax_form, **params)
        return _lower_plain(form, ctx, operands, ctx.avals_out, forms.multiple_results)
    if implementation in stand_ins:
        call = dataclasses.replace(call, target=stand_ins[implementation] + call.target)
        platform = "cuda"
    assert platform is not None
    return _lower_call(call, platform, ctx, operands, forms.batch_rank(*ctx.avals_in, **params))


def _choose_call(
    forms: Forms,
    platform: str | None,
    avals: Sequence[Any],
    implementation: str | None,
    params: Mapping[str, Any],
) -> CustomCall | None:
    call = forms.custom_call(*avals, **params) if platform else "this platform, only CPU and CUDA"
    if platform == "cuda" and not native.cuda:
        call = "CUDA in this build. Reinstall with nvcc on the PATH, or with JAXOPS_CUDA=PYPI set"
        if implementation is None:
            _warn_once(f"jaxops is using plain XLA operations, as it has no kernel for {call}.")
    if isinstance(call, CustomCall):
        return call
    if implementation is not None:
        raise ValueError(
            f"{forms.name}: implementation={implementation!r} needs a kernel, "
            f"and there is none for {call}"
        )
    return None


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=1)


def _is_partitioned(ctx: mlir.LoweringRuleContext) -> bool:
    """Whether XLA may split this operation across devices."""
    context = ctx.module_context.axis_context
    if isinstance(context, mlir.SPMDAxisContext):
        sizes = context.mesh.shape
        return any(sizes[name] > 1 for name in sizes if name not in context.manual_axes)
    return isinstance(context, mlir.ShardingContext) and context.num_devices > 1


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


def _lower_call(
    call: CustomCall,
    platform: str,
    ctx: mlir.LoweringRuleContext,
    operands: Sequence[Any],
    batch_rank: int,
) -> Sequence[Any]:
    avals_in: list[Any] = list(ctx.avals_in)
    avals_out: list[Any] = list(ctx.avals_out)
    batch = avals_out[0].shape[:batch_rank]
    if _is_partitioned(ctx) and not all(_spans(aval, batch) for aval in avals_in):
        spread = functools.partial(_spread_over, batch)
        plain = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in avals_in]
        avals_in = [ShapedArray(a.shape, a.dtype) for a in jax.eval_shape(spread, *plain)]
        operands = _lower_plain(spread, ctx, operands, avals_in, multiple_results=True)
    while not all(_spans(aval, batch) for aval in avals_in):
        batch = batch[:-1]
    if call.workspace:
        avals_out.append(ShapedArray(*call.workspace(platform)))

    # These also go into a program for one device, which may be exported and then sharded.
    extra = {"mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(len(batch))})}
    shapes = [[aval.shape for aval in avals] for avals in (avals_in, avals_out)]
    if all(isinstance(n, int) and n > 0 for side in shapes for shape in side for n in shape):
        extra["sdy.sharding_rule"] = ir.Attribute.parse(_sharding_rule(batch, *shapes))
    attributes = {
        name: value if isinstance(value, float) else np.array(value, np.int64, ndmin=1)
        for name, value in call.attributes.items()
    }
    rule = jax.ffi.ffi_lowering(
        call.target, extra_attributes=extra, operand_output_aliases=call.aliases
    )
    results = rule(ctx.replace(avals_in=avals_in, avals_out=avals_out), *operands, **attributes)
    return list(results)[: len(ctx.avals_out)]


def _spans(aval: Any, batch: tuple[int, ...]) -> bool:
    """Whether an operand can be split along `batch`. A scalar never is, which is also right."""
    return aval.ndim == 0 or aval.shape[: len(batch)] == batch


def _spread_over(batch: tuple[int, ...], *operands: jax.Array) -> list[jax.Array]:
    """Gives per-example operands, and broadcast ones, every batch axis in full."""

    def spread(x: jax.Array) -> jax.Array:
        x = x.reshape(x.shape + (1,) * (len(batch) - x.ndim))
        return jnp.broadcast_to(x, batch + x.shape[len(batch) :])

    return [spread(x) if x.ndim else x for x in operands]


def _sharding_rule(
    batch: tuple[int, ...], operands: list[tuple[int, ...]], results: list[tuple[int, ...]]
) -> str:
    """Shardy's rule for a call whose batch axes may be split and whose other axes may not."""
    sizes = list(batch)

    def name(factor: int) -> str:
        return chr(ord("i") + factor) if factor < 18 else f"z_{factor - 17}"

    def factors(shape: tuple[int, ...]) -> str:
        own = range(len(sizes), len(sizes) + len(shape[len(batch) :]))
        sizes.extend(shape[len(batch) :])
        return f"[{', '.join(map(name, [*range(len(batch)), *own][: len(shape)]))}]"

    mapping = "->".join(f"({', '.join(map(factors, side))})" for side in (operands, results))
    listed = ", ".join(f"{name(factor)}={size}" for factor, size in enumerate(sizes))
    whole = ", ".join(map(name, range(len(batch), len(sizes))))
    replicated = f" need_replication={{{whole}}}" if whole else ""
    return f"#sdy.op_sharding_rule<{mapping} {{{listed}}}{replicated}, custom>"
