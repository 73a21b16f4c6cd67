import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxops
from tests import oracle
from tests.back_ends import ON_GPU
from tests.support import (
    DTYPES,
    MODES,
    assert_moves_like,
    assert_same_bits,
    examples,
    shapes,
    small_integers,
)


@examples(20)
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


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("shape", "sizes", "axes"),
    [
        ((70, 131, 3), (3, 4), (0, 1)),
        ((3, 61, 170), (9, 12), (1, 2)),
        ((30_000,), (25,), (0,)),
        ((25, 3, 27, 26), (2, 5, 1, 8), (0, 1, 2, 3)),
    ],
)
@pytest.mark.exhaustive
def test_the_gradient_of_many_shared_patches(kernel, mode, shape, sizes, axes):
    """The CPU lists them by tile and CUDA bins them, for each of two images."""
    extents = np.array([shape[axis] for axis in axes])
    starts = np.random.default_rng(0).integers(-extents // 4, 5 * extents // 4, (2, 60, len(axes)))
    cotangent = small_integers(
        (2, 60, *(dict(zip(axes, sizes, strict=True)).get(a, n) for a, n in enumerate(shape)))
    )

    def gradient(cotangent):
        patch = functools.partial(jaxops.padded_slice, sizes=sizes, axes=axes, mode=mode)
        patches = jax.vmap(jax.vmap(patch, (None, 0)))
        return jax.vjp(lambda x: patches(x, starts), jnp.zeros((2, *shape)))[1](cotangent)[0]

    result = jax.jit(gradient)(cotangent)
    assert ("binned" in jax.jit(gradient).lower(cotangent).as_text()) == (kernel != "ffi" or ON_GPU)
    with jaxops.use_implementation("xla"):
        assert_same_bits(result, jax.jit(gradient)(cotangent))


@pytest.mark.parametrize("start", [9, -20])
def test_a_neighbouring_dynamic_slice_keeps_its_clamp(implementation, start):
    x = np.arange(10, dtype=np.int32)

    @jax.jit
    def run(x, i, zero):
        inner = jax.lax.dynamic_slice(x, [i], [4], allow_negative_indices=False)
        patch = jaxops.padded_slice(x, zero + 2, 1)
        return (
            jaxops.padded_slice(inner, zero, 1),
            jax.vmap(lambda at: jaxops.padded_slice(inner, at + 1, 1, mode="edge"))(zero[None])[0],
            jaxops.pad(inner, (-1, -2), "reflect"),
            jax.lax.dynamic_slice(patch, [i], [1]),
        )

    first = np.clip(start, 0, 6)
    assert np.ravel(run(x, start, 0)).tolist() == [first, first + 1, first + 1, 2]
