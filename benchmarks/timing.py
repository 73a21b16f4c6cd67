"""Times contenders on one workload, after checking that they agree."""

import collections
import dataclasses
import functools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxops
from benchmarks.report import JAX_FORMS, PEERS
from jaxops.typing import Implementation

# The group of workloads that are variants of others, and stand with the sweeps.
VARIANTS = "variants"

# A smaller result is filled in about the time that it takes to wake a thread.
LEAST_FILLED_BYTES = 4 * 2**20

# The quartiles of nine ignore two stalls, as when a virtual machine must fetch its memory again.
LEAST_ROUNDS = 9

# After so many rounds, a rival that is far behind and takes this long for a call drops out.
TRIAL_ROUNDS, SLOW_SECONDS = 2, 0.02

Run = Callable[[], Any]  # returns once the result is ready


@dataclasses.dataclass
class Contender:
    run: Run
    temporary_bytes: Callable[[], int | None] = lambda: None
    source: tuple[Callable[..., Any], Sequence[Any], Implementation | None] | None = None
    # Gives the result to check, where `run` takes a shortcut that rounds differently.
    exact_run: Run | None = None


@dataclasses.dataclass
class Workload:
    name: str
    contenders: Mapping[str, Contender]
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


def _agreed_result(workload: Workload) -> list[np.ndarray]:
    (first, reference), *others = workload.contenders.items()
    expected = _on_host(reference.run())
    for name, contender in others:
        for got, wanted in zip(
            _on_host((contender.exact_run or contender.run)()), expected, strict=True
        ):
            if got.shape != wanted.shape or workload.tolerance == 0:
                agrees = np.array_equal(got, wanted)
            elif wanted.dtype in (bool, np.uint8):
                agrees = np.sum(got != wanted) <= workload.tolerance * np.count_nonzero(wanted)
            else:
                got, wanted = got.astype(float), wanted.astype(float)
                agrees = abs(got - wanted).max() <= workload.tolerance * abs(wanted).max()
            if not agrees:
                raise AssertionError(f"{workload.name}: {name} disagrees with {first}")
    return expected


def twin_of_auto(workload: Workload) -> str | None:
    """The contender whose program "auto" lowers to, line for line, if there is one."""
    if "lax form" not in workload.contenders or not workload.contenders["jaxops"].source:
        return None
    function, arguments, _ = workload.contenders["jaxops"].source

    def program(implementation: Implementation) -> str:
        with jaxops.use_implementation(implementation):
            return jax.jit(function).lower(*arguments).as_text()

    return {program("ffi"): "jaxops", program("xla"): "lax form"}.get(program("auto"))


def _seconds_of(run: Run) -> float:
    start = time.perf_counter()
    result = run()
    elapsed = time.perf_counter() - start
    del result  # freeing it is not part of the time
    return elapsed


class Turn(NamedTuple):
    seconds: float  # of one call
    threads: float  # how many were busy, on average


def _turn(run: Run) -> Turn:
    """A burst of calls. A very slow call is its own burst.

    The first is dropped: it pays for the caches, the heap and the spinning threads that the
    contender before it left.
    """
    began, processor_began = time.perf_counter(), time.process_time()
    burst = [_seconds_of(run)]
    while burst[0] < 0.3 and (len(burst) < 3 or (sum(burst) < 0.05 and len(burst) < 100)):
        burst.append(_seconds_of(run))
    threads = (time.process_time() - processor_began) / (time.perf_counter() - began)
    return Turn(float(np.median(burst[1:] or burst)), threads)


def _outpaced(turns: Mapping[str, Sequence[Turn]]) -> set[str]:
    """The slow rivals whose best turn took twice as long as the worst of another of their kind.

    A lead is over the fastest of a kind, so timing these further would change no figure. The `lax`
    form has figures of its own.
    """
    slow = set()
    for kind in (JAX_FORMS, PEERS):
        seconds = {name: [turn.seconds for turn in turns[name]] for name in kind if name in turns}
        bar = max(2 * min(map(max, seconds.values()), default=0), SLOW_SECONDS)
        slow |= {name for name, own in seconds.items() if min(own) > bar}
    return slow - {"lax form"}


def interleaved(runs: Mapping[str, Run], seconds: float) -> dict[str, list[Turn]]:
    """Times each in turn, in rounds of shuffled order, so that all meet the same machine."""
    turns: dict[str, list[Turn]] = collections.defaultdict(list)
    order, deadline = np.random.default_rng(0), time.perf_counter() + seconds
    rounds = 0
    while rounds < LEAST_ROUNDS or time.perf_counter() < deadline:
        rounds += 1
        for name in order.permutation(list(runs)):
            turns[name].append(_turn(runs[name]))
        if rounds == TRIAL_ROUNDS:
            runs = {name: runs[name] for name in runs if name not in _outpaced(turns)}
    return turns


def _summary(turns: Sequence[Turn]) -> dict[str, float]:
    low, median, high = np.percentile([turn.seconds for turn in turns], [25, 50, 75])
    return {
        "ms": float(f"{1e3 * median:.4g}"),
        "spread": round((high - low) / median, 2),
        "threads": round(np.median([turn.threads for turn in turns]), 1),
    }


def measure(
    workload: Workload, seconds: float, fill: Callable[[int], Run] | None = None
) -> dict[str, Any]:
    """`fill` makes a run that writes so many bytes, which takes its turns with the contenders."""
    runs = {name: contender.run for name, contender in workload.contenders.items()}
    result_bytes = sum(part.nbytes for part in _agreed_result(workload))
    if fill and result_bytes >= LEAST_FILLED_BYTES:
        runs["fill"] = fill(result_bytes)
    if "auto" in workload.contenders:
        seconds *= 5  # it differs from a rival by a few percent, which a short run cannot resolve
    turns = interleaved(runs, seconds)
    return {
        "name": workload.name,
        "detail": workload.detail,
        "group": workload.group,
        "auto": "auto" if "auto" in runs else twin_of_auto(workload),
        "fill_ms": _summary(turns["fill"])["ms"] if "fill" in runs else None,
        "contenders": {
            name: {**_summary(turns[name]), "temporary_bytes": contender.temporary_bytes()}
            for name, contender in workload.contenders.items()
        },
    }
