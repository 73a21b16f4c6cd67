"""Edge cases whose answers came from running other frameworks: see data/README.md."""

import json

import jax
import numpy as np
import pytest

import jaxops
from tests.support import ROOT, assert_same_bits

CASES = [
    json.loads(line) for line in (ROOT / "tests/data/peer_cases.jsonl").read_text().splitlines()
]


def pad3d(x, padding, mode, value, data_format):
    if mode == "constant":
        return jaxops.constant_pad3d(x, padding, value, data_format=data_format)
    return jaxops.pad(x, [0, 0] * (data_format == "NDHWC") + padding, mode)


def counting(shape):
    return np.arange(1, np.prod(shape, dtype=int) + 1, dtype=np.float32).reshape(shape)


def cases_where(condition):
    chosen = [pytest.param(c, id=f"{c['op']}-{i}") for i, c in enumerate(CASES) if condition(c)]
    return pytest.mark.parametrize("case", chosen)


def call(case, x):
    return (pad3d if case["op"] == "pad3d" else getattr(jaxops, case["op"]))(x, **case["args"])


@cases_where(lambda case: case.get("error"))
def test_what_a_peer_refuses(case):
    with pytest.raises(ValueError, match=case["op"]):
        call(case, counting(case["shape"]))


@cases_where(lambda case: not case.get("error") and "out" not in case)
def test_shapes(case):
    x = counting(case["shape"])
    if "out_shapes" in case:
        assert [list(piece.shape) for piece in call(case, x)] == case["out_shapes"]
    else:
        assert_same_bits(call(case, x), x.reshape(case["out_shape"]))


@cases_where(lambda case: "out" in case)
def test_bit_exact(any_implementation, case):
    @jax.jit
    def run(x, cotangent):
        result, pull_back = jax.vjp(lambda x: call(case, x), x)
        return result, pull_back(cotangent)[0]

    result, gradient = run(counting(case["shape"]), counting(case["out_shape"]))
    assert_same_bits(result, np.float32(case["out"]).reshape(case["out_shape"]))
    assert_same_bits(gradient, np.float32(case["grad"]).reshape(case["shape"]))
