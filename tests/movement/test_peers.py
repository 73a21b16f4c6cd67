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


@pytest.mark.parametrize("case", CASES, ids=[f"{c['op']}-{i}" for i, c in enumerate(CASES)])
def test_bit_exact(any_implementation, case):
    def function(x):
        return (pad3d if case["op"] == "pad3d" else getattr(jaxops, case["op"]))(x, **case["args"])

    x = counting(case["shape"])
    if case.get("error"):
        with pytest.raises(ValueError, match=case["op"]):
            function(x)
    elif "out_shapes" in case:
        assert [list(piece.shape) for piece in function(x)] == case["out_shapes"]
    elif "out" not in case:
        assert_same_bits(function(x), x.reshape(case["out_shape"]))
    else:

        @jax.jit
        def run(x, cotangent):
            result, pull_back = jax.vjp(function, x)
            return result, pull_back(cotangent)[0]

        result, gradient = run(x, counting(case["out_shape"]))
        assert_same_bits(result, np.float32(case["out"]).reshape(case["out_shape"]))
        assert_same_bits(gradient, np.float32(case["grad"]).reshape(case["shape"]))
