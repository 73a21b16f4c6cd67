"""The IoU of two lists of masks in `lax` operations, for one image.

A list is one array of dense masks, or the three of a `RunLengths`. One mask of the first list is
compared at a time.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core.arithmetic import divide
from jaxops._ops.masks import bits
from jaxops._ops.masks.runs import spans_of

_SPANS_AT_ONCE = 32


def _sums_before(values: jax.Array) -> jax.Array:
    return values.cumsum(-1, dtype="int32") - values


class _Dense:
    def __init__(self, masks: jax.Array) -> None:
        n, height, width = masks.shape
        self._height = height
        # Words of 32 rows, with a spare column for the position after the last pixel.
        words_down = height // bits.WORD + 1
        flags = jnp.pad(masks != 0, [(0, 0), (0, bits.WORD * words_down - height), (0, 1)])
        rows = jnp.unstack(flags.reshape(n, words_down, bits.WORD, width + 1), axis=2)
        self.words = functools.reduce(
            lax.bitwise_or, (row.astype("uint32") << bit for bit, row in enumerate(rows))
        )
        ones = lax.collapse(lax.population_count(self.words).astype("int32").mT, 1, 3)
        self._before = _sums_before(ones).reshape(n, width + 1, words_down)
        self.areas = ones.sum(1, dtype="int32")
        self.sizes = jnp.broadcast_to(jnp.array([height, width], "int32"), (n, 2))
        self.is_absent = jnp.zeros(n, bool)

    def ones_before(self, positions: jax.Array) -> jax.Array:
        x, y = jnp.divmod(positions, jnp.maximum(jnp.asarray(self._height, "int32"), 1))
        word_row, bit = jnp.divmod(y, bits.WORD)
        above = self.words[:, word_row, x] & ~bits.ones_from(bit)
        return self._before[:, x, word_row] + lax.population_count(above).astype("int32")


class _Encoded:
    def __init__(self, counts: jax.Array, runs: jax.Array, sizes: jax.Array) -> None:
        self.spans = spans = spans_of(counts, runs, sizes)
        self._before = _sums_before(spans.ends - spans.starts)
        self.areas, self.sizes, self.is_absent = spans.areas(), sizes, runs == 0
        self.used = jnp.where(spans.is_whole, runs // 2, 0)

    def ones_before(self, positions: jax.Array) -> jax.Array:
        def of_mask(starts: jax.Array, ends: jax.Array, before: jax.Array) -> jax.Array:
            span = jnp.searchsorted(ends, positions)
            start, end, earlier = (x.take(span, mode="clip") for x in (starts, ends, before))
            return earlier + jnp.clip(positions, start, end) - start

        return jax.vmap(of_mask)(self.spans.starts, self.spans.ends, self._before)


def _shared_pixels(a: _Dense | _Encoded, b: _Dense | _Encoded) -> jax.Array:
    """`[n, m]`. It means nothing for masks of different sizes."""
    if isinstance(a, _Encoded):

        def row(mask: tuple[jax.Array, jax.Array]) -> jax.Array:
            edges, used = mask

            def add_some(step: jax.Array, shared: jax.Array) -> jax.Array:
                some = lax.dynamic_slice_in_dim(edges, step * _SPANS_AT_ONCE, _SPANS_AT_ONCE, 1)
                ones = b.ones_before(some)
                return shared + (ones[:, 1] - ones[:, 0]).sum(1, dtype="int32")

            steps = (used + _SPANS_AT_ONCE - 1) // _SPANS_AT_ONCE
            return lax.fori_loop(jnp.int32(0), steps, add_some, jnp.zeros_like(b.areas))

        edges = jnp.stack([a.spans.starts, a.spans.ends], 1)
        return lax.map(row, (jnp.pad(edges, [(0, 0), (0, 0), (0, _SPANS_AT_ONCE)]), a.used))
    if isinstance(b, _Encoded):
        return _shared_pixels(b, a).T
    if a.words.shape[1:] != b.words.shape[1:]:
        return jnp.zeros((*a.areas.shape, *b.areas.shape), "int32")
    return lax.map(
        lambda words: lax.population_count(words & b.words).sum((1, 2), dtype="int32"), a.words
    )


def ious(first: Sequence[jax.Array], second: Sequence[jax.Array], crowd: jax.Array) -> jax.Array:
    shape = first[0].shape[0], second[0].shape[0]
    if 0 in shape:
        return jnp.zeros(shape, "float32")
    a, b = (_Dense(*own) if len(own) == 1 else _Encoded(*own) for own in (first, second))
    shared, areas = _shared_pixels(a, b), a.areas[:, None]
    whole = jnp.where(crowd, areas, areas + (b.areas - shared))
    quotients = divide(shared.astype("float32"), jnp.maximum(whole, 1).astype("float32"))
    sizes_agree = (a.sizes[:, None] == b.sizes).all(-1) | a.is_absent[:, None] | b.is_absent
    return jnp.where(sizes_agree & (areas >= 0) & (b.areas >= 0), quotients, jnp.nan)
