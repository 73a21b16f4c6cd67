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
    given = _arguments.real_numbers(_CALLER, "cost", cost, or_bool=True)
    if jnp.issubdtype(given.dtype, jnp.floating):
        return _arguments.reals(_CALLER, "cost", cost, _arguments.real_dtype(given))
    if _arguments.is_traced_list(cost):
        return _arguments.converted(_CALLER, "cost", cost, _costs)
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

    This is SciPy's `linear_sum_assignment` for padded batches, inside `jit`. It may be called
    inside a differentiated function, such as the loss of DETR.

    Args:
        cost: `[..., n, m]` floats, integers or bool. A cost that is not finite forbids its pair.
        valid_rows: bool `[..., n]`, which may be traced, and whose batch axes broadcast. Rows where
            it is false are padding: they get -1, and their costs are ignored. By default every row
            is valid.
        valid_columns: bool `[..., m]`, which does the same for the columns.
        maximize: Whether to find the greatest total instead of the least. It is static.
        implementation: `"ffi"` for the kernel, `"xla"` for plain `lax` operations, or `"auto"`.
            None takes the default, which `use_implementation` sets.

    Returns:
        `Assignment`, a named tuple of int32 `column_of_row [..., n]` and `row_of_column [..., m]`.
        A row or column with no partner gets -1.

    Notes:
        - The result has as many pairs as can be made without a forbidden one, and the least total
          of all such results.
        - If several assignments have the same total, which one is returned is not specified. Each
          implementation returns the same one every time.
        - No input makes the function hang, or raise an error at run time.
        - Sums have 53 bits in the kernels, and at least 48 in the `"xla"` form, so int32 costs are
          exact. One filler for the unwanted pairs may be of any size, such as 1e30 beside costs
          near 1.
        - NumPy integer costs that do not fit int32 need `jax_enable_x64`, and are then rounded to
          float64.
        - The kernels read only the valid costs. The `"xla"` form may read the whole matrix. It
          then takes as many steps as the valid part needs, and each step is as wide as the matrix's
          longer side.
        - One matrix uses only one CPU core or one GPU multiprocessor, however large it is. On a
          CPU, each thread holds a copy of the valid costs of one matrix. On CUDA, each matrix has
          one block of threads, which works in shared memory for sides of up to 1,024.
        - The algorithm takes shortest augmenting paths, as in D. F. Crouse, "On implementing 2D
          rectangular assignment algorithms", IEEE Transactions on Aerospace and Electronic Systems
          52(4), 2016.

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
