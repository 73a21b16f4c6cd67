"""Inputs and comparisons that the tests share."""

import json
import os
import pathlib
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from tests import oracle

ROOT = pathlib.Path(__file__).parents[1]
MODES = ["constant", "reflect", "symmetric", "replicate", "circular"]
INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1

# Every width, and every kind that XLA treats specially.
DTYPES = [
    "bool", "int8", "uint8", "float8_e4m3fn", "int16", "bfloat16", "float16",
    "int32", "float32", "uint64", "float64", "complex64", "complex128",
]  # fmt: skip

# Mostly short, at times empty, and at times longer than any vector.
lengths = st.sampled_from([1, 2, 3, 4, 5, 7, 0, 9, 16, 19, 33, 67])


def examples(count):
    """Settings for a slow property: so many examples, or as many fewer as `--quick` asks."""
    return settings(max_examples=count * settings().max_examples // 40)


@st.composite
def shapes(draw, max_rank=5, max_size=20_000):
    shape = draw(st.lists(lengths, min_size=1, max_size=max_rank))
    while np.prod([max(n, 1) for n in shape]) > max_size:
        shape[shape.index(max(shape))] = 2
    return tuple(shape)


def random_bits(shape, dtype, seed=0):
    """Any bit pattern, so NaNs with payloads and subnormals are among them."""
    dtype, rng = jnp.dtype(dtype), np.random.default_rng(seed)
    if dtype == np.bool_:
        return rng.integers(0, 2, shape).astype(bool)
    return np.frombuffer(rng.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)


def small_integers(shape, dtype="float32", seed=0):
    """Values whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-8, 9, shape).astype(jnp.dtype(dtype))


def random_windows(shape, size, seed=0):
    """Ordinary windows, mixed with empty, reversed, off-image and extreme ones."""
    rng, sides = np.random.default_rng(seed), np.array(size[::-1])
    corner = rng.integers(-2, sides + 1, (*shape, 2))
    windows = np.concatenate([corner, corner + rng.integers(-1, sides + 3, (*shape, 2))], -1)
    extreme = rng.choice([INT32_MIN, INT32_MAX], windows.shape)
    return np.where(rng.random(windows.shape) < 0.1, extreme, windows).astype(np.int32)


def assert_same_bits(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(
        *(np.frombuffer(a.tobytes(), np.uint8) for a in (actual, expected))
    )


def assert_moves_like(function, reference, shape, dtype):
    """`function` copies the bits that `reference` does, and its gradient is the transpose."""
    bits, x = random_bits(shape, dtype), small_integers(shape)
    expected = reference(x)
    cotangent = small_integers(expected.shape, seed=1)

    @jax.jit
    def run(bits, x, cotangent):
        return function(bits), jax.vjp(function, x)[1](cotangent)[0]

    moved, gradient = run(bits, x, cotangent)
    assert_same_bits(moved, reference(bits))
    np.testing.assert_array_equal(gradient, oracle.transpose(reference, shape, cotangent))
    assert np.sum(np.float64(expected) * cotangent) == np.sum(np.float64(gradient) * x)


def region_cases(op, file="region_cases.jsonl"):
    lines = (ROOT / "tests/data" / file).read_text().splitlines()
    return [case for case in map(json.loads, lines) if case["op"] == op]


def sampling_cases(op):
    return region_cases(op, "sampling_cases.jsonl")


def pattern(shape):
    """The input of the stored cases."""
    return np.float32(np.arange(np.prod(shape, dtype=int)) * 37 % 101 / 100).reshape(shape)


def temporary_mib(function, *arguments):
    """XLA's own figure. A shape stands for a float32 array."""
    types = [jax.ShapeDtypeStruct(a, "float32") if isinstance(a, tuple) else a for a in arguments]
    return jax.jit(function).lower(*types).compile().memory_analysis().temp_size_in_bytes / 2**20


def run_python(*arguments, cwd=ROOT, timeout=300, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def python_output(*arguments, **options):
    finished = run_python(*arguments, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout
