"""What batching rules and `lax` forms use to deal with leading axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import batching

from jaxops._core.meshes import on_mesh_of, possible_shards, spec_of


def over_batch(function: Callable[..., Any], batch_rank: int) -> Callable[..., Any]:
    """Maps a function of one batch element over so many leading axes of all its arguments."""
    for _ in range(batch_rank):
        function = jax.vmap(function)
    return function


class Batcher:
    """What a batching rule uses to give each operand a leading axis."""

    def __init__(self, axis_data: Any) -> None:
        self._axis_data = axis_data

    def repeated(self, x: jax.Array, dim: int | None) -> jax.Array:
        data = self._axis_data
        return batching.bdim_at_front(x, dim, data.size, mesh_axis=data.explicit_mesh_axis)

    def shared(self, x: jax.Array, dim: int | None) -> jax.Array:
        """An unmapped operand gets an axis of size 1, and is not copied."""
        return jnp.expand_dims(x, 0) if dim is None else self.repeated(x, dim)

    def per_example(
        self, operands: Sequence[jax.Array], dims: Sequence[int | None]
    ) -> list[jax.Array]:
        """Operands with one value for each example. Scalars stay so until one is mapped."""
        if all(dim is None and jnp.ndim(x) == 0 for x, dim in zip(operands, dims, strict=True)):
            return list(operands)
        return list(map(self.repeated, operands, dims))


def _reshaped(x: jax.Array, shape: Sequence[int], spec: Sequence[Any]) -> jax.Array:
    return jax.lax.reshape(x, shape, out_sharding=on_mesh_of(x, spec))


def as_more_items(
    bind: Callable[..., Any],
    items: Sequence[jax.Array],
    shared: Sequence[jax.Array],
    batch_rank: int,
) -> Any:
    """Maps `bind(*items, *shared)` over the first axis of `items`, with no copy of `shared`.

    `items` and the results are `[mapped, *batch, n, ...]`, and the `n` items, such as boxes, are
    independent. So the mapped axis can join that of the items. A device can only be given whole
    batch elements, so on a mesh the mapped axis first splits into one group for each shard.
    """
    mapped, *batch, n = items[0].shape[: batch_rank + 2]
    groups = math.gcd(mapped, max(map(possible_shards, items))) if isinstance(mapped, int) else 1
    # Even an axis of one group would make XLA copy `shared` into a loop, for its layout.
    group_axis = [groups] if groups > 1 else []
    each, front = mapped // groups, len(group_axis)
    item_axis = front + batch_rank

    def joined(x: jax.Array) -> jax.Array:
        first, *rest = spec_of(x)
        across = [first] if group_axis else []
        x = _reshaped(x, (*group_axis, each, *x.shape[1:]), (*across, None, *rest))
        x = jnp.moveaxis(x, front, item_axis)
        shape = (*group_axis, *batch, each * n, *x.shape[item_axis + 2 :])
        return _reshaped(x, shape, (*across, *rest[:batch_rank]))

    def for_each_group(x: jax.Array) -> jax.Array:
        if not group_axis:
            return x
        sharding = on_mesh_of(items[0], (spec_of(items[0])[0], *spec_of(x)))
        return jax.lax.broadcast(x, group_axis, out_sharding=sharding)

    def parted(x: jax.Array) -> jax.Array:
        spec, trailing = spec_of(x)[:item_axis], x.shape[item_axis + 1 :]
        whole_batch = x.shape[front:item_axis]  # the items may broadcast along it
        x = _reshaped(x, (*group_axis, *whole_batch, each, n, *trailing), spec)
        x = jnp.moveaxis(x, item_axis, front)
        shape = (mapped, *whole_batch, n, *trailing)
        return _reshaped(x, shape, spec if group_axis else (None, *spec))

    return jax.tree.map(parted, bind(*map(joined, items), *map(for_each_group, shared)))
