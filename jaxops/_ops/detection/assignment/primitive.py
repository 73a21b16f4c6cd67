"""Linear assignment. The operands are the costs, the valid rows and the valid columns.

`xla_ffi/plans/assignment.h` describes the algorithm, and what its agents and jobs are.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core.custom_call import CustomCall, Platform
from jaxops._core.op import Op

# On CUDA, a problem with a longer side than this needs so many words for each row or column.
_MAX_SHARED_SIDE, _WORDS = 1024, 11


class _Pairing(NamedTuple):
    job_of: jax.Array
    agent_of: jax.Array
    agent_prices: jax.Array
    job_prices: jax.Array


class _Search(NamedTuple):
    agent: jax.Array  # who is scanned next, or -1 once a free job is reached
    job: jax.Array  # that was settled last, or -1 once none can be reached
    distance: jax.Array  # of that job
    distances: jax.Array
    came_from: jax.Array
    is_settled: jax.Array


def _search(
    lengths_of: Callable[[Any], jax.Array], seeker: jax.Array, pairing: _Pairing
) -> _Search:
    """Each step settles one more job, or ends the search. A seeker of -1 reaches no job."""
    jobs = lax.iota("int32", pairing.agent_of.size)

    def step(s: _Search) -> _Search:
        start = s.distance - pairing.agent_prices[s.agent]
        ways = start + lengths_of(s.agent) - pairing.job_prices
        is_shorter = (ways < s.distances) & ~s.is_settled
        distances = jnp.where(is_shorter, ways, s.distances)
        distance = jnp.where(s.is_settled, jnp.inf, distances).min()
        is_nearest = (distances == distance) & ~s.is_settled & (distance < jnp.inf)
        preference = jnp.where(is_nearest, jnp.where(pairing.agent_of < 0, 2, 1), 0)
        job = jnp.where(is_nearest.any(), lax.argmax(preference, 0, "int32"), -1)
        came_from = jnp.where(is_shorter, s.agent, s.came_from)
        is_settled = s.is_settled | (jobs == job)
        return _Search(pairing.agent_of[job], job, distance, distances, came_from, is_settled)

    far = jnp.full_like(pairing.job_prices, jnp.inf)
    start = _Search(seeker, seeker, jnp.zeros((), far.dtype), far, jobs, far < 0)
    return lax.while_loop(lambda s: (s.agent >= 0) & (s.job >= 0), step, start)


def _augmented(seeker: jax.Array, pairing: _Pairing, found: _Search) -> _Pairing:
    gains = jnp.where(found.is_settled & (found.job >= 0), found.distance - found.distances, 0)
    agent_gains = jnp.where(pairing.job_of >= 0, gains[pairing.job_of], 0)
    agent_gains = agent_gains.at[seeker].set(jnp.where(found.job >= 0, found.distance, 0))

    def hand_over(state: Any) -> Any:
        """Each job came from an agent that was scanned before it, so this leads to the seeker."""
        job, job_of, agent_of = state
        agent = found.came_from[job]
        return job_of[agent], job_of.at[agent].set(job), agent_of.at[job].set(agent)

    start = found.job, pairing.job_of, pairing.agent_of
    _, job_of, agent_of = lax.while_loop(lambda state: state[0] >= 0, hand_over, start)
    return _Pairing(
        job_of, agent_of, pairing.agent_prices + agent_gains, pairing.job_prices - gains
    )


def _assign_lax(
    costs: jax.Array, valid_rows: jax.Array, valid_columns: jax.Array, *, maximize: bool
) -> list[jax.Array]:
    """Either side may turn out to be the agents, so both are padded to the longer."""
    (n, m), dtype = costs.shape, jax.dtypes.canonicalize_dtype(float)
    if 0 in costs.shape:
        return [jnp.full(n, -1, "int32"), jnp.full(m, -1, "int32")]
    dtype, side = jnp.promote_types(dtype, costs.dtype), jax.core.max_dim(n, m)
    rows_are_agents = valid_rows.sum() <= valid_columns.sum()

    def either(for_rows: jax.Array, for_columns: jax.Array) -> jax.Array:
        for_rows, for_columns = (jnp.pad(x, (0, side - x.size)) for x in (for_rows, for_columns))
        return jnp.where(rows_are_agents, for_rows, for_columns)

    # Very large costs are scaled down by a power of two, so that no sum of them overflows.
    sizes = jnp.where(valid_rows[:, None] & valid_columns, abs(costs.astype(dtype)), 0)
    shrinks = ((sizes > jnp.finfo(dtype).max * 2.0**-36) & (sizes < jnp.inf)).any()
    factor = jnp.where(shrinks, 2.0**-36, 1).astype(dtype) * (-1 if maximize else 1)
    is_job = either(valid_columns, valid_rows)

    def lengths_of(agent: jax.Array) -> jax.Array:
        line = either(*(lax.dynamic_index_in_dim(costs, agent, axis, False) for axis in (0, 1)))
        return jnp.where(is_job & jnp.isfinite(line), line.astype(dtype) * factor, jnp.inf)

    def find_a_job(state: tuple[jax.Array, _Pairing]) -> tuple[jax.Array, _Pairing]:
        is_waiting, pairing = state
        # Under vmap a finished problem keeps running, and its results are dropped. A search by an
        # agent who has a job would lead `hand_over` round in a circle.
        seeker = jnp.where(is_waiting.any(), lax.argmax(is_waiting, 0, "int32"), -1)
        found = _search(lengths_of, seeker, pairing)
        return is_waiting.at[seeker].set(False), _augmented(seeker, pairing, found)

    nobody, free = jnp.full(side, -1, "int32"), jnp.zeros(side, dtype)
    start = either(valid_rows, valid_columns), _Pairing(nobody, nobody, free, free)
    job_of, agent_of, _, _ = lax.while_loop(lambda state: state[0].any(), find_a_job, start)[1]
    return [either(job_of, agent_of)[:n], either(agent_of, job_of)[:m]]


def _assign_call(platform: Platform, costs: Any, *valid: Any, maximize: bool) -> CustomCall:
    side = jax.core.max_dim(*costs.shape[-2:])
    needs_none = platform == "cpu" or (isinstance(side, int) and side <= _MAX_SHARED_SIDE)
    # A call with an empty result has no sharding rule, so one word is the least.
    words = 1 if needs_none else _WORDS * side + 1
    workspace = jax.ShapeDtypeStruct((*costs.shape[:-2], words), "int32")
    return CustomCall("jaxops_assignment_v1", {"maximize": maximize}, workspace=workspace)


linear_assignment = Op(
    "linear_assignment",
    result=lambda costs, *valid, maximize: [(side.shape, jnp.dtype("int32")) for side in valid],
    batch_rank=lambda costs, *valid, maximize: costs.ndim - 2,
    lax_form=_assign_lax,
    custom_call=_assign_call,
    multiple_results=True,
    keeps_weak_type=False,
    lax_form_is_unbatched=True,
)
linear_assignment.def_constant()
