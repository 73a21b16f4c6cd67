"""The `lax` forms of sampling, for one batch element.

Each loops over a head's points, and takes that point of every query and head at once. So it holds a
few arrays of the result's size, however many points there are.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core.elements import for_gathering, resampled_dtype
from jaxops._core.op import Shape
from jaxops._ops.sampling import taps
from jaxops._ops.sampling.taps import Sampling

_IN_BOUNDS: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class _Corner(NamedTuple):
    """Of one point of each query and head. The arrays are `[q, heads]`."""

    rows: jax.Array  # of the value, as `[pixels * heads, c]`
    is_read: jax.Array
    weights: list[jax.Array]  # for each slope

    def weight(self, factors: Sequence[jax.Array]) -> jax.Array:
        """`factors` is empty, or has one `[q, heads, terms]`."""
        if not factors:
            return self.weights[0]
        return _total([factors[0][..., term] * w for term, w in enumerate(self.weights)])


def _total(terms: Sequence[jax.Array]) -> jax.Array:
    return functools.reduce(jnp.add, terms)


def _over_points(
    step: Callable[..., tuple[Any, Any]],
    start: Any,
    points: jax.Array,
    factors: Sequence[jax.Array],
    image: Shape,
    sampling: Sampling,
    slopes: Sequence[int],
) -> tuple[Any, Any]:
    """A scan of `step(carry, corners, factors)` over a head's points."""
    points, factors = jax.tree.map(sampling.by_query_and_head, (points, factors))
    sides, heads = sampling.sides(image), points.shape[1]
    first_pixels = sampling.for_each_point(taps.firsts([math.prod(level) for level in sides]))

    def at_point(carry: Any, given: Any) -> tuple[Any, Any]:
        own, own_factors, own_sides, first_pixel = given
        axes, corners = taps.locate(own, own_sides, sampling), []
        for corner in range(1 if sampling.nearest else 2 ** len(axes)):
            pixel, is_read = taps.pixel_of(axes, corner)
            rows = jnp.where(is_read, first_pixel + pixel, 0) * heads + lax.iota("int32", heads)
            corners.append(
                _Corner(rows, is_read, [taps.weight_of(axes, corner, s) for s in slopes])
            )
        return step(carry, corners, own_factors)

    by_point = jax.tree.map(lambda x: jnp.moveaxis(x, 2, 0), (points, factors))
    given = *by_point, sampling.for_each_point(sides), first_pixels
    if points.shape[2] > 1:
        return lax.scan(at_point, start, given)
    carry, result = at_point(start, jax.tree.map(lambda x: x[0], given))
    return carry, jax.tree.map(lambda x: x[None], result)


def _reader(value: jax.Array, dtype: Any) -> Callable[[_Corner], jax.Array]:
    table = value.reshape(-1, value.shape[-1])

    def read(corner: _Corner) -> jax.Array:
        elements, rows = for_gathering(table, corner.rows)
        return elements.at[rows].get(**_IN_BOUNDS).view(value.dtype).astype(dtype)

    return read


def samples_type(points: Any, value: Any, sampling: Sampling) -> tuple[Shape, Any]:
    each_sample = points.shape[: -2 if sampling.level_sizes else -1]
    return (*each_sample, value.shape[-1]), resampled_dtype(value.dtype)


def sample(
    points: jax.Array, *others: jax.Array, sampling: Sampling, slopes: Sequence[int]
) -> jax.Array:
    *factors, value = others
    image, _ = sampling.image_and_channels(value.shape)
    shape, dtype = samples_type(points, value, sampling)
    if 0 in (*points.shape, *value.shape):
        return jnp.zeros(shape, dtype)
    read = _reader(value, points.dtype)

    def add(sums: jax.Array, corners: list[_Corner], factors: Any) -> tuple[jax.Array, None]:
        terms = [
            jnp.where(c.is_read[..., None], c.weight(factors)[..., None] * read(c), 0)
            for c in corners
        ]
        return sums + _total(terms), None

    sums = sampling.by_query_and_head(jnp.zeros(shape, points.dtype), has_points=False)
    sums, _ = _over_points(add, sums, points, factors, image, sampling, slopes)
    return sums.reshape(shape).astype(dtype)


def value_transpose(
    points: jax.Array,
    samples: jax.Array,
    *factors: jax.Array,
    image: Shape,
    sampling: Sampling,
    slopes: Sequence[int],
) -> jax.Array:
    shape = (*image, *sampling.image_and_channels(samples.shape)[1])
    if 0 in (*points.shape, *shape):
        return jnp.zeros(shape, samples.dtype)
    samples = sampling.by_query_and_head(samples, has_points=False)

    def add(sums: jax.Array, corners: list[_Corner], factors: Any) -> tuple[jax.Array, None]:
        for c in corners:
            terms = c.weight(factors)[..., None] * samples.astype(points.dtype)
            sums = sums.at[c.rows].add(jnp.where(c.is_read[..., None], terms, 0), **_IN_BOUNDS)
        return sums, None

    sums = jnp.zeros((math.prod(shape[:-1]), shape[-1]), points.dtype)
    sums, _ = _over_points(add, sums, points, factors, image, sampling, slopes)
    return sums.reshape(shape).astype(samples.dtype)


def factors_transpose(
    points: jax.Array,
    samples: jax.Array,
    value: jax.Array,
    *,
    sampling: Sampling,
    slopes: Sequence[int],
) -> jax.Array:
    shape, (image, _) = (*points.shape[:-1], len(slopes)), sampling.image_and_channels(value.shape)
    if 0 in (*points.shape, *value.shape):
        return jnp.zeros(shape, points.dtype)
    read, samples = (
        _reader(value, points.dtype),
        sampling.by_query_and_head(samples, has_points=False),
    )

    def find(_: None, corners: list[_Corner], factors: Any) -> tuple[None, jax.Array]:
        given = samples.astype(points.dtype)
        products = [jnp.where(c.is_read, (given * read(c)).sum(-1), 0) for c in corners]
        terms = [
            _total(
                [product * c.weights[term] for product, c in zip(products, corners, strict=True)]
            )
            for term in range(len(slopes))
        ]
        return None, jnp.stack(terms, -1)

    _, by_point = _over_points(find, None, points, [], image, sampling, slopes)
    return jnp.moveaxis(by_point, 0, 2).reshape(shape)
