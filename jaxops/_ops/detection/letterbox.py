"""Fitting an image into a network's input, in exact integer arithmetic."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
from jax import lax

from jaxops import _arguments
from jaxops.typing import Indices, Size


def letterbox(image_size: Indices, input_size: Size) -> jax.Array:
    """Finds the rectangle that an image fills when it is letterboxed into a network's input.

    Letterboxing resizes an image to fit the input, keeps its aspect ratio, and centres it. This
    function computes only the rectangle. Pass that to `transform_boxes` to take a detector's boxes
    back to the image.

    Args:
        image_size: `[..., 2]` integers, the `(h, w)` of each image. They may be traced.
        input_size: The static `(H, W)` of the network's input.

    Returns:
        int32 `[..., 4]`, the xyxy rectangle that each image fills.

    Notes:
        - With `r = min(H / h, W / w)`, the rectangle's sides are `h * r` and `w * r`, rounded to
          the nearest integer with ties to even. Each side is at least 1.
        - The top and left margins are half of the space left over, rounded down.
        - The result is exact for image sides from 1 to 2^31 - 1. A side outside that range is an
          error, or is clamped to the range if it is traced.

    Examples:
        >>> filled = jaxops.letterbox((814, 1280), (640, 640))
        >>> print(filled)
        [  0 116 640 523]
        >>> print(jaxops.transform_boxes([[10, 126, 320, 523]], filled, [0, 0, 1280, 814]))
        [[ 20.  20. 640. 814.]]
    """
    caller = "letterbox"
    sides = _arguments.image_size(caller, image_size, positive=True)
    size = _arguments.static_size(caller, input_size, "input_size")
    if 0 in size:
        raise ValueError(f"{caller}: input_size must be positive, got {size}")
    return _letterbox(sides, size)


def _rounded_ratio(
    a: jax.Array, factor: jax.Array, b: jax.Array, limit: jax.Array, bits: int
) -> jax.Array:
    """`min(round(a * factor / b), limit)` with ties to even, for uint32 values under 2**31.

    The product may need 62 bits, so it is built from the `bits` bits of `factor`, highest first,
    as a quotient and a remainder of `b`. Neither is ever more than doubled, so uint32 holds them.
    """

    def add(x: tuple[jax.Array, ...], y: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        remainder = x[1] + y[1]
        carry = (remainder >= b).astype("uint32")
        return jnp.minimum(x[0] + y[0] + carry, limit), remainder - carry * b

    step = jnp.minimum(a // b, limit), a % b
    total: tuple[jax.Array, ...] = (jnp.zeros_like(a),) * 2
    for place in reversed(range(bits)):
        bit = (factor >> place) & 1
        total = add(add(total, total), (step[0] * bit, step[1] * bit))
    quotient, remainder = total
    rounds_up = 2 * remainder + (quotient & 1) > b
    return jnp.minimum(quotient + rounds_up.astype("uint32"), limit)


@functools.partial(jax.jit, static_argnames="size", inline=True)
def _letterbox(image_size: jax.Array, size: tuple[int, int]) -> jax.Array:
    image = jnp.maximum(image_size, 1).astype("uint32")
    room = lax.broadcast_to_rank(jnp.array(size, "uint32"), image.ndim)
    bits = max(n.bit_length() if isinstance(n, int) else 31 for n in size)
    # `h * r` is `min(h * W / w, H)`, and likewise for the width.
    sides = jnp.maximum(_rounded_ratio(image, room[..., ::-1], image[..., ::-1], room, bits), 1)
    low = (room - sides) // 2
    return jnp.concatenate([low[..., ::-1], (low + sides)[..., ::-1]], -1).astype("int32")
