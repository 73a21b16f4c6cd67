"""Times contenders on one workload, after checking that they agree."""

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

import jaxops
from jaxops.typing import Implementation

# Contenders that are JAX programs with no custom call.
PLAIN_JAX = ("lax form", "jnp", "careful JAX")


@dataclasses.dataclass
class Contender:
    run: Callable[[], Any]  # returns once the result is ready
    temporary_bytes: int | None = None


@dataclasses.dataclass
class Workload:
    name: str
    contenders: Mapping[str, Contender]
    bytes_moved: int = 0  # the least that must be read and written
    flops: int = 0
    # How far a result may differ: for floats relative to the largest, for booleans as a share.
    tolerance: float = 0.0
    # Speed-ups that jaxops should reach over other contenders.
    goals: Mapping[str, float] = dataclasses.field(default_factory=dict)


def jitted(
    function: Callable[..., Any], *arguments: Any, implementation: Implementation | None = None
) -> Contender:
    placed = jax.device_put(arguments)
    with jaxops.use_implementation(implementation):
        compiled = jax.jit(function).lower(*placed).compile()
    memory: Any = compiled.memory_analysis()
    return Contender(lambda: jax.block_until_ready(compiled(*placed)), memory.temp_size_in_bytes)


def both_implementations(function: Callable[..., Any], *arguments: Any) -> dict[str, Contender]:
    return {
        "jaxops": jitted(function, *arguments, implementation="ffi"),
        "lax form": jitted(function, *arguments, implementation="xla"),
    }


def all_implementations(function: Callable[..., Any], *arguments: Any) -> dict[str, Contender]:
    auto = jitted(function, *arguments, implementation="auto")
    return both_implementations(function, *arguments) | {"auto": auto}


def _on_host(result: Any) -> list[np.ndarray]:
    leaves = jax.tree.leaves(result)
    return [np.asarray(x.detach().cpu() if hasattr(x, "detach") else x) for x in leaves]


def _require_agreement(workload: Workload) -> None:
    (first, reference), *others = workload.contenders.items()
    expected = _on_host(reference.run())
    for name, contender in others:
        for got, wanted in zip(_on_host(contender.run()), expected, strict=True):
            if got.shape != wanted.shape or workload.tolerance == 0:
                agrees = np.array_equal(got, wanted)
            elif wanted.dtype == bool:
                agrees = np.count_nonzero(got != wanted) <= workload.tolerance * wanted.sum()
            else:
                got, wanted = got.astype(float), wanted.astype(float)
                agrees = abs(got - wanted).max() <= workload.tolerance * abs(wanted).max()
            if not agrees:
                raise AssertionError(f"{workload.name}: {name} disagrees with {first}")


def _seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    result = run()
    elapsed = time.perf_counter() - start
    del result  # freeing it is not part of the time
    return elapsed


def interleaved(runs: Mapping[str, Callable[[], Any]], seconds: float) -> dict[str, list[float]]:
    """Times each in turn, in rounds of shuffled order, so that all meet the same machine.

    A turn is a burst of calls, of which the first is dropped: it pays for the caches, the heap and
    the spinning threads that the contender before it left. A very slow call is its own burst.
    """
    times: dict[str, list[float]] = {name: [] for name in runs}
    order, deadline = np.random.default_rng(0), time.perf_counter() + seconds
    rounds = 0
    while rounds < 5 or time.perf_counter() < deadline:
        rounds += 1
        for name in order.permutation(list(runs)):
            burst = [_seconds(runs[name])]
            while burst[0] < 0.3 and (len(burst) < 3 or (sum(burst) < 0.05 and len(burst) < 100)):
                burst.append(_seconds(runs[name]))
            times[name].append(float(np.median(burst[1:] or burst)))
    return times


def summary(times: Sequence[float]) -> dict[str, float]:
    low, median, high = np.percentile(times, [25, 50, 75])
    return {"ms": 1e3 * median, "spread": (high - low) / median}


def measure(workload: Workload, seconds: float) -> dict[str, Any]:
    _require_agreement(workload)
    times = interleaved({name: c.run for name, c in workload.contenders.items()}, seconds)
    return {
        "name": workload.name,
        "bytes_moved": workload.bytes_moved,
        "flops": workload.flops,
        "goals": dict(workload.goals),
        "contenders": {
            name: {**summary(times[name]), "temporary_bytes": contender.temporary_bytes}
            for name, contender in workload.contenders.items()
        },
    }
