"""Pairing rows with columns at the least cost."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from jaxops import _arguments
from jaxops._arguments import Operand, chosen_implementation
from jaxops._ops.detection.assignment import primitive
from jaxops._ops.detection.assignment.pairs import Assignment
from jaxops.typing import Flags, Implementation, Values

_CALLER = "linear_assignment"


def _costs(cost: Values) -> Operand:
    """In a dtype of the kernels' that holds them exactly, if there is one."""
    given = _arguments.real_numbers(_CALLER, "cost", cost)
    if jnp.issubdtype(given.dtype, jnp.floating) or _arguments.is_traced_list(cost):
        return _arguments.reals(_CALLER, "cost", cost, _arguments.real_dtype(given))
    if given.dtype in (np.int32, np.uint32):
        return given
    if given.itemsize < 4 or given.size == 0:
        return given.astype("int32")
    if isinstance(given, np.ndarray) and -(2**31) <= given.min() <= given.max() < 2**31:
        return given.astype("int32")
    widest = jax.dtypes.canonicalize_dtype(float)
    if widest != np.float64:
        raise ValueError(
            f"{_CALLER}: integer costs must fit int32 without jax_enable_x64, got {given.min()} to "
            f"{given.max()}. Pass floats if rounding them is acceptable"
        )
    return given.astype(widest)


def _valid(name: str, given: Flags | None, shape: tuple[int, ...]) -> Operand:
    return jnp.ones(shape, bool) if given is None else _arguments.flags(_CALLER, name, given, shape)


def linear_assignment(
    cost: Values,
    *,
    valid_rows: Flags | None = None,
    valid_columns: Flags | None = None,
    maximize: bool = False,
    implementation: Implementation | None = None,
) -> Assignment:
    """Pairs rows with columns, one to one, at the least total cost (Hungarian matching).

    This is SciPy's `linear_sum_assignment` for padded batches, inside `jit`. It takes shortest
    augmenting paths, as in D. F. Crouse, "On implementing 2D rectangular assignment algorithms",
    IEEE Transactions on Aerospace and Electronic Systems 52(4), 2016.

    There are always as many pairs as the allowed ones permit. Their total is the least possible
    whenever every valid row, or every valid column, can be paired. It may be called inside a
    differentiated function.

    Args:
        cost: `[..., n, m]` floats or integers, which may be traced. A cost that is NaN or infinite
            forbids its pair.
        valid_rows: bool `[..., n]`, which may be traced. The other rows are padding: they get -1,
            and their costs are ignored. By default all are valid.
        valid_columns: bool `[..., m]`, likewise.
        maximize: Whether to find the greatest total instead. It is static.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        The named tuple `Assignment(column_of_row, row_of_column)`, int32 `[..., n]` and `[..., m]`,
        with -1 for no partner.

    Examples:
        >>> cost = [[1, 2, 0], [1, 5, 0], [9, 9, 0]]
        >>> print(*jaxops.linear_assignment(cost, valid_columns=[True, True, False]))
        [ 1  0 -1] [ 1  0 -1]
    """
    costs = _costs(cost)
    if costs.ndim < 2 or any(isinstance(n, int) and n > 2**30 for n in costs.shape[-2:]):
        raise ValueError(
            f"{_CALLER}: cost must have shape [..., n, m], with sides of at most 2**30, "
            f"got {costs.shape}"
        )
    *batch, n, m = costs.shape
    partners = primitive.linear_assignment(
        costs,
        _valid("valid_rows", valid_rows, (*batch, n)),
        _valid("valid_columns", valid_columns, (*batch, m)),
        maximize=_arguments.flag(_CALLER, "maximize", maximize),
        implementation=chosen_implementation(_CALLER, implementation),
    )
    return Assignment(*partners)
