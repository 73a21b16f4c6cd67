"""Dense masks from run lengths."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxops import _arguments
from jaxops._core.op import Op
from jaxops._ops.masks import bits
from jaxops._ops.masks.run_lengths import RunLengths, checked_fields, require_whole
from jaxops._ops.masks.runs import spans_of
from jaxops.typing import Size


def _decode_one(
    counts: jax.Array, runs: jax.Array, own_size: jax.Array, *, size: tuple[int, int]
) -> jax.Array:
    """Builds words of 32 rows, so that the running sum is that much shorter than the pixels.

    A start adds the ones from its bit up, and an end takes them off again. Each word also starts
    with all ones if the edges before it leave a span open.
    """
    (height, width), spans = size, spans_of(counts, runs, own_size)
    words_down = height // bits.WORD + 1
    edges = jnp.stack([spans.starts, spans.ends])
    x, y = jnp.divmod(edges, jnp.maximum(own_size[0], 1))
    word_row, bit = jnp.divmod(jnp.minimum(y, height), bits.WORD)
    places = jnp.minimum(x, width) * words_down + word_row
    signs = jnp.array([[1], [2**32 - 1]], "uint32")
    zeros = jnp.zeros(width * words_down, "uint32")
    opened = zeros.at[places].add(signs, mode="drop")
    carried = opened - opened.cumsum(dtype="uint32")
    words = carried.at[places].add(signs * bits.ones_from(bit), mode="drop")
    mask = bits.unpacked(words.reshape(width, words_down).T, 0)[:height]
    return mask & (jnp.arange(height)[:, None] < own_size[0])


_decode = Op(
    "decode_rle",
    result=lambda counts, runs, own_size, size: ((*runs.shape, *size), jnp.dtype(bool)),
    batch_rank=lambda counts, runs, own_size, size: runs.ndim,
    lax_form=_decode_one,
    keeps_weak_type=False,
    lax_form_is_unbatched=True,
)
_decode.def_constant()


def decode_rle(masks: RunLengths, size: Size) -> jax.Array:
    """Turns run lengths into dense binary masks.

    Args:
        masks: A `RunLengths` of `[..., n]` masks, such as `RunLengths.from_coco` gives.
        size: The static `(H, W)` of the result. `H * W` must fit an int32.

    Returns:
        bool `[..., n, H, W]`, with each mask in the top-left corner and zeros in the rest.

    Notes:
        - A mask that is larger than `size` is an error. If it is traced, it is cropped.
        - An incomplete mask, such as one that overflowed `max_runs`, is an error. If it is traced,
          it is all zeros, and `RunLengths.areas` shows it as -1.

    Examples:
        >>> masks = jaxops.RunLengths.from_coco([{"size": [2, 2], "counts": [1, 2, 1]}])
        >>> print(jaxops.decode_rle(masks, (2, 3)).astype(int))
        [[[0 1 0]
          [1 0 0]]]
    """
    caller = "decode_rle"
    height, width = _arguments.static_size(caller, _arguments.integers(caller, "size", size))
    if height * width >= _arguments.INT32_MAX:
        raise ValueError(f"{caller}: run lengths must fit int32, got size {(height, width)}")
    fields = checked_fields(caller, "masks", masks)
    require_whole(caller, masks, (height, width))
    return _decode(*fields, size=(height, width), implementation=None)
