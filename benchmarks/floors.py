"""The machine's limits, measured without jaxops, and the least time that they allow a workload."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
import torch

from benchmarks.peers import TORCH_DEVICE, finished
from benchmarks.timing import jitted, seconds_of

_SMALLEST, _LARGEST = 12, 28  # powers of two


def _best_seconds(run: Callable[[], object]) -> float:
    times = [seconds_of(run)]
    while len(times) < 5 or sum(times) < 0.2:
        times.append(seconds_of(run))
    return min(times)


@functools.cache
def _byte_rate(power: int) -> float:
    """The best of reading, filling and copying within `2**power` bytes that have been touched."""
    block = torch.ones(2**power // 4, device=TORCH_DEVICE)
    first, second = block.chunk(2)
    runs: list[Callable[[], object]] = [block.sum, block.zero_, lambda: first.copy_(second)]
    return 2**power / min(_best_seconds(functools.partial(finished, run)) for run in runs)


@functools.cache
def _flop_rate() -> float:
    square = np.ones((2048, 2048), np.float32)
    product = jitted(lambda a: jnp.matmul(a, a, precision="highest"), square)
    return 2 * 2048**3 / _best_seconds(product.run)


def floor_ms(bytes_moved: int, flops: int) -> float | None:
    """The longer of the arithmetic, and moving the bytes at the best rate near that size.

    That is the fastest of three powers of two, the least of them at most half the size: work that
    is about as large as a cache still finds much of its data there.
    """
    if not bytes_moved:
        return None
    below = int(np.clip(np.log2(bytes_moved), _SMALLEST + 1, _LARGEST - 1))
    rate = max(map(_byte_rate, (below - 1, below, below + 1)))
    return float(f"{1e3 * max(bytes_moved / rate, flops / _flop_rate() if flops else 0):.4g}")
