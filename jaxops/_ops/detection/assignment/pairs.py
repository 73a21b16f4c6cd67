"""The result of `linear_assignment`."""

from typing import NamedTuple

import jax


class Assignment(NamedTuple):
    """The result of `linear_assignment`: the partner of each row and of each column.

    Attributes:
        column_of_row: int32 `[..., n]`, each row's column, or -1 if it has none. Indexing with -1
            reads the last item, so mask what you gather with `column_of_row >= 0`.
        row_of_column: int32 `[..., m]`, each column's row, or -1 if it has none.

    Examples:
        >>> pairs = jaxops.linear_assignment([[5, 1, 9]])
        >>> print(pairs.column_of_row, pairs.row_of_column)
        [1] [-1  0 -1]
    """

    column_of_row: jax.Array
    row_of_column: jax.Array


jax.export.register_namedtuple_serialization(Assignment, serialized_name="jaxops.Assignment")
