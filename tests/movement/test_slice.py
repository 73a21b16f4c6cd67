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
    assert_moves_like,
    assert_same_bits,
    random_bits,
    shapes,
    small_integers,
)

bounds = st.one_of(
    st.none(),
    st.none(),
    st.integers(-9, 9),
    st.sampled_from([-100, 100, -(2**63), 2**63 - 1, 2**80]),
)
steps = st.sampled_from([None, 2, -1, 1, -2, 3, -3, 5, 2**63 - 1, -(2**80)])
slices = st.one_of(
    st.builds(slice, bounds, bounds, steps), st.builds(slice, st.none(), st.none(), steps)
)


def as_lists(index):
    return [list(range(len(index)))] + [
        [getattr(s, f) for s in index] for f in ("start", "stop", "step")
    ]


def check_slice(shape, index, dtype):
    assert_moves_like(
        lambda x: jaxops.strided_slice(x, *as_lists(index)), lambda x: x[index], shape, dtype
    )


@given(data=st.data(), shape=shapes(), dtype=st.sampled_from(DTYPES))
def test_matches_numpy(implementation, x64, data, shape, dtype):
    check_slice(shape, tuple(data.draw(slices) for _ in shape), dtype)


@pytest.mark.parametrize("step", [2, 3, -1, -2, 9])
@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("bfloat16", 1), ("float32", 1)])
def test_strides_across_threads(kernel, step, dtype, channels):
    check_slice((3, 201, 403, channels), np.s_[:, ::step, ::step], dtype)


@pytest.mark.parametrize("step", [2, -1, -3])
@pytest.mark.parametrize("channels", [3, 5, 6, 9])
def test_pixels_that_do_not_divide_a_vector(kernel, step, channels):
    check_slice((23, 61, channels), np.s_[::step, ::step], "float32")


@pytest.mark.parametrize(
    "arguments",
    [
        ([0, 2], [1, None], [None, -100], [1, -2]),
        ((-1, 0), (np.int8(4), 1), (None, 2**64), (-2, None)),
        (np.array([0, -1]), np.array([1, 4]), jnp.array([9, -9]), np.array([1, -2], np.int8)),
    ],
)
def test_ways_to_write_the_bounds(arguments):
    x = small_integers((3, 4, 5))
    assert_same_bits(jax.jit(lambda x: jaxops.strided_slice(x, *arguments))(x), x[1:, :, ::-2])


def test_lone_integers_and_oneflow_form():
    x = small_integers((3, 4, 5))
    assert_same_bits(jaxops.strided_slice(x, -2, 1, 3), x[:, 1:3])
    assert_same_bits(jaxops.slice(x, [[None, None, None], (3, 0, -2)]), x[:, 3:0:-2])
    assert_same_bits(jaxops.slice(x, np.s_[1:]), x[1:])
    assert_same_bits(jaxops.slice(x, []), x)


def test_tensor_array():
    arrays = [small_integers((n, 2), seed=n) for n in range(1, 6)]

    def total(arrays):
        picked = jaxops.strided_slice(tuple(arrays), [0], [3], [-100], [-2])
        assert isinstance(picked, list) and [len(a) for a in picked] == [4, 2]
        return sum(a.sum() for a in picked)

    for place, gradient in enumerate(jax.grad(total)(arrays)):
        assert_same_bits(gradient, np.full_like(arrays[place], place in (1, 3)))


@given(data=st.data(), shape=shapes(), dtype=st.sampled_from(DTYPES))
def test_update_matches_numpy(implementation, x64, data, shape, dtype):
    index = tuple(data.draw(slices) for _ in shape)
    box = np.empty(shape)[index].shape
    value_shape = [data.draw(st.sampled_from([n, n, 1])) for n in box][
        data.draw(st.integers(0, 2)) :
    ]
    bits = random_bits(shape, dtype), random_bits(value_shape, dtype, seed=1)
    cotangent = small_integers(shape)

    @jax.jit
    def run(bits, cotangent):
        def update(x, value):
            return jaxops.slice_update(x, value, *as_lists(index))

        zeros = [jnp.zeros(a.shape, "float32") for a in bits]
        return update(*bits), jax.vjp(update, *zeros)[1](cotangent)

    updated, (x_gradient, value_gradient) = run(bits, cotangent)
    assert_same_bits(updated, oracle.slice_update(*bits, index))
    assert_same_bits(x_gradient, oracle.slice_update(cotangent, 0, index))
    spread = oracle.transpose(lambda v: np.broadcast_to(v, box), value_shape, cotangent[index])
    np.testing.assert_array_equal(value_gradient, spread)


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("bfloat16", 5), ("float32", 3)])
def test_update_with_a_mirrored_image(kernel, dtype, channels):
    x, value = random_bits((403, 301, channels), dtype), random_bits((401, 296, channels), dtype, 1)
    result = jaxops.slice_update(x, value, [0, 1], [1, -3], [-1, 2], [1, -1])
    assert_same_bits(result, oracle.slice_update(x, value, np.s_[1:-1, -3:2:-1]))


def test_update_is_in_place_only_when_donated(kernel):
    def update(x):
        return jaxops.slice_update(x, 7, 1, 1, None, 2)

    expected = oracle.slice_update(np.zeros((512, 512), np.float32), 7, np.s_[:, 1::2])
    x = jnp.zeros((512, 512), "float32")
    assert_same_bits(jax.jit(update)(x), expected)
    assert not x.any()
    address, donating = x.unsafe_buffer_pointer(), jax.jit(update, donate_argnums=0)
    assert donating.lower(x).compile().memory_analysis().temp_size_in_bytes < 1024
    updated = donating(x)
    assert updated.unsafe_buffer_pointer() == address
    assert_same_bits(updated, expected)


@pytest.mark.parametrize("donate", [(), 0])
def test_update_from_the_array_itself(implementation, donate):
    x = np.arange(100_000, dtype=np.float32)
    reverse = jax.jit(lambda x: jaxops.slice_update(x, x, 0, None, None, -1), donate_argnums=donate)
    assert_same_bits(reverse(jnp.array(x)), x[::-1])


def test_keys_use_the_lax_form():
    keys = jax.random.split(jax.random.key(0), 5)
    words = np.asarray(jax.random.key_data(keys))
    assert_same_bits(jax.random.key_data(jaxops.slice(keys, [np.s_[::-2]])), words[::-2])
    updated = jaxops.slice_update(keys, keys[0], 0, 1, None, 2)
    assert_same_bits(
        jax.random.key_data(updated), oracle.slice_update(words, words[0], np.s_[1::2])
    )
