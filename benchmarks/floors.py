"""The machine's limits, measured without jaxops, and the least time that they allow a workload."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import interleaved, jitted


def _best_seconds(run: Callable[[], object]) -> float:
    return min(interleaved({"run": run}, 0.5)["run"])


@functools.cache
def _copy_rate(size: int) -> float:
    """Bytes read and written in a second by a plain copy of `size` bytes, with no page faults."""
    source = np.ones(size, np.uint8)
    if jax.default_backend() != "cpu":
        return 2 * size / _best_seconds(jitted(jnp.copy, source).run)
    threads, result = len(os.sched_getaffinity(0)), np.ones_like(source)
    parts = np.array_split(result, threads), np.array_split(source, threads)
    # NumPy releases the interpreter while it copies.
    with ThreadPoolExecutor(threads) as pool:
        threaded = _best_seconds(lambda: list(pool.map(np.copyto, *parts)))
    return 2 * size / min(threaded, _best_seconds(lambda: np.copyto(result, source)))


@functools.cache
def _flop_rate() -> float:
    square = np.ones((2048, 2048), np.float32)
    product = jitted(lambda a: jnp.matmul(a, a, precision="highest"), square)
    return 2 * 2048**3 / _best_seconds(product.run)


def floor_ms(bytes_moved: int, flops: int) -> float | None:
    """The longer of the arithmetic, and moving the bytes as fast as a copy of about that size."""
    if not bytes_moved:
        return None
    size = 1 << round(np.log2(np.clip(bytes_moved / 2, 1 << 12, 1 << 28)))
    return 1e3 * max(bytes_moved / _copy_rate(size), flops / _flop_rate() if flops else 0)
