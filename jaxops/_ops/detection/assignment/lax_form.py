"""The `lax` form of linear assignment, for one problem.

`xla_ffi/plans/assignment.h` describes the algorithm, and its free and scarce columns.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._ops.detection.assignment.wide import Wide

# A problem with no cost further than this from 0 is not rescaled.
_LARGE = 2.0**20


class _Pairing(NamedTuple):
    column_of: jax.Array
    row_of: jax.Array
    is_scarce: jax.Array
    row_prices: Wide
    column_prices: Wide


class _Search(NamedTuple):
    row: jax.Array  # which is scanned next, or -1 once the search has ended
    start: Wide  # that row's distance, less its price
    # The best end so far is at a free column, at the column of a row that leaves, or at -1 if the
    # root leaves.
    last: jax.Array
    total: Wide
    distances: Wide
    came_from: jax.Array
    is_settled: jax.Array


def _nearest(distances: Wide, is_open: jax.Array, pairing: _Pairing) -> jax.Array:
    """The column to settle next. It is not open if none is."""
    plentiful = is_open & ~pairing.is_scarce
    is_best = jnp.where(plentiful.any(), plentiful, is_open)
    for part in distances:
        is_best &= part == part.min(where=is_best, initial=jnp.inf)
    rank = lax.iota("int32", is_open.size) + ((pairing.row_of >= 0).astype("int32") << 30)
    return rank.min(where=is_best, initial=2**31 - 1) & (2**30 - 1)


def _search(lengths_of: Callable[[Any], Wide], root: jax.Array, pairing: _Pairing) -> _Search:
    """Each step settles one more column, or ends the search. A root of -1 reaches no column."""
    columns = lax.iota("int32", pairing.row_of.size)

    def step(s: _Search) -> _Search:
        ways = s.start.plus(lengths_of(s.row)).minus(pairing.column_prices)
        is_shorter = ways.is_less(s.distances) & ~s.is_settled
        distances = ways.where(is_shorter, s.distances)
        is_open = (distances.high < jnp.inf) & ~s.is_settled
        column = _nearest(distances, is_open, pairing)
        distance, row = distances.at(column), pairing.row_of[column]
        goes_on = is_open[column] & (~pairing.is_scarce[column] | distance.is_less(s.total))
        start = distance.where(row < 0, distance.minus(pairing.row_prices.at(row)))
        is_better = goes_on & ((row < 0) | start.is_less(s.total))
        return _Search(
            row=jnp.where(goes_on, row, -1),
            start=start,
            last=jnp.where(is_better, column, s.last),
            total=start.where(is_better, s.total),
            distances=distances,
            came_from=jnp.where(is_shorter, s.row, s.came_from),
            is_settled=s.is_settled | (goes_on & (columns == column)),
        )

    far = jnp.full_like(pairing.column_prices.high, jnp.inf)
    zero = Wide.of(jnp.zeros((), far.dtype))
    start = _Search(root, zero, jnp.int32(-1), zero, Wide.of(far), columns, far < 0)
    return lax.while_loop(lambda s: s.row >= 0, step, start)


def _augmented(root: jax.Array, pairing: _Pairing, found: _Search) -> _Pairing:
    rows, nothing = lax.iota("int32", pairing.column_of.size), Wide.of(0 * found.total.high)
    gains = found.total.minus(found.distances).where(found.is_settled, nothing)
    row_gains = gains.at(pairing.column_of).where(pairing.column_of >= 0, nothing)
    leaver = jnp.where(found.last >= 0, pairing.row_of[found.last], root)

    def hand_over(state: Any) -> Any:
        """Each column came from a row that was scanned before it, so this leads to the root."""
        column, column_of, row_of = state
        row = found.came_from[column]
        return column_of[row], column_of.at[row].set(column), row_of.at[column].set(row)

    start = found.last, jnp.where(rows == leaver, -1, pairing.column_of), pairing.row_of
    _, column_of, row_of = lax.while_loop(lambda state: state[0] >= 0, hand_over, start)
    return _Pairing(
        column_of,
        row_of,
        pairing.is_scarce | (found.is_settled & (leaver >= 0)),
        pairing.row_prices.plus(found.total.where(rows == root, row_gains)),
        pairing.column_prices.minus(gains),
    )


def _rescaling(lengths: jax.Array, is_valid: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A factor and a cap for lengths. `LengthRange` in the plan is the twin."""
    lowest = lengths.min(where=is_valid, initial=jnp.inf)
    highest = lengths.max(where=is_valid, initial=-jnp.inf)
    second = lengths.max(where=is_valid & (lengths < highest), initial=-jnp.inf)
    shrinks = jnp.maximum(-lowest, highest) > jnp.finfo(lengths.dtype).max * 2.0**-36
    factor = jnp.where(shrinks, 2.0**-36, 1).astype(lengths.dtype)
    top, pairs = second * factor, jnp.asarray(jax.core.min_dim(*lengths.shape), lengths.dtype)
    cap = (top - lowest * factor) * (2 * pairs) + (top + abs(top))
    return factor, jnp.where(cap > top, cap, jnp.inf)


def _float_lengths(
    costs: jax.Array, valid_rows: jax.Array, valid_columns: jax.Array, sign: int
) -> Callable[[jax.Array], Wide]:
    """Returns a function from a line of these costs to its lengths."""

    def is_allowed(costs: jax.Array) -> jax.Array:
        return valid_rows[:, None] & valid_columns & jnp.isfinite(costs)

    def rescale(state: Any) -> Any:
        _, factor, _ = state
        lengths = sign * factor * costs  # the factor is still 1, and keeps this inside the loop
        return False, *_rescaling(lengths, is_allowed(lengths))

    # A loop of one pass or none, since under `vmap` a conditional would always run.
    has_large = (is_allowed(costs) & (abs(costs) > _LARGE)).any()
    start = has_large, jnp.ones((), costs.dtype), jnp.full((), jnp.inf, costs.dtype)
    _, factor, cap = lax.while_loop(lambda state: state[0], rescale, start)
    return lambda line: Wide.of(
        jnp.where(jnp.isfinite(line), jnp.minimum(sign * factor * line, cap), jnp.nan)
    )


def _integer_lengths(line: jax.Array, sign: int) -> Wide:
    parts = line >> 16 << 16, line & 0xFFFF
    return Wide.exact_sum(*(sign * part.astype("float32") for part in parts))


def assign(
    costs: jax.Array, valid_rows: jax.Array, valid_columns: jax.Array, *, maximize: bool
) -> list[jax.Array]:
    """The problem may turn out to be transposed, so both sides are padded to the longer."""
    (n, m), sign = costs.shape, -1 if maximize else 1
    if 0 in costs.shape:
        return [jnp.full(n, -1, "int32"), jnp.full(m, -1, "int32")]
    side, is_transposed = jax.core.max_dim(n, m), valid_rows.sum() > valid_columns.sum()

    def either(for_rows: jax.Array, for_columns: jax.Array) -> jax.Array:
        for_rows, for_columns = (jnp.pad(x, (0, side - x.size)) for x in (for_rows, for_columns))
        return jnp.where(is_transposed, for_columns, for_rows)

    is_column = either(valid_columns, valid_rows)
    is_float = jnp.issubdtype(costs.dtype, jnp.floating)
    if is_float:
        of_floats = _float_lengths(costs, valid_rows, valid_columns, sign)

    def lengths_of(row: jax.Array) -> Wide:
        """A forbidden pair's is NaN, which shortens no way."""
        line = either(*(lax.dynamic_index_in_dim(costs, row, axis, False) for axis in (0, 1)))
        high, low = of_floats(line) if is_float else _integer_lengths(line, sign)
        return Wide(jnp.where(is_column, high, jnp.nan), low)

    def assign_row(state: tuple[jax.Array, _Pairing]) -> tuple[jax.Array, _Pairing]:
        is_waiting, pairing = state
        # Under vmap a finished problem keeps running, and its results are dropped. A search from a
        # row that has a column would lead `hand_over` round in a circle.
        root = jnp.where(is_waiting.any(), lax.argmax(is_waiting, 0, "int32"), -1)
        found = _search(lengths_of, root, pairing)
        return is_waiting.at[root].set(False), _augmented(root, pairing, found)

    unassigned = jnp.full(side, -1, "int32")
    free = Wide.of(jnp.zeros(side, costs.dtype if is_float else "float32"))
    pairing = _Pairing(unassigned, unassigned, unassigned > 0, free, free)
    start = either(valid_rows, valid_columns), pairing
    column_of, row_of, *_ = lax.while_loop(lambda state: state[0].any(), assign_row, start)[1]
    return [either(column_of, row_of)[:n], either(row_of, column_of)[:m]]
