"""Sampling in the best plain JAX that we can write, as JAX code bases have it, and in PyTorch."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch.nn import functional

Sizes = Sequence[tuple[int, int]]


def _corners(x: jax.Array, y: jax.Array, height: int, width: int) -> Iterator[tuple[Any, ...]]:
    """Each corner's pixel, its weight, and the slopes of that. All are zero outside the image."""
    left, top = jnp.floor(x), jnp.floor(y)
    for dy, dx in itertools.product((0, 1), repeat=2):
        column, row = left.astype("int32") + dx, top.astype("int32") + dy
        inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        across, down = x - left if dx else 1 - (x - left), y - top if dy else 1 - (y - top)
        parts = row * width + column, across * down, (2 * dx - 1) * down, (2 * dy - 1) * across
        yield tuple(jnp.where(inside, part, 0) for part in parts)


@jax.vmap
def grid_sample(image: jax.Array, grid: jax.Array) -> jax.Array:
    height, width, channels = image.shape
    x, y = ((grid[..., 0] + 1) * width - 1) / 2, ((grid[..., 1] + 1) * height - 1) / 2
    pixels = image.reshape(-1, channels)
    terms = (
        weight[..., None] * pixels.at[pixel].get(mode="promise_in_bounds")
        for pixel, weight, *_ in _corners(x, y, height, width)
    )
    return functools.reduce(jnp.add, terms)


def nearest(image: jax.Array, grid: jax.Array) -> jax.Array:
    """For one image. Its result is float32, as that of `jaxops.grid_sample` is."""
    height, width, _ = image.shape
    x = jnp.round(((grid[..., 0] + 1) * width - 1) / 2).astype("int32")
    y = jnp.round(((grid[..., 1] + 1) * height - 1) / 2).astype("int32")
    return image.at[y, x].get(mode="fill", fill_value=0, wrap_negative_indices=False).astype("f")


@jax.vmap
def map_coordinates(image: jax.Array, grid: jax.Array) -> jax.Array:
    height, width, _ = image.shape
    places = [((grid[..., 1] + 1) * height - 1) / 2, ((grid[..., 0] + 1) * width - 1) / 2]
    return jax.vmap(lambda plane: jax.scipy.ndimage.map_coordinates(plane, places, 1), -1, -1)(
        image
    )


def _taps(sizes: Sizes, locations: jax.Array) -> Iterator[tuple[Any, ...]]:
    """For each level, point and corner: those two, the rows of the value, and the weights."""
    first, heads = 0, locations.shape[1]
    for level, (height, width) in enumerate(sizes):
        for point in range(locations.shape[3]):
            x, y = jnp.unstack(locations[:, :, level, point], axis=-1)
            for pixel, *weights in _corners(x * width - 0.5, y * height - 0.5, height, width):
                yield level, point, (first + pixel) * heads + jnp.arange(heads), *weights
        first += height * width


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def unrolled_attention(
    value: jax.Array, sizes: Sizes, locations: jax.Array, weights: jax.Array
) -> jax.Array:
    """For one image. XLA's own gradient of this would keep every sample."""
    pixels = value.reshape(-1, value.shape[-1])
    terms = (
        (weights[:, :, level, point] * weight)[..., None]
        * pixels.at[rows].get(mode="promise_in_bounds")
        for level, point, rows, weight, *_ in _taps(sizes, locations)
    )
    return functools.reduce(jnp.add, terms)


def _forward(value: jax.Array, sizes: Sizes, locations: jax.Array, weights: jax.Array) -> Any:
    return unrolled_attention(value, sizes, locations, weights), (value, locations, weights)


def _backward(sizes: Sizes, saved: Any, cotangent: jax.Array) -> Any:
    value, locations, weights = saved
    pixels = value.reshape(-1, value.shape[-1])
    of_pixels, rates = jnp.zeros_like(pixels), dict[tuple[int, int], Any]()
    for level, point, rows, weight, along_x, along_y in _taps(sizes, locations):
        terms = (weights[:, :, level, point] * weight)[..., None] * cotangent
        of_pixels = of_pixels.at[rows].add(terms, mode="promise_in_bounds")
        products = (cotangent * pixels.at[rows].get(mode="promise_in_bounds")).sum(
            -1, keepdims=True
        )
        parts = jnp.stack([weight, along_x * sizes[level][1], along_y * sizes[level][0]], -1)
        rates[level, point] = rates.get((level, point), 0) + products * parts
    stacked = jnp.stack(list(rates.values()), 2).reshape(*weights.shape, 3)
    return of_pixels.reshape(value.shape), weights[..., None] * stacked[..., 1:], stacked[..., 0]


unrolled_attention.defvjp(_forward, _backward)


def attention_by_levels(
    value: jax.Array, sizes: Sizes, locations: jax.Array, weights: jax.Array
) -> jax.Array:
    """For one image: a `grid_sample` for each level, with the heads as its batch."""
    levels = jnp.split(value, np.cumsum([h * w for h, w in sizes])[:-1])
    total: Any = 0
    for i, (pixels, size) in enumerate(zip(levels, sizes, strict=True)):
        images = jnp.moveaxis(pixels.reshape(*size, *value.shape[1:]), 2, 0)
        samples = grid_sample(images, 2 * locations[:, :, i].swapaxes(0, 1) - 1)
        total += (samples.swapaxes(0, 1) * weights[:, :, i, :, None]).sum(2)
    return total


def torch_attention(value: Any, sizes: Sizes, locations: Any, weights: Any) -> Any:
    """The same in PyTorch, which has no kernel for attention on a CPU."""
    total: Any = 0
    for i, pixels in enumerate(torch.split(value, [h * w for h, w in sizes])):
        images = pixels.permute(1, 2, 0).unflatten(-1, sizes[i]).contiguous()
        grid = 2 * locations[:, :, i].transpose(0, 1) - 1
        samples = functional.grid_sample(images, grid, align_corners=False)
        total = total + (samples * weights[:, :, i].transpose(0, 1)[:, None]).sum(-1)
    return total.permute(2, 0, 1)
