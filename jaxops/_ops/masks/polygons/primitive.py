"""Filling polygons. The operand is float32 vertices `[..., n, v, 2]`."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core.op import Op
from jaxops._ops.masks import bits
from jaxops._ops.masks.canvas import Canvas, draw
from jaxops._ops.masks.polygons.crossings import first_flipped

# So that the centre of every pixel is a float32.
MAX_SIDE = 2**23

_EDGES_AT_ONCE = 16

State = tuple[jax.Array, jax.Array, jax.Array]


def _fill(vertices: jax.Array, size: tuple[int, int]) -> jax.Array:
    """One instance. Each step takes a few edges of one outline, and flips words of 32 pixels."""
    vertices = jnp.pad(vertices, [(0, _EDGES_AT_ONCE + 1), (0, 0)], constant_values=jnp.nan)
    is_real = jnp.isfinite(vertices).all(1)
    slots, end = jnp.arange(is_real.size, dtype="int32"), jnp.asarray(is_real.size, "int32")
    outline_starts = lax.cummax(jnp.where(is_real, 0, slots + 1))
    next_real = lax.cummin(jnp.where(is_real, slots, end), reverse=True)
    next_gap = lax.cummin(jnp.where(is_real, end, slots), reverse=True)
    word_starts = jnp.arange(0, size[1], bits.WORD, dtype="int32")

    def add_edges(state: State) -> State:
        first, parity, inside = state
        stop = jnp.minimum(first + _EDGES_AT_ONCE, next_gap[first])
        own = first + jnp.arange(_EDGES_AT_ONCE, dtype="int32")
        a, b = vertices[own], vertices[jnp.where(is_real[own + 1], own + 1, outline_starts[own])]
        a, b = (jnp.where((own < stop)[:, None], vertex, 0) for vertex in (a, b))
        descends = a[:, 1:] < b[:, 1:]
        columns = first_flipped(jnp.where(descends, a, b), jnp.where(descends, b, a), size)
        parity ^= jnp.bitwise_xor.reduce(bits.ones_from(columns[..., None] - word_starts), axis=0)
        closed = jnp.where(is_real[stop], 0, parity)
        return next_real[stop], parity ^ closed, inside | closed

    blank = jnp.zeros((size[0], len(word_starts)), "uint32")
    inside = lax.while_loop(lambda s: s[0] < end, add_edges, (next_real[0], blank, blank))[2]
    return bits.unpacked(inside, 1)[:, : size[1]]


def _draw_lax(vertices: jax.Array, *, canvas: Canvas) -> list[jax.Array]:
    masks_of = functools.partial(lax.map, functools.partial(_fill, size=canvas.size))
    whole = jnp.array(canvas.size, "int32") if canvas.output == "rle" else None
    return draw(masks_of, canvas, (vertices,), whole)


draw_polygons = Op(
    "draw_polygons",
    result=lambda vertices, canvas: canvas.results(vertices.shape[:-2]),
    batch_rank=lambda vertices, canvas: vertices.ndim - 3,
    lax_form=_draw_lax,
    custom_call=lambda platform, vertices, canvas: canvas.call(
        platform, "jaxops_polygons_v1", vertices.shape[:-2]
    ),
    multiple_results=True,
    keeps_weak_type=False,
    lax_form_is_unbatched=True,
)
draw_polygons.def_constant()
