import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxops
from tests import oracle
from tests.support import (
    DTYPES,
    MODES,
    assert_moves_like,
    assert_same_bits,
    random_bits,
    shapes,
    small_integers,
)


@st.composite
def pad_pairs(draw, size, mode):
    if draw(st.integers(0, 3)) == 0 or (size == 0 and mode != "constant"):
        return 0, 0
    longest = 2 * size + 3 if size < 6 else 4
    before = draw(st.integers(-size + 1 if mode == "circular" else -size - 1, longest))
    least = -size - min(before, 0) + 1 if mode == "circular" else -size - before
    return before, draw(st.integers(least, longest))


def check_pad(shape, pairs, mode, dtype):
    assert_moves_like(
        lambda x: jaxops.pad(x, pairs, mode), lambda x: oracle.pad(x, pairs, mode), shape, dtype
    )


@given(data=st.data(), shape=shapes(max_rank=4, max_size=5000), dtype=st.sampled_from(DTYPES))
@pytest.mark.parametrize("mode", MODES)
def test_matches_numpy(implementation, x64, mode, data, shape, dtype):
    check_pad(shape, [data.draw(pad_pairs(size, mode)) for size in shape], mode, dtype)


def test_a_signalling_nan_survives_where_xla_transposes_a_gather(implementation, x64):
    check_pad((1, 1, 5, 7), [(0, 0), (0, 1), (0, 0), (0, 1)], "reflect", "bfloat16")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("channels", [1, 3])
def test_across_threads(implementation, mode, channels):
    check_pad((2, 17, 61, 67, channels), [(0, 0), (2, 0), (-1, 3), (1, 1), (0, 0)], mode, "float32")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("length", "pair"), [(1, (1, 2)), (2, (1, 1)), (3, (2, 2)), (7, (1, 1))])
def test_many_short_rows(kernel, mode, length, pair):
    check_pad((2, 301, length), [(0, 0), (1, 0), pair], mode, "float32")


@pytest.mark.parametrize(
    ("mode", "pair", "expected"),
    [
        ("reflect", (-2, 3), [3, 4, 3, 2, 1]),  # pads first
        ("circular", (-1, 2), [2, 3, 4, 2, 3]),  # removes first
        ("circular", (-4, 0), []),  # nothing left, and nothing asked of it
        ("constant", (-5, 3), [0, 0]),  # removes some of its own fill
        ("edge", (2, 0), [1, 1, 1, 2, 3, 4]),
        ("wrap", (5, 0), [4, 1, 2, 3, 4, 1, 2, 3, 4]),
        ("constant", (2**70, -(2**70) - 2), [0, 0]),  # huge pads with a small result
        ("replicate", (-(2**70), 2**70 - 2), [4, 4]),
        ("reflect", (-6 * 2**70 - 2, 6 * 2**70 + 2), [3, 4, 3, 2]),
        ("symmetric", (8 * 2**70 + 1, -8 * 2**70 - 2), [1, 1, 2]),
    ],
)
def test_edge_cases(implementation, mode, pair, expected):
    assert jaxops.pad(np.array([1, 2, 3, 4]), pair, mode).tolist() == expected


@pytest.mark.parametrize(
    "written",
    [
        (3, 4, 1, -2),
        np.array([3, 4, 1, -2]),
        jnp.array([3, 4, 1, -2]),
        [np.int8(3), np.uint64(4), 1, -2, 0, 0],
        [(0, 0), [1, -2], (3, 4)],
        np.array([(0, 0), (1, -2), (3, 4)]),
        {-1: (3, 4), np.int64(1): [1, -2]},
    ],
)
def test_ways_to_write_the_pads(written):
    x = small_integers((2, 3, 4))
    padded = jax.jit(lambda x: jaxops.pad(x, written))(x)
    assert_same_bits(padded, oracle.pad(x, [(0, 0), (1, -2), (3, 4)]))


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("int64", 2**53 + 1, 2**53 + 1),
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("int64", -(2**63), -(2**63)),
        ("uint8", 255.9, 255),
        ("int32", -1.5, -1),
        ("float32", 0.0, 0.0),
        ("float32", -0.0, -0.0),  # must not hit the cache entry of the row above
        ("float32", 2**80, 2.0**80),
        ("float16", 1e9, np.inf),
        ("bfloat16", np.nan, np.nan),
        ("complex128", 1 - 2j, 1 - 2j),
        ("bool", 2, True),
    ],
)
def test_fills_are_exact(implementation, x64, dtype, value, expected):
    padded = jaxops.pad(jnp.zeros(1, dtype), (1, 0), value=value)
    assert_same_bits(padded, np.array([expected, 0], jnp.dtype(dtype)))


def test_the_fill_has_an_exact_gradient(implementation):
    """Subtracting the interior's sum from the total would lose these to rounding."""
    cotangent = np.float32([[1, 1e30, 2], [4, 8, 16]])
    _, pull_back = jax.vjp(lambda v: jaxops.pad(jnp.ones((1, 1)), (1, 1, 0, 1), value=v), 0.0)
    assert pull_back(cotangent) == (31,)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_constant_pad_nd(rank, channels_last, batch):
    function, letters = getattr(jaxops, f"constant_pad{rank}d"), ["L", "HW", "DHW"][rank - 1]
    data_format = f"N{letters}C" if channels_last else f"NC{letters}"
    x = small_integers((*batch, *(3, 4, 5, 6)[: rank + 1]))
    lead, trail = [(0, 0)] * (len(batch) + (not channels_last)), [(0, 0)] * channels_last
    for padding, pairs in [
        (2, [(2, 2)] * rank),
        ([1, 2, -1, 3, 0, 4][: 2 * rank], [(0, 4), (-1, 3), (1, 2)][-rank:]),
    ]:
        expected = oracle.pad(x, lead + pairs + trail, value=7)
        assert_same_bits(function(x, padding, 7, data_format=data_format), expected)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("mode", ["reflect", "replicate"])
def test_gradient_sums_are_wide(implementation, x64, dtype, mode):
    """Thousands of ones, which a 16-bit sum would stop counting at 256 or 2048."""
    pairs, unit = [(3, 1), (4100, 4000)], 1 + 2j if "complex" in dtype else 1
    padded, pull_back = jax.vjp(lambda x: jaxops.pad(x, pairs, mode), jnp.zeros((2, 3), dtype))
    expected = oracle.transpose(
        lambda x: oracle.pad(x, pairs, mode), (2, 3), np.full(padded.shape, unit)
    )
    assert_same_bits(pull_back(jnp.full_like(padded, unit))[0], expected.astype(jnp.dtype(dtype)))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_every_16_bit_value_rounds_as_numpy_does(kernel, dtype):
    values = np.arange(2**16, dtype=np.uint16).view(jnp.dtype(dtype))
    terms = np.stack([values, np.random.default_rng(0).permutation(values)], 1)
    with np.errstate(all="ignore"):
        wide = np.float32(terms)
        total = wide.sum(1)
        expected = np.float32(total.astype(terms.dtype))
        # XLA runs CPU kernels with float32 subnormals flushed.
        normal = ~((abs(np.c_[wide, total]) < 2.0**-126) & (np.c_[wide, total] != 0)).any(1)
    fold = jax.linear_transpose(lambda x: jaxops.pad(x, (0, 1), "edge"), terms[:, :1])
    np.testing.assert_array_equal(np.float32(fold(terms)[0])[normal, 0], expected[normal])


@pytest.mark.parametrize("touched", [3, 23])
def test_high_ranks(touched):
    """More separately padded axes than the kernels take go to the lax form."""
    x = random_bits((1,) * 37 + (2, 3, 2), "int16")
    pairs = [(0, 0)] * (40 - touched) + [(1, -1)] * touched
    assert_same_bits(jaxops.pad(x, pairs, "symmetric"), oracle.pad(x, pairs, "symmetric"))


@pytest.mark.parametrize("mode", MODES)
def test_keys_and_int4_use_the_lax_form(mode):
    keys = jax.random.split(jax.random.key(0), 5)
    expected = oracle.pad(np.asarray(jax.random.key_data(keys)), [(2, -1), (0, 0)], mode)
    assert_same_bits(jax.random.key_data(jaxops.pad(keys, (2, -1), mode)), expected)
    nibbles = np.arange(-2, 3).astype(jnp.int4)
    assert_same_bits(jaxops.pad(nibbles, (2, -1), mode), oracle.pad(nibbles, [(2, -1)], mode))


def test_an_axis_beyond_int32_is_traced_or_refused():
    """The lax form's indices would wrap, and give wrong values with no error."""
    long = jax.ShapeDtypeStruct((2**31 + 5,), "float32")
    fill_gradient = jax.grad(lambda v, x: jaxops.pad(x, (1, 1), value=v).sum())
    assert jax.eval_shape(fill_gradient, 1.0, long).shape == ()
    with pytest.raises(ValueError, match="needs jax_enable_x64"):
        jax.jit(lambda x: jaxops.padded_slice(x, 0, 2**30, implementation="xla")).lower(jnp.ones(3))
