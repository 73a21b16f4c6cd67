import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxops
from tests import oracle
from tests.support import DTYPES, MODES, assert_moves_like, assert_same_bits, shapes


@settings(max_examples=20)
@given(data=st.data(), shape=shapes(max_rank=4, max_size=3000), dtype=st.sampled_from(DTYPES))
@pytest.mark.parametrize("mode", MODES)
def test_patches_match_numpy(implementation, x64, mode, data, shape, dtype):
    axes = data.draw(st.permutations(range(len(shape))))[: data.draw(st.integers(1, 2))]
    extendable = [mode == "constant" or shape[axis] > 0 for axis in axes]
    sizes = [data.draw(st.sampled_from([3, 1, 8, 21, 0])) * ok for ok in extendable]
    starts = np.random.default_rng(data.draw(st.integers(0, 99))).integers(-12, 20, (3, len(axes)))
    shared = data.draw(st.booleans())

    def patch(x, start):
        return jaxops.padded_slice(x, start, sizes, axes, mode=mode)

    def reference(x):
        images = [x] * 3 if shared else x
        pairs = zip(images, starts, strict=True)
        return np.stack([oracle.padded_slice(*pair, sizes, axes, mode) for pair in pairs])

    patches = jax.vmap(patch, (None if shared else 0, 0))
    assert_moves_like(
        lambda x: patches(x, starts), reference, shape if shared else (3, *shape), dtype
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_starts_at_the_limits(implementation, x64, mode, dtype):
    limits, x = np.iinfo(dtype), np.arange(1, 302, dtype=np.float32)
    starts = np.array([limits.min, limits.min + 1, limits.max - 2, limits.max], dtype)
    patches = jax.vmap(lambda start: jaxops.padded_slice(x, start, 5, mode=mode))(starts)
    assert_same_bits(patches, [oracle.padded_slice(x, [s], [5], [0], mode) for s in starts])


@pytest.mark.parametrize(
    "start", [2**32 + 1, np.int64(2**32 + 1), [2**80 + 1], np.array([-(2**40) + 1])]
)
def test_host_starts_are_not_narrowed(start):
    x = np.arange(1, 8, dtype=np.float32)
    for mode in ("constant", "circular"):
        expected = oracle.padded_slice(x, np.ravel(start), [3], [0], mode)
        assert_same_bits(jaxops.padded_slice(x, start, 3, mode=mode), expected)


def test_starts_may_mix_traced_and_static():
    x = np.arange(20, dtype=np.float32).reshape(4, 5)
    patch = jax.jit(lambda top: jaxops.padded_slice(x, [top, -1], (2, 3), value=9))(3)
    assert patch.tolist() == [[9, 15, 16], [9, 9, 9]]


def test_a_shared_image_is_not_copied(kernel):
    def patches(images, starts):
        def patch(image, start):
            return jaxops.padded_slice(image, start, (8, 8), (0, 1), mode="reflect")

        return jax.vmap(jax.vmap(patch, (None, 0)))(images, starts)

    def gradient(images, starts):
        return jax.grad(lambda x: (patches(x, starts) ** 2).sum())(images)

    images, starts = jnp.ones((2, 200, 200, 3)), jnp.zeros((2, 50, 2), "int32")
    for function in (patches, gradient):
        memory = jax.jit(function).lower(images, starts).compile().memory_analysis()
        assert memory.temp_size_in_bytes < images.nbytes / 4
