"""Intersection over union, as steps that a kernel can repeat bit for bit.

Each function takes `[..., 4]` boxes of one float dtype that broadcast, and gives `[...]`.
"""

import math

import jax
import jax.numpy as jnp

from jaxops._core.arithmetic import divide

# What torchvision adds to the divisors of the distance and complete IoUs.
_EPSILON = 1e-7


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


def _with_no_negative_side(boxes: jax.Array) -> jax.Array:
    low, high = boxes[..., :2], boxes[..., 2:]
    return jnp.concatenate([low, jnp.where(high < low, low, high)], -1)


def _centre_penalty(a: jax.Array, b: jax.Array) -> jax.Array:
    """The squared distance of the centres, over that of the corners of the box around both."""
    a, b = _with_no_negative_side(a) / 2, _with_no_negative_side(b) / 2  # so no sum overflows
    hull = jnp.maximum(a[..., 2:], b[..., 2:]) - jnp.minimum(a[..., :2], b[..., :2])
    apart = (a[..., :2] - b[..., :2]) / 2 + (a[..., 2:] - b[..., 2:]) / 2
    # The quotient is the same at any scale, and at this one no square overflows.
    scale = jax.lax.stop_gradient(jnp.maximum(abs(hull).max(-1), 1)) * 2.0**-8
    hull, apart = hull / scale[..., None], apart / scale[..., None]
    return (apart * apart).sum(-1) / ((hull * hull).sum(-1) + _EPSILON / 4 / scale / scale)


def _aspect_angle(boxes: jax.Array) -> jax.Array:
    """`arctan(width / height)`, or 0 for a point."""
    boxes = boxes * 2.0**-8  # so that the reciprocal of any side is a normal float
    sides = jnp.maximum(boxes[..., 2:] - boxes[..., :2], 0)
    longer = jax.lax.stop_gradient(sides.max(-1, keepdims=True))
    is_point = longer < 1e-30
    sides = jnp.where(is_point, 1, sides) / jnp.where(is_point, 1, longer)
    return jnp.where(is_point[..., 0], 0, jnp.arctan2(sides[..., 0], sides[..., 1]))


def distance_iou(a: jax.Array, b: jax.Array) -> jax.Array:
    return iou(a, b) - _centre_penalty(a, b)


def complete_iou(a: jax.Array, b: jax.Array) -> jax.Array:
    overlap = iou(a, b)
    mismatch = (2 / math.pi * (_aspect_angle(a) - _aspect_angle(b))) ** 2
    alpha = jax.lax.stop_gradient(mismatch / (1 - overlap + mismatch + _EPSILON))
    return overlap - _centre_penalty(a, b) - alpha * mismatch
