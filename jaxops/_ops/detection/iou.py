"""Intersection over union, as steps that a kernel can repeat bit for bit."""

import jax
import jax.numpy as jnp

from jaxops._core.arithmetic import divide


def _area(low: jax.Array, high: jax.Array) -> jax.Array:
    sides = jnp.maximum(high - low, 0)
    # The minimum also stops XLA from fusing the product into the sum that follows it.
    return jnp.minimum(sides[..., 0] * sides[..., 1], jnp.finfo(sides.dtype).max)


def pairwise_iou(a: jax.Array, b: jax.Array) -> jax.Array:
    """`[..., n, 4]` and `[..., m, 4]` boxes of one float dtype to `[..., n, m]`.

    Each operation is rounded separately. A NaN fails `union > 0`, and so gives 0.
    """
    low_a, high_a = a[..., :, None, :2], a[..., :, None, 2:]
    low_b, high_b = b[..., None, :, :2], b[..., None, :, 2:]
    intersection = _area(jnp.maximum(low_a, low_b), jnp.minimum(high_a, high_b))
    union = (_area(low_a, high_a) + _area(low_b, high_b)) - intersection
    has_area = union > 0
    # Dividing by zero would make the gradient NaN, even where the quotient is not selected.
    return jnp.where(has_area, divide(intersection, jnp.where(has_area, union, 1)), 0)
