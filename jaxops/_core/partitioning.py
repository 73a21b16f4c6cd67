"""How a custom call is split across devices: along its batch axes, and no others."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import mlir

# Shardy parses no larger size. That of an axis which is never split does not matter.
_MAX_FACTOR = 2**31 - 1


def is_partitioned(ctx: mlir.LoweringRuleContext) -> bool:
    """Whether XLA may split this operation across devices."""
    context = ctx.module_context.axis_context
    if isinstance(context, mlir.SPMDAxisContext):
        sizes = context.mesh.shape
        return any(sizes[name] > 1 for name in sizes if name not in context.manual_axes)
    return isinstance(context, mlir.ShardingContext) and context.num_devices > 1


def spans(aval: Any, batch: tuple[int, ...]) -> bool:
    """Whether an operand can be split along `batch`. A scalar never is, which is also right."""
    return aval.ndim == 0 or aval.shape[: len(batch)] == batch


def broadcast_to_batch(batch: tuple[int, ...], *operands: jax.Array) -> list[jax.Array]:
    """Gives per-example operands, and broadcast ones, every batch axis in full."""

    def broadcast(x: jax.Array) -> jax.Array:
        x = x.reshape(x.shape + (1,) * (len(batch) - x.ndim))
        return jnp.broadcast_to(x, batch + x.shape[len(batch) :])

    return [broadcast(x) if x.ndim else x for x in operands]


def sharding_rule(
    batch: tuple[int, ...], operands: list[tuple[int, ...]], results: list[tuple[int, ...]]
) -> str | None:
    """Shardy's rule for a call whose batch axes may be split and whose other axes may not."""
    if not all(isinstance(n, int) and n > 0 for shape in operands + results for n in shape):
        return None
    if max(batch, default=0) > _MAX_FACTOR:
        return None
    sizes = list(batch)

    def name(factor: int) -> str:
        return chr(ord("i") + factor) if factor < 18 else f"z_{factor - 17}"

    def factors(shape: tuple[int, ...]) -> str:
        own = range(len(sizes), len(sizes) + len(shape[len(batch) :]))
        sizes.extend(shape[len(batch) :])
        return f"[{', '.join(map(name, [*range(len(batch)), *own][: len(shape)]))}]"

    mapping = "->".join(f"({', '.join(map(factors, side))})" for side in (operands, results))
    listed = ", ".join(
        f"{name(factor)}={min(size, _MAX_FACTOR)}" for factor, size in enumerate(sizes)
    )
    whole = ", ".join(map(name, range(len(batch), len(sizes))))
    replicated = f" need_replication={{{whole}}}" if whole else ""
    return f"#sdy.op_sharding_rule<{mapping} {{{listed}}}{replicated}, custom>"
