"""Each copy between two elementwise operations, which is the worst place for its kernel."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

import jaxops
from benchmarks.movement import transposed
from benchmarks.peers import Settings, small_integers
from benchmarks.timing import Workload, all_implementations

SIDE = 64


def _copies(settings: Settings, count: int) -> dict[str, Callable[[jax.Array], jax.Array]]:
    """Functions of `[count, SIDE, SIDE]`."""
    windows = jaxops.box_windows(settings.boxes.sample(count), (SIDE, SIDE), normalized=True)
    starts = np.random.default_rng(0).integers(-4, 12, (count, 2), np.int32)
    patch = functools.partial(jaxops.padded_slice, sizes=(SIDE - 8, SIDE - 8))
    return {
        "constant pad": lambda x: jaxops.pad(x, (1, 1, 1, 1)),
        "reflect pad": lambda x: jaxops.pad(x, (1, 1, 1, 1), "reflect"),
        "strided_slice": lambda x: jaxops.strided_slice(x, [1, 2], None, None, [2, -1]),
        "slice_update": lambda x: jaxops.slice_update(x, 0, [1, 2], [8, 8], [-8, -8]),
        "padded_slice": lambda x: jax.vmap(patch)(x, starts),
        "crop_windows": lambda x: jaxops.crop_windows(x, windows),
    }


def _sandwich(name: str, copy: Callable[..., Any], x: np.ndarray, size: str) -> Workload:
    contenders = all_implementations(lambda x: jax.nn.relu(copy(2 * x)), x)
    return Workload(f"f is {name}", contenders, detail=size)


def workloads(settings: Settings) -> Iterator[Workload]:
    for count in (4, 64, 1024):
        x = small_integers(count, SIDE, SIDE)
        for name, copy in _copies(settings, count).items():
            size = f"{x.nbytes // 1024} KiB"
            yield _sandwich(name, copy, x, size)
            cotangent = small_integers(*jax.eval_shape(copy, x).shape)
            yield _sandwich(f"the gradient of {name}", transposed(copy, x), cotangent, size)
