"""The binary masks that a primitive gives, in any of their forms. `xla_ffi/common/canvas.h` is the
twin. Each image fills the top-left corner of a static size, and may be cut off by it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core.custom_call import CustomCall, Platform
from jaxops._core.op import Shape
from jaxops.typing import Output

OUTPUTS = get_args(Output)

# Where the result is smaller than the masks, the `lax` form draws about so many pixels at a time.
_PIXELS_AT_ONCE = 2**22


class Canvas(NamedTuple):
    size: tuple[int, int]
    output: Output
    max_runs: int = 0

    def results(self, instances: Shape) -> list[tuple[Shape, Any]]:
        """The shapes and dtypes for `instances`, which is `[..., n]`."""
        (height, width), int32 = self.size, jnp.dtype("int32")
        if self.output == "rle":
            return [((*instances, self.max_runs), int32), (instances, int32)]
        if self.output == "labels":
            return [((*instances[:-1], height, width), int32)]
        if self.output == "packed":
            return [((*instances, height, -(-width // 8)), jnp.dtype("uint8"))]
        return [((*instances, height, width), jnp.dtype(bool))]

    def call(
        self, platform: Platform, target: str, instances: Shape, **attributes: Any
    ) -> CustomCall:
        attributes |= {"size": self.size, "output": OUTPUTS.index(self.output)}
        if platform == "cpu" or self.output != "rle":
            return CustomCall(target, attributes)
        (packed,) = self._replace(output="packed").results(instances)
        return CustomCall(target, attributes, workspace=jax.ShapeDtypeStruct(*packed))


def _inside_image(size: Shape, image_size: jax.Array) -> jax.Array:
    return (jnp.arange(size[0])[:, None] < image_size[0]) & (jnp.arange(size[1]) < image_size[1])


def _set_bit_with(above: jax.Array, word: jax.Array) -> jax.Array:
    """The place of the set bit that has so many set bits `above` it, by bisection."""
    place = jnp.zeros_like(word)
    for step in (16, 8, 4, 2, 1):
        place += jnp.uint32(step) * (
            lax.population_count(word >> (place + step)).astype("int32") > above
        )
    return place.astype("int32")


def _run_lengths(mask: jax.Array, image_size: jax.Array, max_runs: int) -> list[jax.Array]:
    """Of the corner of one mask."""
    height, width = jnp.clip(image_size, 0, jnp.array(mask.shape, "int32"))
    if mask.size == 0:
        return [jnp.zeros(max_runs, "int32"), jnp.int32(1)]
    column_ends = lax.dynamic_index_in_dim(mask, jnp.maximum(height - 1, 0))
    before = jnp.concatenate([jnp.pad(column_ends[:, :-1], [(0, 0), (1, 0)]), mask[:-1]])
    is_edge = (mask != before) & _inside_image(mask.shape, image_size)
    # Counting words of 32 rows, and not pixels, makes the running sum that much shorter.
    words_down = -(-mask.shape[0] // 32)
    rows = jnp.pad(is_edge, [(0, 32 * words_down - mask.shape[0]), (0, 0)])
    bits = rows.reshape(words_down, 32, -1).astype("uint32") << lax.iota("uint32", 32)[:, None]
    words = functools.reduce(lax.bitwise_or, jnp.unstack(bits, axis=1)).T.ravel()
    ranks = lax.population_count(words).cumsum(dtype="int32")
    wanted = jnp.arange(1, max_runs + 1, dtype="int32")
    places = jnp.searchsorted(ranks, wanted).astype("int32")
    word, after = words.take(places, mode="clip"), ranks.take(places, mode="clip") - wanted
    column, word_row = jnp.divmod(places, words_down)
    row = 32 * word_row + _set_bit_with(after, word)
    edges = jnp.where(after >= 0, column * height + row, height * width)
    return [jnp.diff(edges, prepend=jnp.int32(0)), ranks[-1] + 1]


def draw(
    masks_of: Callable[..., jax.Array],
    canvas: Canvas,
    instances: tuple[jax.Array, ...],
    image_size: jax.Array | None,
) -> list[jax.Array]:
    """The `lax` form for one image. `masks_of(*instances)` gives the masks of any of them."""
    n = instances[0].shape[0]
    if n == 0 or (0 in canvas.size and canvas.output != "rle"):
        return [jnp.zeros(*result) for result in canvas.results((n,))]

    def encode(one: Any) -> list[jax.Array]:
        assert image_size is not None
        mask = jnp.zeros(canvas.size, bool)
        if mask.size:
            (mask,) = masks_of(*(operand[None] for operand in one))
        return _run_lengths(mask, image_size, canvas.max_runs)

    if canvas.output == "rle":
        return lax.map(encode, instances)  # so that one mask is held at a time

    def visible(*some: jax.Array) -> jax.Array:
        masks = masks_of(*some)
        return masks if image_size is None else masks & _inside_image(canvas.size, image_size)

    if canvas.output == "bool":
        return [visible(*instances)]
    pixels = canvas.size[0] * canvas.size[1]
    group = jax.core.min_dim(max(_PIXELS_AT_ONCE // pixels, 1), n)

    def add_group(i: jax.Array, drawn: jax.Array) -> jax.Array:
        first = jnp.minimum(i * group, n - group)  # the last may overlap the one before it
        masks = visible(*(lax.dynamic_slice_in_dim(x, first, group) for x in instances))
        if canvas.output == "packed":
            return lax.dynamic_update_slice_in_dim(drawn, jnp.packbits(masks, axis=-1), first, 0)
        own = first + lax.broadcasted_iota("int32", masks.shape, 0)
        lowest = jnp.where(masks, own, n).min(0)
        return jnp.where((drawn == 0) & (lowest < n), lowest + 1, drawn)

    drawn, groups = jnp.zeros(*canvas.results((n,))[0]), -(-n // group)
    if groups == 1:
        return [add_group(jnp.int32(0), drawn)]
    return [lax.fori_loop(jnp.int32(0), jnp.asarray(groups, "int32"), add_group, drawn)]
