"""What a primitive answers when it is asked for its kernel on a platform."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import jax

from jaxops._core import native

Platform = Literal["cpu", "cuda"]


@dataclasses.dataclass(frozen=True)
class CustomCall:
    target: str
    # A float is passed as one, and everything else as an int64 array.
    attributes: Mapping[str, Any]
    # A scratch result, given after the primitive's own results.
    workspace: jax.ShapeDtypeStruct | None = None
    aliases: Mapping[int, int] | None = None
    # An operand or result has a batch axis of size 1 that is far too large to repeat.
    shares_an_image: bool = False
    # Computes the call's operands from the primitive's, where they are not the same.
    operands: Callable[..., Sequence[jax.Array]] | None = None


@dataclasses.dataclass(frozen=True)
class NoKernel:
    cause: str  # completes "there is no kernel for"


Kernel = CustomCall | NoKernel


def opaque_workspace(batch: Sequence[Any], lines: Any) -> jax.ShapeDtypeStruct:
    """`lines` is one image's share, as a function in `xla_ffi/cpu/workspace_sizes.cc` gives it."""
    return jax.ShapeDtypeStruct((*batch, lines, native.cpu.line_bytes), "uint8")
