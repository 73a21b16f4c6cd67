"""Turns arguments as people write them into the forms that primitives take, or says why not.

`caller` is always the public function's name, with which every message starts.
"""

import numbers
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops._primitives.elements import FLOATS, is_key
from jaxops._primitives.windows import MAX_SIDE
from jaxops.typing import Activation, Windows

# What primitives take. Host values stay in NumPy, where they are exact and cost no dispatch.
Operand: TypeAlias = jax.Array | np.ndarray
Option = TypeVar("Option", bound=str | None)


def describe(value: object) -> str:
    if isinstance(value, jax.core.Tracer):
        return f"a traced {jax.typeof(value).str_short()}"
    if isinstance(value, (jax.Array, np.ndarray)) and (value.ndim > 1 or value.size > 8):
        return f"an array of shape {value.shape}"
    text = repr(value)
    return text if len(text) <= 80 else f"a {type(value).__name__}"


def is_traced(value: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def array(caller: str, name: str, x: object) -> jax.Array:
    if isinstance(x, jax.Array):
        return x
    if isinstance(x, (np.ndarray, np.generic, numbers.Number)):
        try:
            return jnp.asarray(x)
        except (TypeError, OverflowError) as error:
            raise TypeError(f"{caller}: {name} must have a dtype that JAX takes: {error}") from None
    raise TypeError(f"{caller}: {name} must be a JAX or NumPy array, got {describe(x)}")


def coordinates(caller: str, name: str, value: object) -> Operand:
    """An array or nested list of real numbers: a NumPy array, unless JAX already holds it."""
    given: Any = value
    if not isinstance(value, jax.Array):
        try:
            given = jnp.asarray(value) if is_traced(value) else np.asarray(value)
        except ValueError:
            raise ValueError(
                f"{caller}: {name} must be rectangular, got {describe(value)}"
            ) from None
    if given.dtype == object and all(isinstance(v, numbers.Integral) for v in given.flat):
        return given
    if not any(jnp.issubdtype(given.dtype, kind) for kind in (jnp.integer, jnp.floating)):
        raise TypeError(f"{caller}: {name} must hold real numbers, got {describe(value)}")
    return given


def whole_numbers(caller: str, name: str, value: object, hint: str = "") -> Operand:
    given = coordinates(caller, name, value)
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


def rectangles(caller: str, name: str, given: Operand) -> Operand:
    """Checks the shape `[..., n, 4]`. An empty list is no rectangles."""
    if given.shape == (0,):
        return given.reshape(0, 4)
    if given.ndim < 2 or given.shape[-1] != 4:
        raise ValueError(f"{caller}: {name} must have shape [..., n, 4], got {given.shape}")
    return given


def windows(caller: str, value: Windows, shape: tuple[int, ...]) -> Operand:
    """int32 windows for instances of `shape`, which is `[..., n]`."""
    given = whole_numbers(caller, "windows", value, "; box_windows turns boxes into windows")
    given = rectangles(caller, "windows", given)
    if given.shape[:-1] != shape:
        raise ValueError(
            f"{caller}: there must be one window for each instance, so shape {(*shape, 4)}, "
            f"got {given.shape}"
        )
    if given.dtype == np.int32:
        return given
    return saturate(given, -(2**31), 2**31 - 1).astype("int32")


def integer(caller: str, name: str, value: Any, hint: str = "") -> int:
    if type(value) is int:
        return value
    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"{caller}: {name} must be static, got {describe(value)}{hint}")
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{caller}: {name} must be an integer, got {describe(value)}") from None


def is_sequence(value: object) -> bool:
    return isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) > 0


def listed(value: Any) -> list[Any]:
    """The items of a sequence. Anything else serves for a list of one."""
    if isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer):
        value = np.asarray(value)  # indexing it under `jit` would give tracers
    return list(value) if is_sequence(value) else [value]


def integers(caller: str, name: str, value: object, hint: str = "") -> list[int]:
    return [integer(caller, name, item, hint) for item in listed(value)]


def axes(caller: str, name: str, value: object, rank: int) -> list[int]:
    """Distinct axes, counted from the front."""
    given = integers(caller, name, value)
    if any(not -rank <= axis < rank for axis in given):
        raise ValueError(
            f"{caller}: {name} must lie in [{-rank}, {rank}) for rank {rank}, got {given}"
        )
    positive = [axis % rank for axis in given]
    if len(set(positive)) < len(positive):
        raise ValueError(f"{caller}: {name} must not repeat an axis, got {given} for rank {rank}")
    return positive


def image_size(caller: str, size: object, name: str = "size") -> tuple[int, int]:
    sides: list[Any] = [
        n if jax.export.is_symbolic_dim(n) else integer(caller, name, n) for n in listed(size)
    ]
    if len(sides) != 2 or any(isinstance(n, int) and not 0 <= n <= MAX_SIDE for n in sides):
        raise ValueError(
            f"{caller}: {name} must be (height, width), each from 0 to {MAX_SIDE}, "
            f"got {tuple(sides)}"
        )
    return sides[0], sides[1]


def choice(caller: str, name: str, value: Option, options: Sequence[Option]) -> Option:
    is_name = value is None or isinstance(value, str)
    if not is_name or value not in options:
        error = ValueError if is_name else TypeError
        wanted = ", ".join(map(repr, options))
        raise error(f"{caller}: {name} must be one of {wanted}, got {describe(value)}")
    return value


def cast(caller: str, name: str, value: object, dtype: np.dtype) -> Operand:
    """`value` in `dtype`. A number that an integer dtype cannot hold is an error."""
    if isinstance(value, jax.Array) and value.dtype == dtype:
        return value
    if is_key(dtype):
        if type(value) is int and value == 0:
            return jnp.zeros((), dtype)
        raise TypeError(f"{caller}: {name} must be a key of dtype {dtype}, got {describe(value)}")
    given = value if isinstance(value, jax.Array) else np.asarray(value)
    is_number = isinstance(value, numbers.Number)
    if not (is_number or any(jnp.issubdtype(given.dtype, k) for k in (jnp.number, jnp.bool_))):
        raise TypeError(f"{caller}: {name} must be a number or an array, got {describe(value)}")
    if jnp.iscomplexobj(given) and not jnp.issubdtype(dtype, jnp.complexfloating):
        raise TypeError(f"{caller}: {name} must be real for dtype {dtype}, got {describe(value)}")
    if isinstance(given, jax.Array):
        return given.astype(dtype)
    if jnp.issubdtype(dtype, jnp.integer) and given.size:
        limits = jnp.iinfo(dtype)
        least, most = (np.asarray(end).item() for end in (given.min(), given.max()))
        if not (least > int(limits.min) - 1 and most < int(limits.max) + 1):
            raise ValueError(f"{caller}: {name} must fit dtype {dtype}, got {describe(value)}")
    elif given.dtype == object:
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


def head_operands(
    caller: str, protos: ArrayLike, coeffs: ArrayLike, given_windows: Windows
) -> tuple[jax.Array, jax.Array, Operand]:
    """Prototypes and coefficients of one dtype, and a window for each instance."""
    protos, coeffs = array(caller, "protos", protos), array(caller, "coeffs", coeffs)
    if protos.dtype not in FLOATS or coeffs.dtype not in FLOATS:
        raise TypeError(
            f"{caller}: protos and coeffs must be float32, float64, bfloat16 or float16, got "
            f"{protos.dtype} and {coeffs.dtype}"
        )
    if (
        protos.ndim < 3
        or coeffs.ndim != protos.ndim - 1
        or (*protos.shape[:-3], protos.shape[-1]) != (*coeffs.shape[:-2], coeffs.shape[-1])
    ):
        raise ValueError(
            f"{caller}: protos must be [..., h, w, k] and coeffs [..., n, k], with the same batch "
            f"axes and k, got {protos.shape} and {coeffs.shape}"
        )
    image_size(caller, protos.shape[-3:-1], "the size of protos")
    if protos.dtype != coeffs.dtype:
        dtype = jnp.result_type(protos, coeffs)
        protos, coeffs = protos.astype(dtype), coeffs.astype(dtype)
    return protos, coeffs, windows(caller, given_windows, coeffs.shape[:-1])


def is_sigmoid(caller: str, activation: Activation | None) -> bool:
    return choice(caller, "activation", activation, (None, *get_args(Activation))) == "sigmoid"
