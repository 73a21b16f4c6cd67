"""Values that are written into an array, and so must fit its dtype."""

import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._arguments.arrays import Operand, converted, is_traced_list, on_host
from jaxops._arguments.known import extremes
from jaxops._arguments.static import describe, is_traced, unwrapped
from jaxops._core.elements import is_key


def _may_overflow(source: np.dtype, target: np.dtype) -> bool:
    if source == np.bool_ or not jnp.issubdtype(target, jnp.integer):
        return False
    if not jnp.issubdtype(source, jnp.integer):
        return True
    held, room = jnp.iinfo(source), jnp.iinfo(target)
    return int(held.min) < int(room.min) or int(held.max) > int(room.max)


def _require_fit(caller: str, name: str, values: Operand, dtype: np.dtype) -> None:
    if is_traced(values) or not _may_overflow(values.dtype, dtype) or values.size == 0:
        return
    limits = jnp.iinfo(dtype)
    for end in extremes(values):
        if not int(limits.min) - 1 < end < int(limits.max) + 1:
            raise ValueError(f"{caller}: {name} must fit dtype {dtype}, got {describe(end)}")


def cast(caller: str, name: str, value: object, dtype: np.dtype) -> Operand:
    """`value` in `dtype`. A number that an integer dtype cannot hold is an error, unless traced."""
    if isinstance(value := unwrapped(value), jax.Array) and value.dtype == dtype:
        return value
    if is_key(dtype):
        if type(value) is int and value == 0:
            return jnp.zeros((), dtype)
        raise TypeError(f"{caller}: {name} must be a key of dtype {dtype}, got {describe(value)}")
    if is_traced_list(value):
        return converted(caller, name, value, lambda item: cast(caller, name, item, dtype))
    given = value if isinstance(value, jax.Array) else on_host(caller, name, value)
    is_number = isinstance(value, numbers.Number)
    if not (is_number or any(jnp.issubdtype(given.dtype, k) for k in (jnp.number, jnp.bool_))):
        raise TypeError(f"{caller}: {name} must be a number or an array, got {describe(value)}")
    if jnp.iscomplexobj(given) and not jnp.issubdtype(dtype, jnp.complexfloating):
        raise TypeError(f"{caller}: {name} must be real for dtype {dtype}, got {describe(value)}")
    _require_fit(caller, name, given, dtype)
    if given.dtype == object and not jnp.issubdtype(dtype, jnp.integer):
        try:
            given = given.astype(float)
        except OverflowError:
            raise ValueError(
                f"{caller}: {name} must fit dtype {dtype}, got {describe(value)}"
            ) from None
    with np.errstate(over="ignore"):
        return given.astype(dtype)


def fill(caller: str, value: Any, dtype: np.dtype) -> Operand:
    # The usual fills, for which `cast` would be a third of an eager call.
    if type(value) in (int, float) and abs(value) < 2**24 and dtype == np.float32:
        return np.array(value, dtype)
    if type(value) is int and value == 0 and not is_key(dtype):
        return np.zeros((), dtype)
    scalar = cast(caller, "value", value, dtype)
    if scalar.ndim:
        raise ValueError(f"{caller}: value must be a scalar, got shape {scalar.shape}")
    return scalar
