"""The area, window and centroid of each of the int32 labels from 1 to `max_label`."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core import native
from jaxops._core.custom_call import CustomCall, Platform, opaque_workspace
from jaxops._core.op import Op


def _sums(slots: jax.Array, coordinates: jax.Array, count: int, side: int) -> jax.Array:
    """As float32. They may pass 2**32, so only a few of the bits are added at a time."""
    at_once = lax.clz(jnp.asarray(slots.size).astype("uint32"))

    def add_bits(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        shift, total = state
        bits = (coordinates.astype("uint32") >> shift) & ((1 << at_once) - 1)
        sums = jnp.zeros(count, "uint32").at[slots].add(bits, mode="drop")
        return shift + at_once, total + sums.astype("float32") * (1 << shift).astype("float32")

    start, end = (jnp.uint32(0), jnp.zeros(count, "float32")), jnp.asarray(side).astype("uint32")
    return lax.while_loop(lambda state: end >> state[0] > 0, add_bits, start)[1]


def _measure_lax(labels: jax.Array, *, max_label: int, rank: int) -> list[jax.Array]:
    slots = jnp.where(labels > 0, labels - 1, max_label).ravel()
    zeros = jnp.zeros(max_label, "int32")
    areas, low, high, centroids = zeros.at[slots].add(1, mode="drop"), [], [], []
    for axis in reversed(range(rank)):
        at = lax.broadcasted_iota("int32", labels.shape, axis).ravel()
        high.append(zeros.at[slots].max(at + 1, mode="drop"))
        low.append(high[-1].at[slots].min(at, mode="drop"))
        means = _sums(slots, at, max_label, labels.shape[axis]) / jnp.maximum(areas, 1)
        centroids.append(jnp.where(areas > 0, means + 0.5, 0))
    return [areas, jnp.stack(low + high, -1), jnp.stack(centroids, -1)]


def _types(labels: Any, *, max_label: int, rank: int) -> Any:
    each, int32 = (*labels.shape[:-rank], max_label), jnp.dtype("int32")
    return [(each, int32), ((*each, 2 * rank), int32), ((*each, rank), jnp.dtype("float32"))]


def _call(platform: Platform, labels: Any, *, max_label: int, rank: int) -> CustomCall:
    workspace = None
    if platform == "cuda":
        workspace = opaque_workspace(labels.shape[:-rank], native.cpu.measure_lines(max_label))
    return CustomCall("jaxops_measure_v1", {}, workspace)


measure = Op(
    "measure_labels",
    result=_types,
    batch_rank=lambda labels, max_label, rank: labels.ndim - rank,
    lax_form=_measure_lax,
    custom_call=_call,
    multiple_results=True,
    keeps_weak_type=False,
    lax_form_is_unbatched=True,
)
measure.def_constant()
