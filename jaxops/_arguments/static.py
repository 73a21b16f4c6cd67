"""Arguments that must be known at trace time: integers, axes, flags and choices."""

import numbers
import operator
from collections.abc import Sequence
from typing import Any, TypeVar, get_args

import jax
import numpy as np

from jaxops.typing import PadMode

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


def unwrapped(value: Any) -> Any:
    """The array that something with `__jax_array__` holds, such as a variable of Keras or Flax."""
    is_wrapper = not isinstance(value, jax.Array) and hasattr(type(value), "__jax_array__")
    return value.__jax_array__() if is_wrapper else value


def is_traced(value: object) -> bool:
    return any(isinstance(unwrapped(leaf), jax.core.Tracer) for leaf in jax.tree.leaves(value))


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


def choice(caller: str, name: str, value: Option, options: Sequence[Option]) -> Option:
    is_name = value is None or isinstance(value, str)
    if not is_name or value not in options:
        error = ValueError if is_name else TypeError
        wanted = ", ".join(map(repr, options))
        raise error(f"{caller}: {name} must be one of {wanted}, got {describe(value)}")
    return value


def static_number(caller: str, name: str, value: Any) -> float:
    is_scalar = isinstance(value, numbers.Real) or getattr(value, "shape", None) == ()
    if is_traced(value) or not is_scalar:
        raise TypeError(f"{caller}: {name} must be a static number, got {describe(value)}")
    return float(value)


def flag(caller: str, name: str, value: object) -> bool:
    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"{caller}: {name} must be static, got {describe(value)}")
    return bool(value)


def pad_mode(caller: str, mode: PadMode) -> PadMode:
    """PyTorch's name for a mode that may be given by NumPy's."""
    aliases: dict[PadMode, PadMode] = {"edge": "replicate", "wrap": "circular"}
    return aliases.get(choice(caller, "mode", mode, get_args(PadMode)), mode)
