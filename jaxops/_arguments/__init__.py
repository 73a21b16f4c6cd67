"""Turns arguments as people write them into the forms that primitives take, or says why not.

`caller` is always the public function's name, with which every message starts.
"""

import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxops._core.elements import FLOATS, is_key, is_whole_bytes
from jaxops._ops.masks.pixels import MAX_SIDE
from jaxops.typing import Activation, Windows

# What primitives take. Host values stay in NumPy, where they are exact and cost no dispatch.
Operand: TypeAlias = jax.Array | np.ndarray
Option = TypeVar("Option", bound=str | None)

# Lists have an item for each axis, so a longer one is a mistake, and may be too long to build.
MAX_LISTED = 1024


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


def is_traced_list(value: object) -> bool:
    return isinstance(value, (list, tuple)) and is_traced(value)


def converted(caller: str, name: str, value: Any, convert: Callable[[Any], Operand]) -> Operand:
    """`convert(value)`, item by item for a list that holds tracers.

    Stacked first, the list's Python numbers would be rounded or wrapped to the tracers' dtype.
    """
    if not is_traced_list(value):
        return convert(value)
    items = [converted(caller, name, item, convert) for item in value]
    if any(item.shape != items[0].shape for item in items):
        shapes = [item.shape for item in items]
        raise ValueError(f"{caller}: {name} must be rectangular, got items of shapes {shapes}")
    return jnp.stack(items)


def _on_host(caller: str, name: str, value: object) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError:
        raise ValueError(f"{caller}: {name} must be rectangular, got {describe(value)}") from None


def coordinates(caller: str, name: str, value: object) -> Operand:
    """An array or nested list of real numbers: a NumPy array, unless JAX already holds it."""
    if is_traced_list(value):
        return converted(caller, name, value, lambda item: coordinates(caller, name, item))
    if isinstance(value, jax.Array):
        given: Operand = value
    elif is_traced(value):
        raise TypeError(f"{caller}: {name} must be an array or a list, got {describe(value)}")
    else:
        given = _on_host(caller, name, value)
    if given.dtype == object and all(isinstance(v, numbers.Integral) for v in np.ravel(given)):
        return given
    if not any(jnp.issubdtype(given.dtype, kind) for kind in (jnp.integer, jnp.floating)):
        raise TypeError(f"{caller}: {name} must hold real numbers, got {describe(value)}")
    return given


def reals(caller: str, name: str, value: object, dtype: np.dtype) -> Operand:
    """`coordinates`, each rounded once to the floating `dtype`."""
    with np.errstate(over="ignore"):
        return converted(caller, name, value, lambda v: coordinates(caller, name, v).astype(dtype))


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

    def as_int32(item: object) -> Operand:
        given = whole_numbers(caller, "windows", item, "; box_windows turns boxes into windows")
        if given.dtype == np.int32:
            return given
        return saturate(given, -(2**31), 2**31 - 1).astype("int32")

    given = rectangles(caller, "windows", converted(caller, "windows", value, as_int32))
    if given.shape[:-1] != shape:
        raise ValueError(
            f"{caller}: there must be one window for each instance, so shape {(*shape, 4)}, "
            f"got {given.shape}"
        )
    return given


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


def listed(caller: str, name: str, value: Any) -> list[Any]:
    """The items of a sequence. Anything else serves for a list of one."""
    if not is_sequence(value):
        return [value]
    # A range may be too long even for `len`.
    if len(value[: MAX_LISTED + 1] if isinstance(value, range) else value) > MAX_LISTED:
        raise ValueError(
            f"{caller}: {name} must have at most {MAX_LISTED} items, got {describe(value)}"
        )
    if isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer):
        value = np.asarray(value)  # indexing it under `jit` would give tracers
    return list(value)


def integers(caller: str, name: str, value: object, hint: str = "") -> list[int]:
    return [integer(caller, name, item, hint) for item in listed(caller, name, value)]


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


def image_size(
    caller: str, size: object, name: str = "size", most: int = MAX_SIDE
) -> tuple[int, int]:
    sides: list[Any] = [
        n if jax.export.is_symbolic_dim(n) else integer(caller, name, n)
        for n in listed(caller, name, size)
    ]
    if len(sides) != 2 or any(isinstance(n, int) and not 0 <= n <= most for n in sides):
        raise ValueError(
            f"{caller}: {name} must be (height, width), each from 0 to {most}, got {tuple(sides)}"
        )
    return sides[0], sides[1]


def choice(caller: str, name: str, value: Option, options: Sequence[Option]) -> Option:
    is_name = value is None or isinstance(value, str)
    if not is_name or value not in options:
        error = ValueError if is_name else TypeError
        wanted = ", ".join(map(repr, options))
        raise error(f"{caller}: {name} must be one of {wanted}, got {describe(value)}")
    return value


def _may_overflow(source: np.dtype, target: np.dtype) -> bool:
    if source == np.bool_ or not jnp.issubdtype(target, jnp.integer):
        return False
    if not jnp.issubdtype(source, jnp.integer):
        return True
    held, room = jnp.iinfo(source), jnp.iinfo(target)
    return int(held.min) < int(room.min) or int(held.max) > int(room.max)


def _extremes(values: Operand) -> list[Any]:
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


def _require_fit(caller: str, name: str, values: Operand, dtype: np.dtype) -> None:
    if is_traced(values) or not _may_overflow(values.dtype, dtype) or values.size == 0:
        return
    limits = jnp.iinfo(dtype)
    for end in _extremes(values):
        if not int(limits.min) - 1 < end < int(limits.max) + 1:
            raise ValueError(f"{caller}: {name} must fit dtype {dtype}, got {describe(end)}")


def cast(caller: str, name: str, value: object, dtype: np.dtype) -> Operand:
    """`value` in `dtype`. A number that an integer dtype cannot hold is an error, unless traced."""
    if isinstance(value, jax.Array) and value.dtype == dtype:
        return value
    if is_key(dtype):
        if type(value) is int and value == 0:
            return jnp.zeros((), dtype)
        raise TypeError(f"{caller}: {name} must be a key of dtype {dtype}, got {describe(value)}")
    if is_traced_list(value):
        return converted(caller, name, value, lambda item: cast(caller, name, item, dtype))
    given = value if isinstance(value, jax.Array) else _on_host(caller, name, value)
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
