"""Many calls at once, and very large ones."""

import os
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests import oracle
from tests.catalog import assert_close, for_each
from tests.cuda_on_host import using
from tests.support import assert_same_bits, python_output, random_bits


@pytest.mark.parametrize("cores", [1, len(os.sched_getaffinity(0))], ids=["one_core", "all_cores"])
def test_24_independent_calls_in_one_jit(cores):
    """A kernel that waited for its own pool tasks would deadlock here."""
    script = f"""
import os
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{cores}])
import jax, jaxops, numpy as np
arrays = list(np.random.default_rng(0).integers(0, 2**31, (24, 600, 1000), "int32"))
pad_all = jax.jit(lambda arrays: [jaxops.pad(x, (3, 1, 2, 2), "reflect") for x in arrays])
for _ in range(5):
    for result, x in zip(pad_all(arrays), arrays, strict=True):
        assert np.array_equal(result, np.pad(x, [(2, 2), (3, 1)], "reflect"))
print("finished")
"""
    assert python_output("-c", script, timeout=120) == "finished\n"


def test_calls_from_8_python_threads(kernel):
    def work(seed):
        masks, windows = random_bits((8, 200, 300), "int32", seed), [[seed, 9, 250, 190 - seed]] * 8
        for _ in range(5):
            with using(kernel):
                result = jaxops.strided_slice(
                    jaxops.crop_windows(masks, windows), 2, None, None, -1
                )
            assert np.array_equal(result, oracle.crop_windows(masks, windows)[..., ::-1])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@for_each(lambda entry: entry.linear)
@pytest.mark.exhaustive
def test_a_batch_beyond_65535(entry):
    """On the host, the shim has so few blocks that every small call already loops over them."""
    few = entry.arguments((7,))
    step = jax.jit(jax.vmap(lambda *a: (entry.function(*a), entry.gradient(*a))))
    repeats = np.arange(65_541) % 7
    results = step(*(a[repeats] for a in few))
    jax.tree.map(
        lambda got, wanted: np.testing.assert_array_equal(got[-900:], wanted[repeats[-900:]]),
        results,
        step(*few),
    )


@for_each(lambda entry: not entry.linear)
@pytest.mark.exhaustive
def test_a_nonlinear_batch_beyond_65535(entry):
    few = entry.shrink(*entry.arguments((7,)))
    step, repeats = jax.jit(jax.vmap(entry.function)), np.arange(65_541) % 7
    assert_close(step(*(a[repeats] for a in few)), jax.tree.map(lambda a: a[repeats], step(*few)))


@pytest.mark.parametrize("name", ["crop", "assemble", "decode"])
@pytest.mark.parametrize("donate", [False, True], ids=["fresh", "recycled"])
def test_large_results_are_zero_outside_the_windows(name, donate):
    side, n = 1024, 40 if name == "decode" else 10
    windows = np.int32([[7 * i, 20 * i, 300 + 9 * i, 150 + 21 * i] for i in range(n)])
    head = jnp.ones((side, side, 1)), jnp.ones((n, 1)), windows
    function, arguments = {
        "crop": (jaxops.crop_windows, (jnp.ones((n, side, side)), windows)),
        "assemble": (jaxops.assemble_masks, head),
        "decode": (lambda *head: jaxops.decode_masks(*head, (side, side)), head),
    }[name]
    dirty = jnp.ones_like(jax.eval_shape(function, *arguments))
    run = jax.jit(lambda _, *a: function(*a), donate_argnums=[0] * donate, keep_unused=True)
    assert np.array_equal(run(dirty, *arguments), oracle.inside(windows, (side, side)))
    assert dirty.is_deleted() == donate


ROWS, COLUMNS = 2**15 + 3, 2**16 + 1


@pytest.mark.huge
@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (
            lambda x: jaxops.crop_windows(x[None], [[5, 1, COLUMNS - 3, ROWS - 1]])[0],
            lambda tail: oracle.crop_windows(tail[None], [[5, 0, COLUMNS - 3, 3]])[0],
        ),
        (
            lambda x: jaxops.pad(x, (2, 1, 0, 1), "reflect"),
            lambda tail: np.pad(tail, [(0, 1), (2, 1)], "reflect")[1:],
        ),
        (lambda x: jaxops.strided_slice(x, 1, 1, None), lambda tail: tail[:, 1:]),
        (lambda x: jaxops.slice(x, np.s_[:-5:-1, ::-2]), lambda tail: tail[::-1, ::-2]),
        (
            lambda x: jaxops.slice_update(x, 255, [0, 1], [-2, 0], None, [1, 3]),
            lambda tail: oracle.slice_update(tail, 255, np.s_[-2:, ::3]),
        ),
    ],
    ids=["crop", "pad", "slice", "reversed_slice", "update"],
)
def test_beyond_2_to_the_31_elements(kernel, function, reference):
    """Compares the last four rows, which straddle that offset."""
    rows, columns = random_bits((ROWS, 1), "uint8"), random_bits((1, COLUMNS), "uint8", seed=1)
    tail = jax.jit(lambda r, c: function(jnp.bitwise_xor(r, c))[-4:])(rows, columns)
    assert_same_bits(tail, reference(rows[-4:] ^ columns))
