"""What the tests of `roi_align` share."""

import jax
import numpy as np


def with_transpose(function, features, cotangent):
    pooled, pull_back = jax.vjp(function, features)
    return pooled, pull_back(cotangent)[0]


def random_boxes(rng, shape, size, dtype="float32"):
    """Some hang over an edge, and some are inverted."""
    corners = rng.uniform(-0.2, 0.9, (*shape, 2))
    sides = rng.uniform(-0.2, 1, corners.shape) * rng.choice([0.1, 1], corners.shape)
    return (np.concatenate([corners, corners + sides], -1) * np.tile(size[::-1], 2)).astype(dtype)
