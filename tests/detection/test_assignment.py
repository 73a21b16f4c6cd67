import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, sparse

import jaxops
from tests import oracle
from tests.support import assert_same_bits

assign = jax.jit(jaxops.linear_assignment, static_argnames="maximize")


def pairs_of(partners):
    """The rows and the columns, once both views are seen to agree."""
    column_of_row, row_of_column = map(np.asarray, partners)
    rows = np.flatnonzero(column_of_row >= 0)
    expected = np.full_like(row_of_column, -1)
    expected[column_of_row[rows]] = rows
    assert (row_of_column == expected).all() and len(set(column_of_row[rows])) == len(rows)
    assert column_of_row.min(initial=-1) >= -1
    return rows, column_of_row[rows]


def costs_of_each_kind(rng, n, m):
    i, j = np.indices((n, m))
    kinds = [
        rng.normal(size=(n, m)),
        rng.integers(0, 3, (n, m)),
        i * j,
        abs(i - j),
        i + j,
        0 * i + 7,
    ]
    return np.float32(kinds)


@pytest.mark.parametrize("shape", [(1, 1), (17, 17), (6, 31), (300, 9), (4, 1100)], ids=str)
@pytest.mark.parametrize("maximize", [False, True])
def test_totals_equal_scipys(implementation, shape, maximize):
    rng = np.random.default_rng(0)
    costs = costs_of_each_kind(rng, *shape)
    for shares in (1, 1), (0.7, 0.7), (0.02, 1), (1, 0.1):
        valid = [rng.random((len(costs), side)) < s for side, s in zip(shape, shares, strict=True)]
        padded = np.where(
            valid[0][:, :, None] & valid[1][:, None], costs, -1e30 if shares[0] < 1 else np.nan
        )
        found = assign(padded, valid_rows=valid[0], valid_columns=valid[1], maximize=maximize)
        for cost, *partners, rows, columns in zip(np.float64(costs), *found, *valid, strict=True):
            pairs = pairs_of(partners)
            best = pairs_of(oracle.linear_assignment(cost, rows, columns, maximize))
            assert (
                len(pairs[0]) == len(best[0]) and rows[pairs[0]].all() and columns[pairs[1]].all()
            )
            assert cost[pairs].sum() == pytest.approx(cost[best].sum(), abs=1e-5)


def scipys_count_and_total(cost):
    """Of the cheapest largest matching. Spare lines leave room for just so many pairs."""
    allowed, (n, m) = np.isfinite(cost), cost.shape
    most = (sparse.csgraph.maximum_bipartite_matching(sparse.csr_array(allowed)) >= 0).sum()
    padded = np.pad(np.where(allowed, np.float64(cost), np.inf), [(0, m - most), (0, n - most)])
    padded[n:, m:] = np.inf
    return most, math.fsum(padded[optimize.linear_sum_assignment(padded)])


@pytest.mark.parametrize("shape", [(12, 12), (7, 15), (15, 7), (40, 33)], ids=str)
@pytest.mark.parametrize("maximize", [False, True])
def test_the_cheapest_of_the_largest_matchings(implementation, shape, maximize):
    rng, count = np.random.default_rng(0), 60
    costs = np.where(
        rng.random((count, 1, 1)) < 0.5,
        rng.random((count, *shape)),
        rng.integers(-3, 3, (count, *shape)),
    )
    fillers = 10.0 ** rng.integers(5, 10, (count, 1, 1)) + costs * (rng.random((count, 1, 1)) < 0.3)
    costs = np.where(
        rng.random(costs.shape) < rng.choice([0, 0.5, 0.9], (count, 1, 1)), fillers, costs
    )
    # Some lines have few pairs, so that several compete for them.
    shares = rng.random((count, shape[0], 1)) * rng.random((count, 1, shape[1]))
    allowed = rng.random(costs.shape) < shares * np.geomspace(0.1, 4, count)[:, None, None]
    costs = np.float32(np.where(allowed, costs, rng.choice([np.nan, np.inf, -np.inf], costs.shape)))
    found, counts = assign(-costs if maximize else costs, maximize=maximize), []
    for cost, *partners in zip(costs, *found, strict=True):
        pairs, (most, total) = pairs_of(partners), scipys_count_and_total(cost)
        assert len(pairs[0]) == most
        assert math.fsum(cost[pairs]) == pytest.approx(total, abs=1e-4, rel=0)
        counts.append(most)
    assert min(counts) < min(shape) / 2 and max(counts) >= min(shape) - 1


@pytest.mark.parametrize(
    "cost",
    [
        *([[9, filler], [1, filler]] for filler in (np.inf, 1e9, 1e30, np.finfo("f").max)),
        np.int32([[1, 0], [0, 1]]) + 2**25,
        np.int32([[1, 0], [0, 1]]) - 2**30,
        np.array([[1, 0], [0, 1]], bool),
        [[True, False], [False, True]],
    ],
    ids=str,
)
def test_the_second_row_gets_the_first_column(implementation, cost):
    assert jaxops.linear_assignment(cost).row_of_column[0] == 1


def test_flags_broadcast_over_the_batch(implementation):
    rng = np.random.default_rng(0)
    costs, valid = rng.random((3, 2, 5, 4), "f"), np.array([[1, 0, 1, 1], [0, 0, 1, 0]], bool)
    rows = np.arange(5) > 0
    expected = assign(
        costs, valid_rows=np.tile(rows, (3, 2, 1)), valid_columns=np.stack([valid] * 3)
    )
    for solve in assign, jaxops.linear_assignment:
        jax.tree.map(assert_same_bits, solve(costs, valid_rows=rows, valid_columns=valid), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("scale", ["largest", "least"])
def test_costs_at_the_ends_of_their_dtype(implementation, dtype, scale):
    units = np.random.default_rng(0).integers(-7, 8, (5, 9, 9))
    info = np.finfo(dtype)
    costs = np.ldexp(units, info.maxexp - 3 if scale == "largest" else info.minexp + 1).astype(
        dtype
    )
    with jax.enable_x64(dtype == "float64"):
        found = assign(costs)
    for unit, *partners in zip(units, *found, strict=True):
        best = pairs_of(oracle.linear_assignment(unit, np.ones(9), np.ones(9)))
        assert unit[pairs_of(partners)].sum() == unit[best].sum()


@pytest.mark.parametrize("filler", [1e5, 1e6, 1e9, 1e18, 3e38])
def test_a_large_filler_does_not_spoil_the_answer(implementation, filler):
    cost = np.full((100, 100), filler, np.float32)
    cost[:, 5:11] = np.random.default_rng(0).random((100, 6))
    found = assign(cost).row_of_column
    assert (
        found[5:11].tolist()
        == oracle.linear_assignment(cost[:, 5:11], [1] * 100, [1] * 6)[1].tolist()
    )


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0), (0, 2, 2), (2, 0, 4)], ids=str)
def test_sides_of_0(implementation, shape):
    column_of_row, row_of_column = jaxops.linear_assignment(np.zeros(shape))
    assert_same_bits(column_of_row, np.full(shape[:-1], -1, np.int32))
    assert_same_bits(row_of_column, np.full(shape[:-2] + shape[-1:], -1, np.int32))


@pytest.mark.parametrize(
    "cost",
    [
        [[2**24 + 1, 2**24], [2**24, 2**24]],
        np.array([[2**32 - 1, 2**32 - 2], [1, 1]], np.uint32),
        np.int8([[-127, -128], [127, 127]]),
        jnp.array([[1, 0], [1, 1]], "int4"),
        jnp.array([[1.5, 1], [1, 1]], "bfloat16"),
        [np.float64([1.5, 1]), (1, 1.0)],
    ],
)
def test_costs_as_people_write_them(implementation, cost):
    found = jaxops.linear_assignment(cost, valid_rows=[True, np.True_], maximize=0)
    assert found.column_of_row.tolist() == [1, 0]


def test_inside_a_differentiated_scan(implementation):
    def total(costs):
        def step(total, cost):
            return total + cost[jnp.arange(2), jaxops.linear_assignment(cost)[0]].sum(), None

        return jax.lax.scan(step, 0.0, costs)[0]

    gradient = jax.grad(total)(jnp.array([[[1.0, 2], [2, 1]], [[2, 1], [1, 2]]]))
    assert gradient.tolist() == [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
