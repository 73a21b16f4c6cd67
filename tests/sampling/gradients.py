"""What the tests of sampling share."""

import functools

import jax

import jaxops

TOLERANCES = {"float64": 1e-11, "bfloat16": 3e-2, "float16": 4e-3}


def with_gradients(function, cotangent, *floats):
    result, pull_back = jax.vjp(function, *floats)
    return result, *pull_back(cotangent)


@functools.partial(jax.jit, static_argnames=("mode", "padding_mode", "align_corners", "normalized"))
def sampled(image, grid, cotangent, **options):
    return with_gradients(functools.partial(jaxops.grid_sample, **options), cotangent, image, grid)
