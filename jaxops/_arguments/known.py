"""Checks on the values of arguments, which can be made only where those are not traced."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._arguments.static import is_traced, unwrapped
from jaxops._core.elements import is_whole_bytes


def known(value: object) -> np.ndarray | None:
    """A small argument on the host, or None if it is traced or lies partly in another process."""
    if is_traced(value) or not getattr(value := unwrapped(value), "is_fully_addressable", True):
        return None
    return np.asarray(jax.device_get(value))


def extremes(values: Any) -> list[Any]:
    """The least and the greatest of concrete values, as Python numbers."""
    if isinstance(values, jax.Array) and values.size > 1 and is_whole_bytes(values.dtype):
        # Reduced where it lies, even inside `jit`, it sends only two numbers to the host.
        with jax.ensure_compile_time_eval():
            ends = jax.device_get([values.min(), values.max()])
    else:
        host = jax.device_get(values) if isinstance(values, jax.Array) else values
        with np.errstate(invalid="ignore"):
            ends = [host.min(), host.max()]
    return [np.asarray(end).item() for end in ends]


def require_indices(caller: str, name: str, value: object, count: Any, of_what: str) -> None:
    """Refuses an index of `count` or more. A negative one is padding."""
    given = known(value)
    if given is not None and given.size and isinstance(count, int) and given.max() >= count:
        raise ValueError(
            f"{caller}: {name} must be under {count}, the number of {of_what}, got {given.max()}. "
            "They count from 0, and a negative one marks padding"
        )


def require_inside(caller: str, image_size: object, sides: Any, of_what: str) -> None:
    """Refuses an `image_size` that exceeds the static `(height, width)` that must hold it."""
    given = known(image_size)
    if given is None or not given.size:
        return
    largest = tuple(map(int, given.reshape(-1, 2).max(0)))
    if any(isinstance(side, int) and n > side for n, side in zip(largest, sides, strict=True)):
        raise ValueError(
            f"{caller}: image_size must be at most {tuple(sides)}, {of_what}, got {largest}"
        )


def require_probabilities(caller: str, name: str, value: Any, advice: str) -> None:
    """Refuses floats that lie further outside 0 to 1 than rounding or a resize could leave them."""
    value = unwrapped(value)
    if is_traced(value) or not value.size or not jnp.issubdtype(value.dtype, jnp.floating):
        return
    low, high = extremes(value)
    if np.isnan(low):  # as in a padding mask, which would hide the values of all the others
        with jax.ensure_compile_time_eval():
            low, high = extremes(jnp.where(jnp.isnan(value), 0, value))
    if low < -1 or high > 2:
        raise ValueError(
            f"{caller}: {name} must hold values from 0 to 1, got {low:g} to {high:g}. {advice}"
        )
