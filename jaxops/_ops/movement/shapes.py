"""Splits and reshapes, in plain `jnp`: XLA does these without a kernel."""

from __future__ import annotations

from typing import get_args

import jax
from jax import lax
from jax.typing import ArrayLike

from jaxops import _arguments
from jaxops.typing import Axes, ChunkRule, Integer

# Each piece is an array of its own, so even empty ones cost memory.
MAX_PIECES = 2**20


def _chunk_sizes(size: int, chunks: int, rule: ChunkRule) -> list[int]:
    each, left_over = divmod(size, chunks)
    longest = each + (left_over > 0)
    pieces = -(-size // longest) if rule == "ceil" and size else chunks
    if pieces > MAX_PIECES:
        raise ValueError(f"chunk: the result must have at most 2**20 pieces, got {pieces}")
    if rule == "balanced":
        return [longest] * left_over + [each] * (chunks - left_over)
    length = longest if rule == "ceil" else each
    return [length] * (pieces - 1) + [size - length * (pieces - 1)]


def chunk(
    x: ArrayLike, chunks: Integer, dim: Integer = 0, *, rule: ChunkRule = "floor"
) -> list[jax.Array]:
    """Splits an array into a given number of pieces along one axis.

    Args:
        x: An array of any shape and dtype.
        chunks: How many pieces to ask for, a static integer of at least 1. A result of more than
            2^20 pieces is an error.
        dim: The static axis to split.
        rule: What to do when the axis does not divide evenly. `"floor"` puts the remainder in the
            last piece. `"ceil"` is PyTorch's rule, which rounds the length of a piece up and may
            give fewer pieces. `"balanced"` spreads the remainder over the first pieces, as
            `numpy.array_split` does.

    Returns:
        A list of arrays whose concatenation is `x`. An empty axis gives `chunks` empty pieces.

    Examples:
        >>> for rule in ("floor", "ceil", "balanced"):
        ...     print(rule, [len(piece) for piece in jaxops.chunk(jnp.arange(9), 4, rule=rule)])
        floor [2, 2, 2, 3]
        ceil [3, 3, 3]
        balanced [3, 2, 2, 2]
    """
    x, chunks = _arguments.array("chunk", "x", x), _arguments.integer("chunk", "chunks", chunks)
    (axis,) = _arguments.axes("chunk", "dim", _arguments.integer("chunk", "dim", dim), x.ndim)
    rule = _arguments.choice("chunk", "rule", rule, get_args(ChunkRule))
    if chunks < 1:
        raise ValueError(f"chunk: chunks must be at least 1, got {chunks}")
    if not isinstance(x.shape[axis], int):
        raise ValueError(f"chunk: the split axis must have a static size, got {x.shape[axis]}")
    return list(lax.split(x, _chunk_sizes(x.shape[axis], chunks, rule), axis))


def squeeze(x: ArrayLike, axes: Axes | None = None) -> jax.Array:
    """Removes axes of size 1.

    Args:
        x: An array of any shape and dtype.
        axes: The static axes to remove. Naming an axis whose size is not 1 is an error. None
            removes every axis of size 1.

    Returns:
        The elements of `x`, without those axes.

    Examples:
        >>> jaxops.squeeze(jnp.ones((1, 3, 1)), -1).shape
        (1, 3)
    """
    x = _arguments.array("squeeze", "x", x)
    if axes is None:
        axes = [axis for axis, size in enumerate(x.shape) if size == 1]
    dropped = _arguments.axes("squeeze", "axes", axes, x.ndim)
    if any(x.shape[axis] != 1 for axis in dropped):
        raise ValueError(f"squeeze: each axis must have size 1, got axes {axes} of shape {x.shape}")
    return lax.squeeze(x, dropped)


def unsqueeze(x: ArrayLike, axes: Axes) -> jax.Array:
    """Inserts axes of size 1.

    Args:
        x: An array of any shape and dtype.
        axes: The static positions that the new axes have in the result.

    Returns:
        The elements of `x`, with the new axes.

    Examples:
        >>> jaxops.unsqueeze(jnp.ones((2, 3)), [0, -1]).shape
        (1, 2, 3, 1)
    """
    x, given = _arguments.array("unsqueeze", "x", x), _arguments.integers("unsqueeze", "axes", axes)
    return lax.expand_dims(x, _arguments.axes("unsqueeze", "axes", given, x.ndim + len(given)))
