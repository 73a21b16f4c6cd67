"""What a call costs before any data moves: eagerly on a tiny array, and to trace and compile."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp

import jaxops
from benchmarks.movement import inside
from benchmarks.peers import Settings, small_integers
from benchmarks.timing import Contender, Workload

Form = Callable[..., jax.Array]


def _eager(function: Form, *arguments: Any) -> Contender:
    return Contender(lambda: function(*arguments).block_until_ready())


def _compiling(function: Form, x: jax.Array) -> Contender:
    """Traces, compiles and runs 100 calls that all differ, with nothing cached."""

    def run() -> Any:
        jax.clear_caches()
        amounts = list(itertools.product(range(1, 11), repeat=2))
        return jax.block_until_ready(jax.jit(lambda x: [function(x, *a) for a in amounts])(x))

    return Contender(run)


def workloads(settings: Settings) -> Iterator[Workload]:
    x = jnp.asarray(small_integers(2, 24, 24))
    windows, starts = jnp.array([[1, 2, 9, 8]] * 2), jnp.array([0, 3, 4])

    def padding(mode: str) -> tuple[Form, Form]:
        return tuple(  # type: ignore[return-value]
            lambda x, a, b, pad=pad: pad(x, ((0, 0), (a, b), (b, a)), mode)
            for pad in (jaxops.pad, jnp.pad)
        )

    forms: dict[str, tuple[Form, Form]] = {
        "constant pad": padding("constant"),
        "reflect pad": padding("reflect"),
        "strided_slice": (
            lambda x, a, b: jaxops.strided_slice(x, [1, 2], [a, b], None, [2, 2]),
            lambda x, a, b: x[:, a::2, b::2],
        ),
        "slice_update": (
            lambda x, a, b: jaxops.slice_update(x, 1, [1, 2], [a, b], None),
            lambda x, a, b: x.at[:, a:, b:].set(1),
        ),
        "padded_slice": (
            lambda x, a, b: jaxops.padded_slice(x, starts, (2, a, b)),
            lambda x, a, b: jax.lax.dynamic_slice(x, starts, (2, a, b)),
        ),
    }
    for name, (ours, plain) in forms.items():
        contenders = {"jaxops": _eager(ours, x, 1, 2), "jnp": _eager(plain, x, 1, 2)}
        yield Workload(f"eager {name}", contenders)
    contenders = {
        "jaxops": _eager(jaxops.crop_windows, x, windows),
        "jnp": _eager(lambda m, w: m * inside(jnp, w, 24, 24), x, windows),
    }
    yield Workload("eager crop_windows", contenders)
    for name in ("constant pad", "strided_slice"):
        contenders = dict(
            zip(("jaxops", "jnp"), (_compiling(f, x) for f in forms[name]), strict=True)
        )
        yield Workload(f"compiling 100 of {name}", contenders)
