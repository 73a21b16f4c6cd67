"""Small programs that between them reach every kernel, for `python -m jaxops`.

Each operation has a module `self_check`, with a dict `CHECKS` of functions of one float32 array
`[HEIGHT, WIDTH, CHANNELS]`.
"""

import importlib
import os
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxops import _ops
from jaxops._arguments.implementation import use_implementation
from jaxops.typing import Implementation

# Enough for several tiles, groups of instances and chunks of channels in every kernel.
HEIGHT, WIDTH, CHANNELS, INSTANCES = 72, 136, 40, 130

Check = Callable[[jax.Array], Any]


def example_image() -> np.ndarray:
    """Eighths make every logit exact, so that no pixel is decided by rounding."""
    eighths = np.random.default_rng(0).integers(-8, 9, (HEIGHT, WIDTH, CHANNELS))
    return eighths.astype(np.float32) / 8


def example_windows(count: int = INSTANCES) -> np.ndarray:
    rng = np.random.default_rng(1)
    corners = rng.integers(-4, [WIDTH, HEIGHT], (count, 2))
    return np.concatenate([corners, corners + rng.integers(0, 40, corners.shape)], -1)


def example_head(x: jax.Array) -> tuple[jax.Array, jax.Array, np.ndarray]:
    return x, x[0, :INSTANCES], example_windows()


def with_derivatives(function: Check) -> Check:
    def run(x: jax.Array) -> Any:
        result, pull_back = jax.vjp(function, x)
        return result, pull_back(result), jax.jvp(function, (x,), (x,))[1]

    return run


def all_checks() -> dict[str, Check]:
    found = pkgutil.walk_packages(_ops.__path__, "jaxops._ops.")
    names = {m.name for m in found if m.name.endswith(".self_check")} - {__name__}
    modules = map(importlib.import_module, sorted(names))
    return {name: check for module in modules for name, check in module.CHECKS.items()}


def run_each(
    checks: Mapping[str, Check], x: jax.Array, implementation: Implementation
) -> Iterator[tuple[str, list[np.ndarray] | Exception]]:
    """Yields each check's results, or what stopped it. They compile at once, and run in turn."""

    def compiled(check: Check) -> Any:
        with use_implementation(implementation):
            return jax.jit(check).lower(x).compile()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        programs = {name: pool.submit(compiled, check) for name, check in checks.items()}
        for name, program in programs.items():
            try:
                yield name, [np.asarray(leaf) for leaf in jax.tree.leaves(program.result()(x))]
            except (ValueError, RuntimeError) as error:
                yield name, error


def agree(results: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    pairs = [np.array(pair, float) for pair in zip(results, expected, strict=True)]
    return all(np.abs(ours - plain).max() <= 1e-4 * np.abs(plain).max() for ours, plain in pairs)
