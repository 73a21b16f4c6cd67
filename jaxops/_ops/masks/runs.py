"""What can be worked out from the counts of run lengths, under `jit`.

The arrays are those of a `RunLengths`, and each function takes any leading axes. A "position"
counts the pixels down the columns.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._arguments import INT32_MAX
from jaxops._core.op import Op


class Spans(NamedTuple):
    """The runs of ones. Unused slots are empty, as are all those of a mask that is not whole."""

    starts: jax.Array  # positions [..., max_runs // 2 + 1], ascending
    ends: jax.Array
    is_whole: jax.Array  # [...]: its runs fitted and add up to its size, or it has none

    def areas(self) -> jax.Array:
        return jnp.where(self.is_whole, (self.ends - self.starts).sum(-1, dtype="int32"), -1)


def spans_of(counts: jax.Array, runs: jax.Array, size: jax.Array) -> Spans:
    max_runs, height, width = counts.shape[-1], size[..., 0], size[..., 1]
    used = jnp.where(jnp.arange(max_runs, dtype="int32") < runs[..., None], counts, 0)
    used = jnp.pad(used, [(0, 0)] * runs.ndim + [(0, 2)])
    edges = used.cumsum(-1, dtype="int32")  # the first to overflow is negative
    fits = (size >= 0).all(-1) & (height <= (INT32_MAX - 1) // jnp.maximum(width, 1))
    fits &= (runs >= 0) & (runs <= max_runs) & ((used | edges) >= 0).all(-1)
    is_whole = (runs == 0) | (fits & (edges[..., -1] == height * width))
    edges = jnp.where(is_whole[..., None], edges, 0)
    starts, ends = (lax.slice_in_dim(edges, k, k + max_runs + 1, 2, axis=-1) for k in (0, 1))
    return Spans(starts, ends, is_whole)


def _measures(counts: jax.Array, runs: jax.Array, size: jax.Array) -> list[jax.Array]:
    spans, height = spans_of(counts, runs, size), jnp.maximum(size[..., :1], 1)
    (x1, y1), (x2, y2) = jnp.divmod(spans.starts, height), jnp.divmod(spans.ends - 1, height)
    # A span that goes on into another column covers every row.
    low = jnp.stack([x1, jnp.where(x1 == x2, y1, 0)], -1)
    high = jnp.stack([x2 + 1, jnp.where(x1 == x2, y2 + 1, height)], -1)
    is_used = (spans.starts < spans.ends)[..., None]
    high = jnp.where(is_used, high, 0).max(-2)
    low = jnp.minimum(jnp.where(is_used, low, INT32_MAX).min(-2), high)
    windows = jnp.where(spans.is_whole[..., None], jnp.concatenate([low, high], -1), -1)
    return [spans.areas(), windows]


def _types(counts: Any, runs: Any, size: Any) -> Any:
    return [(runs.shape, runs.dtype), ((*runs.shape, 4), runs.dtype)]


areas_and_windows = Op(
    "measure_run_lengths",
    result=_types,
    batch_rank=lambda counts, runs, size: runs.ndim,
    lax_form=_measures,
    multiple_results=True,
    keeps_weak_type=False,
)
areas_and_windows.def_constant()
