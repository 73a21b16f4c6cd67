"""Where points fall, and the weights of the pixels around them. `plans/sample.h` is the twin."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

Frame = Literal["pixel centres", "pixel edges", "unit", "signed centres", "signed edges"]


class Sampling(NamedTuple):
    frame: Frame
    nearest: bool = False
    # The (height, width) of each level. None stands for a plain image, which has its own sides.
    level_sizes: tuple[tuple[int, int], ...] | None = None
    level_points: tuple[int, ...] = (1,)
    # How many axes the points have between the batch and the coordinates.
    point_rank: int = 3

    def by_query_and_head(self, x: jax.Array, has_points: bool = True) -> jax.Array:
        """Gives a plain image's points, factors or samples the axes that attention's have."""
        if self.level_sizes:
            return x
        batch, queries = x.shape[: -self.point_rank - 1], x.shape[-self.point_rank - 1 : -1]
        return x.reshape(*batch, math.prod(queries), *((1, 1) if has_points else (1,)), x.shape[-1])

    def image_and_channels(self, shape: tuple[Any, ...]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Splits a shape before its channels, and its heads if it has those."""
        cut = -2 if self.level_sizes else -1
        return shape[:cut], shape[cut:]

    def sides(self, image: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Of each level, with x first. `image` is the value's axes before the heads."""
        return [tuple(size[::-1]) for size in self.level_sizes or [image]]

    def for_each_point(self, of_levels: Sequence[Any]) -> jax.Array:
        """An int32 array with the entry of its level for each of a head's points."""
        levels = np.repeat(np.arange(len(self.level_points)), self.level_points)
        if all(isinstance(number, int) for number in jax.tree.leaves(of_levels)):
            return jnp.asarray(np.array(of_levels, np.int32)[levels])
        return jnp.array([of_levels[level] for level in levels.tolist()], "int32")


def firsts(counts: Sequence[Any]) -> list[Any]:
    """Where each of some consecutive parts starts."""
    return list(itertools.accumulate(counts[:-1], initial=0))


def scale_and_shifts(frame: Frame, side: jax.Array) -> tuple[jax.Array, float, float]:
    """A coordinate `x` is at the position `(x + before) * scale - after`, in pixels."""
    before, after = float(frame.startswith("signed")), 0.0 if frame.endswith("centres") else 0.5
    if frame.startswith("pixel"):
        return jnp.ones_like(side), before, after
    return side if frame == "unit" else (side - (1 - 2 * after)) / 2, before, after


class Axis(NamedTuple):
    """Some points, along one axis."""

    near: jax.Array  # the pixel before each, or the nearest
    fraction: jax.Array  # how far each lies past that pixel
    scale: jax.Array
    side: jax.Array


def locate(points: jax.Array, sides: jax.Array, sampling: Sampling) -> list[Axis]:
    """`sides` is int32, and broadcasts against `points`."""
    axes = []
    for axis in range(points.shape[-1]):
        side = sides[..., axis].astype(points.dtype)
        scale, before, after = scale_and_shifts(sampling.frame, side)
        scaled = (points[..., axis] + before) * scale
        # A NaN lands outside the image. The clamp also keeps the product and the sum from fusing.
        position = jnp.minimum(jnp.where(scaled > -4, scaled, -4), side + 4) - after
        near = jnp.round(position) if sampling.nearest else jnp.floor(position)
        fraction = jnp.zeros_like(near) if sampling.nearest else position - near
        axes.append(Axis(near.astype("int32"), fraction, scale, sides[..., axis]))
    return axes


def pixel_of(axes: Sequence[Axis], corner: int) -> tuple[jax.Array, jax.Array]:
    """The corner's place in its level, and whether it is in the level at all."""
    pixel: Any = 0
    is_read: Any = True
    for bit, axis in reversed(list(enumerate(axes))):
        at = axis.near + (corner >> bit & 1)
        pixel, is_read = pixel * axis.side + at, is_read & (at >= 0) & (at < axis.side)
    return pixel, is_read


def weight_of(axes: Sequence[Axis], corner: int, slope: int) -> jax.Array:
    """The corner's weight, differentiated by the coordinate on each axis in the set `slope`."""

    def share(bit: int, axis: Axis) -> jax.Array:
        if slope >> bit & 1:
            return axis.scale if corner >> bit & 1 else -axis.scale
        return axis.fraction if corner >> bit & 1 else 1 - axis.fraction

    return functools.reduce(jnp.multiply, itertools.starmap(share, enumerate(axes)))
