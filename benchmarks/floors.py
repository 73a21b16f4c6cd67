"""The machine's limits, measured without jaxops, and the least time that they allow a workload."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import interleaved, jitted

# glibc maps anything this large afresh, so the system must zero each page of such a result.
_FRESH_BYTES = 32 << 20


def _median_seconds(run: Callable[[], object]) -> float:
    return float(np.median(interleaved({"run": run}, 0.3)["run"]))


@functools.cache
def _copy_rate(size: int) -> float:
    """Bytes read and written in a second by a plain copy of `size` bytes to a new array."""
    source = np.ones(size, np.uint8)
    if jax.default_backend() != "cpu":
        return 2 * size / _median_seconds(jitted(jnp.copy, source).run)
    threads, reused = len(os.sched_getaffinity(0)), np.ones_like(source)

    def copy(pool: ThreadPoolExecutor) -> np.ndarray:
        # NumPy asks for huge pages, and releases the interpreter while it copies.
        result = np.empty_like(source) if size >= _FRESH_BYTES else reused
        list(pool.map(np.copyto, np.array_split(result, threads), np.array_split(source, threads)))
        return result

    with ThreadPoolExecutor(threads) as pool:
        threaded = _median_seconds(lambda: copy(pool))
    alone = _median_seconds(lambda: np.copyto(reused, source)) if size < _FRESH_BYTES else np.inf
    return 2 * size / min(threaded, alone)


@functools.cache
def _flop_rate() -> float:
    square = np.ones((2048, 2048), np.float32)
    product = jitted(lambda a: jnp.matmul(a, a, precision="highest"), square)
    return 2 * 2048**3 / _median_seconds(product.run)


def floor_ms(bytes_moved: int, flops: int) -> float | None:
    """The longer of the arithmetic, and moving the bytes as fast as a copy of about that size."""
    if not bytes_moved:
        return None
    size = 1 << round(np.log2(np.clip(bytes_moved / 2, 1 << 12, 1 << 28)))
    return 1e3 * max(bytes_moved / _copy_rate(size), flops / _flop_rate() if flops else 0)
