"""Intersection over union, as steps that a kernel can repeat bit for bit.

Each function takes `[..., 4]` boxes of one float dtype that broadcast, and gives `[...]`.
"""

import jax
import jax.numpy as jnp

from jaxops._core.arithmetic import divide


def _area(low: jax.Array, high: jax.Array) -> jax.Array:
    sides = jnp.maximum(high - low, 0)
    # The derivative of an infinite area would be NaN, even for a cotangent of zero.
    is_finite = jnp.isfinite(sides).all(-1, keepdims=True)
    sides = jnp.where(is_finite, sides, jax.lax.stop_gradient(sides))
    # The minimum also stops XLA from fusing the product into the sum that follows it.
    return jnp.minimum(sides[..., 0] * sides[..., 1], jnp.finfo(sides.dtype).max)


def _share(part: jax.Array, whole: jax.Array) -> jax.Array:
    """0 where `whole` is 0 or NaN."""
    has_area = whole > 0
    # Dividing by zero would make the gradient NaN, even where the quotient is not selected.
    return jnp.where(has_area, divide(part, jnp.where(has_area, whole, 1)), 0)


def _intersection_and_union(a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    low_a, high_a, low_b, high_b = a[..., :2], a[..., 2:], b[..., :2], b[..., 2:]
    intersection = _area(jnp.maximum(low_a, low_b), jnp.minimum(high_a, high_b))
    return intersection, (_area(low_a, high_a) + _area(low_b, high_b)) - intersection


def iou(a: jax.Array, b: jax.Array) -> jax.Array:
    """Each operation is rounded separately."""
    return _share(*_intersection_and_union(a, b))


def generalized_iou(a: jax.Array, b: jax.Array) -> jax.Array:
    intersection, union = _intersection_and_union(a, b)
    hull = _area(jnp.minimum(a[..., :2], b[..., :2]), jnp.maximum(a[..., 2:], b[..., 2:]))
    unfilled = hull - jnp.minimum(union, jnp.finfo(union.dtype).max)
    return _share(intersection, union) - _share(unfilled, hull)
