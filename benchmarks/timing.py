"""Times contenders on one workload, after checking that they agree."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

import jaxops
from jaxops.typing import Implementation

# The group of workloads that are variants of others, and stand with the sweeps.
VARIANTS = "variants"


@dataclasses.dataclass
class Contender:
    run: Callable[[], Any]  # returns once the result is ready
    temporary_bytes: Callable[[], int | None] = lambda: None
    source: tuple[Callable[..., Any], Sequence[Any], Implementation | None] | None = None


@dataclasses.dataclass
class Workload:
    name: str
    contenders: Mapping[str, Contender]
    bytes_moved: int = 0  # the least that must be read and written
    flops: int = 0
    # How far a result may differ: for floats relative to the largest, for masks as a share.
    tolerance: float = 0.0
    # What follows the name in a table. In a sweep, workloads share a name, and this is the column.
    detail: str = ""
    # Rows of one group stand together in the manual.
    group: str = ""


def as_variants(workloads: Iterable[Workload]) -> Iterator[Workload]:
    return (dataclasses.replace(workload, group=VARIANTS) for workload in workloads)


def jitted(
    function: Callable[..., Any], *arguments: Any, implementation: Implementation | None = None
) -> Contender:
    """Nothing is compiled until it is run."""

    @functools.cache
    def prepared() -> tuple[Any, Any]:
        placed = jax.device_put(arguments)
        with jaxops.use_implementation(implementation):
            return jax.jit(function).lower(*placed).compile(), placed

    def run() -> Any:
        compiled, placed = prepared()
        return jax.block_until_ready(compiled(*placed))

    def temporary_bytes() -> int:
        return prepared()[0].memory_analysis().temp_size_in_bytes

    return Contender(run, temporary_bytes, (function, arguments, implementation))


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
            elif wanted.dtype in (bool, np.uint8):
                agrees = np.sum(got != wanted) <= workload.tolerance * np.count_nonzero(wanted)
            else:
                got, wanted = got.astype(float), wanted.astype(float)
                agrees = abs(got - wanted).max() <= workload.tolerance * abs(wanted).max()
            if not agrees:
                raise AssertionError(f"{workload.name}: {name} disagrees with {first}")


def seconds_of(run: Callable[[], Any]) -> float:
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
            burst = [seconds_of(runs[name])]
            while burst[0] < 0.3 and (len(burst) < 3 or (sum(burst) < 0.05 and len(burst) < 100)):
                burst.append(seconds_of(runs[name]))
            times[name].append(float(np.median(burst[1:] or burst)))
    return times


def summary(times: Sequence[float]) -> dict[str, float]:
    low, median, high = np.percentile(times, [25, 50, 75])
    return {"ms": float(f"{1e3 * median:.4g}"), "spread": round((high - low) / median, 2)}


def measure(workload: Workload, seconds: float) -> dict[str, Any]:
    _require_agreement(workload)
    if "auto" in workload.contenders:
        seconds *= 5  # it differs from a rival by a few percent, which a short run cannot resolve
    times = interleaved({name: c.run for name, c in workload.contenders.items()}, seconds)
    return {
        "name": workload.name,
        "detail": workload.detail,
        "group": workload.group,
        "bytes_moved": workload.bytes_moved,
        "flops": workload.flops,
        "contenders": {
            name: {**summary(times[name]), "temporary_bytes": contender.temporary_bytes()}
            for name, contender in workload.contenders.items()
        },
    }
