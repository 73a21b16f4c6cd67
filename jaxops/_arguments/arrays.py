"""Arguments that may be traced: arrays, and nested lists of real numbers or of integers."""

import numbers
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._arguments.static import describe, is_traced, unwrapped

# What primitives take. Host values stay in NumPy, where they are exact and cost no dispatch.
Operand: TypeAlias = jax.Array | np.ndarray

INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1


def array(caller: str, name: str, x: object) -> jax.Array:
    if isinstance(x := unwrapped(x), jax.Array):
        return x
    if isinstance(x, (np.ndarray, np.generic, numbers.Number)):
        try:
            return jnp.asarray(x)
        except (TypeError, OverflowError) as error:
            raise TypeError(f"{caller}: {name} must have a dtype that JAX takes: {error}") from None
    raise TypeError(f"{caller}: {name} must be a JAX or NumPy array, got {describe(x)}")


def masks(caller: str, name: str, x: object) -> jax.Array:
    """An `array` in which a nonzero integer stays nonzero. JAX may drop the high half of one."""
    if isinstance(x, np.ndarray) and x.dtype.kind in "iu" and x.itemsize == 8:
        return jnp.asarray(x != 0)
    return array(caller, name, x)


def ids(caller: str, name: str, x: object) -> jax.Array:
    """An `array` whose integers stay distinct, or else an error."""
    if isinstance(x, np.ndarray) and x.dtype.kind in "iu" and x.size:
        kept = np.iinfo(jax.dtypes.canonicalize_dtype(x.dtype))
        if kept.dtype != x.dtype and not kept.min <= x.min() <= x.max() <= kept.max:
            raise ValueError(
                f"{caller}: {name} must fit {kept.dtype} unless jax_enable_x64 is set, got values "
                f"from {x.min()} to {x.max()}"
            )
    return array(caller, name, x)


def is_traced_list(value: object) -> bool:
    return isinstance(value, (list, tuple)) and is_traced(value)


def converted(caller: str, name: str, value: Any, convert: Callable[[Any], Operand]) -> Operand:
    """`convert(value)`, item by item for a list that holds tracers.

    Stacked first, the list's Python numbers would be rounded or wrapped to the tracers' dtype.
    """
    if not is_traced_list(value):
        return convert(unwrapped(value))
    items = [converted(caller, name, item, convert) for item in value]
    if any(item.shape != items[0].shape for item in items):
        shapes = [item.shape for item in items]
        raise ValueError(f"{caller}: {name} must be rectangular, got items of shapes {shapes}")
    return jnp.stack(items)


def on_host(caller: str, name: str, value: object) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError:
        raise ValueError(f"{caller}: {name} must be rectangular, got {describe(value)}") from None


def real_numbers(caller: str, name: str, value: object, or_bool: bool = False) -> Operand:
    """An array or nested list of real numbers: a NumPy array, unless JAX already holds it."""
    if is_traced_list(value):
        return converted(
            caller, name, value, lambda item: real_numbers(caller, name, item, or_bool)
        )
    if isinstance(value := unwrapped(value), jax.Array):
        given: Operand = value
    elif is_traced(value):
        raise TypeError(f"{caller}: {name} must be an array or a list, got {describe(value)}")
    else:
        given = on_host(caller, name, value)
    if or_bool and given.dtype == np.bool_:
        return given.astype("int8")
    if given.dtype == object and all(isinstance(v, numbers.Integral) for v in np.ravel(given)):
        return given
    if not any(jnp.issubdtype(given.dtype, kind) for kind in (jnp.integer, jnp.floating)):
        raise TypeError(f"{caller}: {name} must hold real numbers, got {describe(value)}")
    return given


def real_dtype(*values: object) -> np.dtype:
    """float32, or float64 if one of the values is an array of it and JAX allows that."""
    is_double = any(getattr(unwrapped(value), "dtype", None) == np.float64 for value in values)
    return jax.dtypes.canonicalize_dtype("float64" if is_double else "float32")


def reals(caller: str, name: str, value: object, dtype: np.dtype | None = None) -> Operand:
    """Real numbers, each rounded once to the floating `dtype`, or else to their `real_dtype`."""
    wanted = real_dtype(value) if dtype is None else dtype
    with np.errstate(over="ignore"):
        return converted(
            caller, name, value, lambda v: real_numbers(caller, name, v).astype(wanted)
        )


def real_scalar(caller: str, name: str, value: object, dtype: np.dtype) -> Operand:
    given = reals(caller, name, value, dtype)
    if given.ndim:
        raise ValueError(f"{caller}: {name} must be a scalar, got shape {given.shape}")
    return given


def whole_numbers(caller: str, name: str, value: object, hint: str = "") -> Operand:
    given = real_numbers(caller, name, value)
    if not jnp.issubdtype(given.dtype, jnp.floating):
        return given
    if given.size == 0:
        return given.astype("int32")
    # NumPy reads a list as floats when its integers fit neither int64 nor uint64.
    if isinstance(value, (list, tuple)) and not is_traced(value):
        exact = np.array(value, object)
        if all(isinstance(v, numbers.Integral) for v in exact.flat):
            return exact
    raise TypeError(f"{caller}: {name} must hold integers, got dtype {given.dtype}{hint}")


def saturate(values: Operand, low: int, high: int) -> Operand:
    """Clips integers of any dtype, to bounds that the dtype need not be able to hold."""
    if isinstance(values, np.ndarray):
        return np.asarray(np.clip(values.astype(object), low, high), object)
    limits = jnp.iinfo(values.dtype)
    low, high = max(low, limits.min), min(high, limits.max)
    if (low, high) == (limits.min, limits.max):
        return values
    return jnp.clip(values, np.asarray(low, values.dtype), np.asarray(high, values.dtype))


def int32s(caller: str, name: str, value: object, hint: str = "") -> Operand:
    """Integers as int32. One that does not fit becomes the nearest that does."""

    def narrowed(item: object) -> Operand:
        given = whole_numbers(caller, name, item, hint)
        if given.dtype == np.int32:
            return given
        return saturate(given, INT32_MIN, INT32_MAX).astype("int32")

    return converted(caller, name, value, narrowed)


def require_broadcast(caller: str, names: str, a: tuple[int, ...], b: tuple[int, ...]) -> None:
    try:
        jnp.broadcast_shapes(a, b)
    except ValueError:
        raise ValueError(f"{caller}: {names} must broadcast, got {a} and {b}") from None


def flags(caller: str, name: str, value: object, shape: tuple[int, ...]) -> Operand:
    """A bool array of `shape`, to whose leading axes it is broadcast.

    Integers are refused, since they may be meant as indices.
    """
    given = converted(
        caller, name, value, lambda v: v if isinstance(v, jax.Array) else on_host(caller, name, v)
    )
    if given.dtype != np.bool_ and given.size != 0:
        raise TypeError(f"{caller}: {name} must be bool, got dtype {given.dtype}")
    leading = zip(reversed(given.shape[:-1]), reversed(shape[:-1]), strict=False)
    fits = given.shape[-1:] == shape[-1:] and all(n in (wanted, 1) for n, wanted in leading)
    if not fits or given.ndim > len(shape):
        raise ValueError(
            f"{caller}: {name} must have shape {shape}, or broadcast to it, got {given.shape}"
        )
    given = given if given.dtype == np.bool_ else given.astype(bool)
    return given if given.shape == shape else jnp.broadcast_to(given, shape)
