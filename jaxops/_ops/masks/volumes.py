"""The arguments that the functions on objects in a mask share."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from jaxops import _arguments
from jaxops._arguments import INT32_MAX

_LAYOUTS = {1: "[..., w]", 2: "[..., h, w]", 3: "[..., d, h, w]"}


def one_of(caller: str, name: str, value: object, options: tuple[int, ...], hint: str = "") -> int:
    given = _arguments.integer(caller, name, value)
    if given not in options:
        raise ValueError(f"{caller}: {name} must be one of {options}, got {given}{hint}")
    return given


def require_integers(caller: str, name: str, dtype: Any, hint: str) -> None:
    if dtype != jnp.bool_ and not jnp.issubdtype(dtype, jnp.integer):
        raise TypeError(f"{caller}: {name} must be bool or integers, got {dtype}. {hint}")


def batch_of(caller: str, name: str, image: jax.Array, rank: int) -> tuple[int, ...]:
    """The axes before the last `rank`, which int32 must be able to index."""
    if image.ndim < rank:
        raise ValueError(f"{caller}: {name} must have shape {_LAYOUTS[rank]}, got {image.shape}")
    pixels = math.prod(image.shape[-rank:])
    if isinstance(pixels, int) and pixels >= INT32_MAX:
        raise ValueError(
            f"{caller}: each image must have under 2**31 - 1 pixels, for int32 to number them, but "
            f"{name} has {pixels} in its last axes {image.shape[-rank:]}"
        )
    return image.shape[:-rank]
