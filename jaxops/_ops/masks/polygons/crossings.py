"""Where edges cross rows of pixels, exactly. `xla_ffi/plans/polygons.h` is the twin.

An edge is its `top` and its `bottom`, which are float32 `[edges, 2]`.
"""

import jax
import jax.numpy as jnp
from jax import lax

# The crossings that one step of the exact search takes.
_DOUBTS_AT_ONCE = 128

# Beyond this, an estimate in float32 may overflow or underflow.
_FAR = 2.0**60


def _first_pixel_from(position: jax.Array, side: int) -> jax.Array:
    return jnp.ceil(jnp.clip(position - 0.5, 0, side)).astype("int32")


def _halves(x: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The high and low 12 digits of floats, each with the sign, and their biased exponent."""
    bits = lax.bitcast_convert_type(x, "int32")
    exponent, sign = bits >> 23 & 255, 1 | bits >> 31
    digits = bits & 0x7FFFFF | jnp.minimum(exponent, 1) << 23
    return sign * (digits >> 12), sign * (digits & 0xFFF), jnp.maximum(exponent, 1)


def _is_dot_negative(a: jax.Array, b: jax.Array) -> jax.Array:
    """Whether `(a * b).sum(0) < 0`, with no rounding.

    The partial products are added from the least exponent up. Each step drops the bits below the
    next one by rounding down, which cannot change whether the whole is negative.
    """
    (a_high, a_low, a_exponent), (b_high, b_low, b_exponent) = _halves(a), _halves(b)
    digits = jnp.concatenate([a_low * b_low, a_low * b_high + a_high * b_low, a_high * b_high])
    exponents = jnp.concatenate([a_exponent + b_exponent + shift for shift in (0, 12, 24)])
    exponents, digits = lax.sort((exponents, digits), dimension=0)
    total = digits[0]
    for step, more in zip(jnp.diff(exponents, axis=0), digits[1:], strict=True):
        total = (total >> jnp.minimum(step, 31)) + more
    return total < 0


def _is_left(x: jax.Array, y: jax.Array, top: jax.Array, bottom: jax.Array) -> jax.Array:
    """The sign of the cross product of `(x, y) - top` and `bottom - top`, multiplied out."""
    (x0, y0), (x1, y1) = top.T, bottom.T
    return _is_dot_negative(jnp.stack([x, -x, -y, y, y0, -x0]), jnp.stack([y1, y0, x1, x0, x1, y1]))


def _bounds(top: jax.Array, bottom: jax.Array, size: tuple[int, int]) -> jax.Array:
    """`[2, edges, height]`: the least and the greatest that the first flipped pixel can be."""
    height, width = size
    sizes = abs(top).max(1, keepdims=True), abs(bottom).max(1, keepdims=True)
    near, sides = jnp.where(sizes[0] < sizes[1], top, bottom), bottom - top
    centres = jnp.arange(height, dtype="float32") + 0.5
    run = (centres - near[:, 1:]) * (sides[:, :1] / sides[:, 1:])
    x, error = near[:, :1] + run, (abs(run) + abs(near[:, :1]) + 1) * 2.0**-20
    is_far = jnp.maximum(*sizes) > _FAR
    low = jnp.where(is_far, 0, _first_pixel_from(x - error, width))
    high = jnp.where(is_far, width, _first_pixel_from(x + error, width))
    crosses = (top[:, 1:] <= centres) & (centres < bottom[:, 1:])
    return jnp.where(crosses, jnp.stack([low, high]), width)


def first_flipped(top: jax.Array, bottom: jax.Array, size: tuple[int, int]) -> jax.Array:
    """`[edges, height]`: each row's first pixel on or right of each edge, or else the width."""
    height = size[0]

    def bisect(bounds: jax.Array) -> jax.Array:
        doubts = (bounds[0] < bounds[1]).cumsum(dtype="int32")
        wanted = jnp.arange(1, _DOUBTS_AT_ONCE + 1, dtype="int32")
        places = jnp.searchsorted(doubts, wanted).astype("int32")
        (low, high), (edge, row) = bounds.take(places, 1, mode="clip"), jnp.divmod(places, height)
        middle = (low + high) // 2
        centre = (pixel.astype("float32") + 0.5 for pixel in (middle, row))
        is_left = _is_left(*centre, *(end.take(edge, 0, mode="clip") for end in (top, bottom)))
        halved = jnp.where(is_left, jnp.stack([middle + 1, high]), jnp.stack([low, middle]))
        return bounds.at[:, places].set(halved, mode="drop")

    bounds = _bounds(top, bottom, size).reshape(2, -1)
    return lax.while_loop(lambda b: (b[0] < b[1]).any(), bisect, bounds)[0].reshape(-1, height)
