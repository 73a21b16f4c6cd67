"""The sharding in the types of operands and results. Only batch axes are split across devices."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding, PartitionSpec


def batch_spec_of(avals: Sequence[Any], batch_rank: int) -> list[Any]:
    """For each batch axis, the mesh axes of the first operand that is split along it."""
    spec: list[Any] = [None] * batch_rank
    taken: set[Any] = set()
    for aval in avals:
        for axis, entry in enumerate(tuple(aval.sharding.spec)[:batch_rank]):
            names = set(entry) if isinstance(entry, tuple) else {entry}
            if entry is not None and spec[axis] is None and not names & taken:
                spec[axis] = entry
                taken |= names
    return spec


def spec_for(shape: Sequence[int], batch_spec: Sequence[Any]) -> PartitionSpec:
    entries = [None if size == 1 else e for size, e in zip(shape, batch_spec, strict=False)]
    return PartitionSpec(*entries, *[None] * (len(shape) - len(entries)))


def agree(
    operands: Sequence[Any], avals: Sequence[Any], batch_rank: int, place_integers: bool
) -> tuple[Any, ...]:
    """Gives operands one batch sharding and one set of varying axes."""
    # Both casts are JAX's own, so their transposes return each cotangent to its operand's type.
    mesh = next(aval.sharding.mesh for aval in avals if not aval.sharding.mesh.empty)
    batch_spec = batch_spec_of(avals, batch_rank)
    varying = frozenset().union(*(aval.manual_axis_type.varying for aval in avals))
    agreed = []
    for x, aval in zip(operands, avals, strict=True):
        spec = spec_for(aval.shape, batch_spec)
        is_free = aval.sharding.mesh.empty and jnp.issubdtype(aval.dtype, jnp.integer)
        if spec != aval.sharding.spec and (place_integers or not is_free):
            x = jax.sharding.reshard(x, NamedSharding(mesh, spec))
        if missing := varying - aval.manual_axis_type.varying:
            x = jax.lax.pcast(x, tuple(missing), to="varying")
        agreed.append(x)
    return tuple(agreed)


def on_one_batch(arrays: Sequence[jax.Array], batch_rank: int) -> tuple[jax.Array, ...]:
    """Splits arrays along their batch axes alone, so that the others can be reshaped freely."""
    avals = [jax.typeof(x) for x in arrays]
    if any(any(aval.sharding.spec) for aval in avals):
        return agree(arrays, avals, batch_rank, place_integers=True)
    return tuple(arrays)


def without_clashes(a: jax.Array, b: jax.Array) -> tuple[jax.Array, ...]:
    """Arrays of one rank that broadcast. Where both claim an axis of the mesh, `a` keeps it."""
    avals = [jax.typeof(a), jax.typeof(b)]
    if all(any(aval.sharding.spec) for aval in avals):
        return agree((a, b), avals, a.ndim - 1, place_integers=True)
    return a, b


def possible_shards(x: jax.Array) -> int:
    """Into how many pieces the first axis may be split across devices."""
    sharding = jax.typeof(x).sharding
    mesh, names = sharding.mesh, sharding.spec[0] or ()
    names = (*mesh.auto_axes, *(names if isinstance(names, tuple) else [names]))
    return math.prod(mesh.shape[name] for name in names)


def spec_of(x: jax.Array) -> tuple[Any, ...]:
    return tuple(jax.typeof(x).sharding.spec)


def on_mesh_of(x: jax.Array, spec: Sequence[Any]) -> NamedSharding | None:
    """The `out_sharding` for `spec`, which only an explicit mesh takes."""
    mesh = jax.typeof(x).sharding.mesh
    return NamedSharding(mesh, PartitionSpec(*spec)) if mesh.explicit_axes else None
