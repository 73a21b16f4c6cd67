"""Defines primitives.

Every primitive treats some leading axes as a batch, and its parameters speak only of the axes
after those. So `vmap` adds a leading axis and binds again, and sharding splits those axes.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.core import ShapedArray, Tracer
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from jaxops._core import lowering, meshes
from jaxops._core.batching import Batcher, as_more_items, over_batch
from jaxops._core.custom_call import Kernel, NoKernel
from jaxops._core.public import with_own_constants
from jaxops.typing import Implementation

Shape = tuple[int, ...]
Rule = Callable[..., Any]

is_linear = ad.is_undefined_primal
instantiate = ad.instantiate_zeros

# Handlers refuse more. XLA itself aborts the process on a size that overflows int64.
MAX_BYTES = 2**59


def is_zero(tangent: Any) -> bool:
    return type(tangent) is ad.Zero


def type_of(operand: Any) -> Any:
    """The type of an operand in a transpose rule, whether or not its value is known."""
    return operand.aval if is_linear(operand) else jax.typeof(operand)


def zero_tangent(primal: jax.Array) -> Any:
    return ad.Zero(jax.typeof(primal).to_tangent_aval())


def require_addressable(name: str, shape: Shape, dtype: Any) -> None:
    known = [size for size in shape if isinstance(size, int) and size > 0]
    if math.prod(known) * dtype.itemsize > MAX_BYTES:
        raise ValueError(f"{name}: the result must be at most 2**59 bytes, got shape {shape}")


def for_these_operands(
    implementation: Implementation | None, *operands: Any
) -> Implementation | None:
    """An eager call is a program of its own, in which "auto" has nothing to fuse a copy with.

    An `Op` applies this itself. A public function must, before it enters a `jit` of its own.
    """
    is_eager = implementation == "auto" and not any(isinstance(x, Tracer) for x in operands)
    return None if is_eager else implementation


def _no_kernel(*arguments: Any, **params: Any) -> Kernel:
    return NoKernel("this operation")


def _own(params: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if name != "implementation"}


class Op:
    """A primitive. Calling it binds, once the operands agree on how they are sharded.

    `result` maps the operands' types to the shape and dtype of the result, or to a list of those.
    With `lax_form_is_unbatched`, the `lax` form takes one batch element, and is mapped over the
    batch axes here. The other arguments are described by `lowering.Forms`. With no `custom_call` it
    is plain JAX, whose loops and scatters need not mind how the batch is sharded.
    """

    def __init__(
        self,
        name: str,
        *,
        result: Callable[..., Any],
        batch_rank: Callable[..., int],
        lax_form: Callable[..., Any],
        custom_call: Callable[..., Kernel] = _no_kernel,
        multiple_results: bool = False,
        keeps_weak_type: bool = True,
        lax_form_is_unbatched: bool = False,
        only_copies: bool = False,
    ) -> None:
        self._result, self._batch_rank = result, batch_rank
        self._keeps_weak_type = keeps_weak_type
        self.primitive = primitive = Primitive(name)
        primitive.multiple_results = multiple_results
        primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
        primitive.def_abstract_eval(self._abstract_eval)
        if lax_form_is_unbatched:
            lax_form = functools.partial(self._over_batch, lax_form)
        forms = lowering.Forms(
            name, multiple_results, lax_form, custom_call, batch_rank, only_copies
        )
        for platform in (None, "cpu", "cuda"):
            rule = functools.partial(lowering.lower, forms, platform)
            mlir.register_lowering(primitive, rule, platform=platform)
        self.def_batching(self._batch_every_operand)

    def __call__(self, *operands: Any, implementation: Implementation | None, **params: Any) -> Any:
        operands = self.agreed(operands, params, place_integers=False)
        implementation = for_these_operands(implementation, *operands)
        return self.primitive.bind(*operands, implementation=implementation, **params)

    def agreed(
        self, operands: Sequence[Any], params: Mapping[str, Any], place_integers: bool
    ) -> tuple[Any, ...]:
        """Gives operands one batch sharding and one set of varying axes.

        Unplaced integers have no cotangent, and XLA splits them where they are used. So a
        primitive leaves them as they are, and only `jnp` code needs `place_integers`.
        """
        avals = [jax.typeof(x) for x in operands]
        if all(aval.sharding.mesh.empty for aval in avals):
            return tuple(operands)
        return meshes.agree(operands, avals, self._batch_rank(*avals, **params), place_integers)

    def def_jvp(self, rule: Rule) -> Rule:
        ad.primitive_jvps[self.primitive] = rule
        return rule

    def def_transpose(self, rule: Rule) -> Rule:
        """`rule` is never given a symbolic zero."""

        @with_own_constants  # a backward pass runs outside the public function
        def transpose(cotangent: Any, *operands: Any, **params: Any) -> Any:
            if self.primitive.multiple_results:
                return rule([instantiate(part) for part in cotangent], *operands, **params)
            if is_zero(cotangent):
                return [None] * len(operands)
            return rule(cotangent, *operands, **params)

        ad.primitive_transposes[self.primitive] = transpose
        return rule

    def def_linear(self, *positions: int | slice) -> None:
        """Declares the primitive linear in these operands together, and constant in the rest."""

        def jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
            result, operands = self(*primals, **params), list(primals)
            linear = np.hstack([np.arange(len(primals))[position] for position in positions])
            if all(is_zero(tangents[position]) for position in linear):
                return result, jax.tree.map(zero_tangent, result)
            for position in linear:
                operands[position] = instantiate(tangents[position])
            return result, self(*operands, **params)

        self.def_jvp(jvp)

    def def_constant(self) -> None:
        """Declares that the results have no derivative."""

        def jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
            results = self(*primals, **params)
            return results, jax.tree.map(zero_tangent, results)

        self.def_jvp(jvp)

    def def_batching(self, rule: Rule) -> Rule:
        """`rule(batcher, operands, dims, **params)` returns results that are mapped on axis 0."""

        def batch(axis_data: Any, operands: Any, dims: Any, **params: Any) -> Any:
            mapped = any(dim is not None for dim in dims)
            if mapped:
                result = rule(Batcher(axis_data), operands, dims, **params)
            else:
                result = self(*operands, **params)
            dim = 0 if mapped else None
            return result, [dim] * len(result) if self.primitive.multiple_results else dim

        batching.fancy_primitive_batchers[self.primitive] = batch
        return rule

    def def_items(self, *, items: slice, shared: slice, otherwise: Rule | None = None) -> None:
        """Declares that the first operands, `items`, and the results list independent items.

        Their axis follows the batch axes. The remaining operands, `shared`, are then not copied by
        a `vmap` that maps none of them. `otherwise` is the batching rule for one that does.
        """
        when_shared_is_mapped = otherwise or self._batch_every_operand

        def rule(batcher: Batcher, operands: Any, dims: Any, **params: Any) -> Any:
            if any(dim is not None for dim in dims[shared]):
                return when_shared_is_mapped(batcher, operands, dims, **params)
            mapped = list(map(batcher.repeated, operands[items], dims[items]))
            unmapped = [jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x in mapped]
            rank = self._batch_rank(*unmapped, *operands[shared], **_own(params))
            return as_more_items(functools.partial(self, **params), mapped, operands[shared], rank)

        self.def_batching(rule)

    def _over_batch(self, form: Callable[..., Any], *operands: jax.Array, **params: Any) -> Any:
        rank = self._batch_rank(*operands, **params)
        return over_batch(functools.partial(form, **params), rank)(*operands)

    def _batch_every_operand(
        self, batcher: Batcher, operands: Any, dims: Any, **params: Any
    ) -> Any:
        return self(*map(batcher.repeated, operands, dims), **params)

    def _abstract_eval(
        self, *avals: Any, implementation: Implementation | None, **params: Any
    ) -> Any:
        del implementation
        mesh_holder = next((a for a in avals if not a.sharding.mesh.empty), avals[0])
        batch_spec = meshes.batch_spec_of(avals, self._batch_rank(*avals, **params))

        def typed(shape: Shape, dtype: Any) -> ShapedArray:
            require_addressable(self.primitive.name, shape, dtype)
            return avals[0].update(
                shape=shape,
                dtype=dtype,
                weak_type=self._keeps_weak_type and avals[0].weak_type,
                sharding=mesh_holder.sharding.update(spec=meshes.spec_for(shape, batch_spec)),
            )

        result = self._result(*avals, **params)
        return [typed(*r) for r in result] if self.primitive.multiple_results else typed(*result)
