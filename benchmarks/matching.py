"""`linear_assignment` on padded batches and on dense problems."""

from collections.abc import Callable, Iterable, Iterator

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from benchmarks.peers import Settings, if_installed
from benchmarks.timing import Contender, Workload, both_implementations, jitted

Pairs = Iterable[tuple[np.ndarray, np.ndarray]]  # each problem's rows, and their columns


def _ours(costs: jax.Array, valid: jax.Array) -> jax.Array:
    return jaxops.linear_assignment(costs, valid_columns=valid).row_of_column


@jax.vmap
def _with_optax(cost: jax.Array, valid: jax.Array) -> jax.Array:
    """Padded columns cost the same in every row, so they do not change the others' pairs."""
    from optax import assignment

    rows, columns = assignment.hungarian_algorithm(jnp.where(valid, cost, 0))
    return jnp.where(valid, jnp.zeros(len(valid), "int32").at[columns].set(rows), -1)


def _workload(name: str, shape: tuple[int, int, int], counts: np.ndarray) -> Workload:
    """Costs are uniform, and the first `counts` columns of each problem are valid."""
    costs = np.random.default_rng(0).random(shape, np.float32)
    valid = np.arange(shape[2]) < counts[:, None]
    # The peers are spared the slicing and the conversion.
    parts = [cost[:, :count].astype(float) for cost, count in zip(costs, counts, strict=True)]

    def as_ours(pairs: Pairs) -> np.ndarray:
        found = np.full(valid.shape, -1, np.int32)
        for row_of_column, (rows, columns) in zip(found, pairs, strict=True):
            row_of_column[columns] = rows
        return found

    def with_scipy() -> Pairs:
        from scipy import optimize

        return [optimize.linear_sum_assignment(part) for part in parts]

    def with_lapx() -> Pairs:
        import lap

        return [lap.lapjvr(part, extend_cost=True, return_cost=False) for part in parts]

    # Padded columns cost the same in every row, so they do not change the others' pairs.
    stacked = np.where(valid[:, None], costs, 0)[..., : counts.max()].copy()

    def with_lapx_threads() -> Pairs:
        import lap

        return zip(*lap.lapjvr_batch(stacked, extend_cost=True, return_cost=False), strict=True)

    def peer(solve: Callable[[], Pairs]) -> Contender:
        return Contender(solve, exact_run=lambda: np.where(valid, as_ours(solve()), -1))

    peers = if_installed("optax", {"optax": jitted(_with_optax, costs, valid)})
    peers |= if_installed("scipy", {"SciPy": peer(with_scipy)})
    peers |= if_installed(
        "lap", {"lapx": peer(with_lapx), "lapx, batched": peer(with_lapx_threads)}
    )
    return Workload(f"linear_assignment, {name}", both_implementations(_ours, costs, valid) | peers)


def workloads(settings: Settings) -> Iterator[Workload]:
    # Six layers of a decoder, for eight images with about as many objects as COCO's.
    counts = np.tile([1, 2, 4, 5, 7, 10, 14, 21], 6)
    for queries in (100, 300, 900):
        yield _workload(f"48 of {queries}x100, about 8 columns valid", (48, queries, 100), counts)
    yield _workload("48 of 300x100, all valid", (48, 300, 100), np.full(48, 100))
    yield _workload("one of 1000x1000", (1, 1000, 1000), np.array([1000]))
