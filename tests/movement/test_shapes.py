import jax
import numpy as np
import pytest

import jaxops
from tests.support import assert_same_bits, small_integers


@pytest.mark.parametrize(
    ("size", "chunks", "rule", "expected"),
    [
        (9, 4, "floor", [2, 2, 2, 3]),
        (3, 2, "floor", [1, 2]),
        (6, 4, "floor", [1, 1, 1, 3]),
        (9, 2, "floor", [4, 5]),
        (2, 5, "floor", [0, 0, 0, 0, 2]),
        (9, 4, "ceil", [3, 3, 3]),
        (10, 4, "ceil", [3, 3, 3, 1]),
        (4, 10**18, "ceil", [1, 1, 1, 1]),
        (9, 4, "balanced", [3, 2, 2, 2]),
        (2, 3, "balanced", [1, 1, 0]),
        *[(0, 3, rule, [0, 0, 0]) for rule in ("floor", "ceil", "balanced")],
    ],
)
def test_chunk(size, chunks, rule, expected):
    x = small_integers((2, size))
    pieces, pull_back = jax.vjp(lambda x: jaxops.chunk(x, np.int64(chunks), -1, rule=rule), x)
    assert [piece.shape[1] for piece in pieces] == expected
    assert_same_bits(np.concatenate(pieces, 1), x)
    assert_same_bits(pull_back(pieces)[0], x)


def test_squeeze_and_unsqueeze_follow_numpy():
    x = small_integers((1, 3, 1, 2))
    for axes in (None, 0, (-2, 0), ()):
        assert_same_bits(jaxops.squeeze(x, axes), np.squeeze(x, axes))
    for axes in (0, (5, 1), (-1, -3), ()):
        assert_same_bits(jaxops.unsqueeze(x, axes), np.expand_dims(x, axes))


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
def test_no_custom_call_anywhere(platform):
    function = jax.jit(lambda x: jaxops.chunk(jaxops.unsqueeze(jaxops.squeeze(x), 1), 2))
    text = function.trace(np.ones((1, 5))).lower(lowering_platforms=(platform,)).as_text()
    assert "custom_call" not in text
