"""Selecting run lengths, and the memory that making them takes."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests import oracle
from tests.support import assert_same_bits, python_output, temporary_mib

MASKS = np.random.default_rng(0).random((2, 4, 3, 5)) < 0.5


@pytest.mark.parametrize("indices", [[[3, 0], [1, 1]], [2, 3, 0], np.zeros((2, 0), np.uint8)])
def test_take_equals_encoding_the_selected_masks(indices):
    runs, chosen = jaxops.encode_rle(MASKS), np.broadcast_to(indices, (2, np.shape(indices)[-1]))
    expected = jaxops.encode_rle(np.take_along_axis(MASKS, chosen[..., None, None], 1))
    for taken in (
        runs.take(indices),
        jax.device_get(runs).take(indices),
        jax.jit(jaxops.RunLengths.take)(runs, np.asarray(indices)),
        jax.vmap(jaxops.RunLengths.take)(runs, chosen),
    ):
        jax.tree.map(assert_same_bits, taken, expected)


def test_indexing_every_field_selects_masks(implementation):
    runs = jaxops.encode_rle(MASKS[0, :2])
    assert jax.tree.map(lambda a: a[jnp.array([1, 0])], runs).to_coco() == runs.to_coco()[::-1]


def test_an_unused_slot_selects_no_mask(implementation):
    runs = jaxops.encode_rle(MASKS[0, :3])
    kept, valid = jaxops.nms([[0, 0, 1, 1]] * 3, [3.0, 2, 1], 3)
    for taken in runs.take(kept), jax.jit(runs.take)(kept), runs.take([0, -2, -9]):
        with pytest.raises(ValueError, match="Pass valid"):
            taken.to_coco()
        assert taken.to_coco(valid) == runs.to_coco()[:1]


def test_an_index_out_of_range_never_gives_a_mask():
    runs = jaxops.encode_rle(MASKS[0])
    with pytest.raises(
        ValueError, match=r"take: indices must be under 4, the number of masks, got 4"
    ):
        runs.take([0, 4])
    with pytest.raises(TypeError, match="take: indices must hold"):
        runs.take([True, False, True, True])
    with pytest.raises(ValueError, match=r"take: indices must have shape \[..., k\]"):
        runs.take(1)
    taken = jax.jit(runs.take)(jnp.array([1, 4]))
    with pytest.raises(ValueError, match="holds no mask"):
        taken.to_coco()
    assert taken.to_coco([True, False]) == runs.to_coco()[1:2]
    assert jaxops.encode_rle(MASKS[0, :0]).take([-1]).to_coco([False]) == []


def test_to_coco_leaves_out_masks_that_are_not_valid():
    runs = jaxops.encode_rle(MASKS)
    whole, valid = runs.to_coco(), np.array([[True, False, False, True], [False] * 4])
    # Neither too many runs nor an image that was cut off matters in those.
    broken = runs._replace(runs=jnp.where(valid, runs.runs, 999), size=runs.size.at[1].set(50))
    for given in valid, valid.tolist(), jnp.asarray(valid):
        assert broken.to_coco(given) == [whole[0][::3], []]
    assert broken.to_coco(valid & False) == [[], []]
    with pytest.raises(ValueError, match=r"valid must have shape \(2, 4\), .* got \(2,\)"):
        runs.to_coco(valid[:, 0])
    with pytest.raises(TypeError, match="valid must be bool"):
        runs.to_coco(np.int32(valid))


@pytest.mark.parametrize("max_runs", [1, 2, 7, 40, 300])
def test_the_runs_that_fit_and_the_count_of_all(implementation, max_runs):
    rng = np.random.default_rng(0)
    masks = rng.random((5, 200, 37)) < np.array([0.5, 0.1, 0.9, 0.5, 0.5])[:, None, None]
    masks[3, :, :20], masks[4, :150, :30] = True, False
    expected = oracle.encode_rle(masks, max_runs, (200, 37))
    jax.tree.map(assert_same_bits, tuple(jaxops.encode_rle(masks, max_runs=max_runs)), (*expected,))


@pytest.mark.exhaustive
def test_the_cpu_kernel_holds_no_runs_that_do_not_fit():
    script = """
import pathlib, jax, jaxops, numpy as np
def peak_kib():  # ru_maxrss would start from the size of pytest's own process
    return int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
encode = jax.jit(lambda masks: jaxops.encode_rle(masks, max_runs=10))
masks = np.zeros((1, 8192, 8192), bool)
masks[:, 1::2] = True
masks = jax.block_until_ready(jax.device_put(masks))
compiled = encode.lower(masks).compile()
pathlib.Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
before = peak_kib()
print(compiled(masks).runs[0], (peak_kib() - before) >> 10)
"""
    runs, mib = map(int, python_output("-c", script, JAX_PLATFORMS="cpu").split())
    assert runs == 8192**2 and mib < 16


@pytest.mark.parametrize("output", ["labels", "packed", "rle"])
def test_the_lax_forms_hold_only_some_masks_at_a_time(output):
    options = dict(size=(2000, 2000), output=output, implementation="xla")
    paste = functools.partial(jaxops.paste_masks, **options)
    assert temporary_mib(paste, (100, 28, 28), (100, 4)) < 128
    decode = functools.partial(jaxops.decode_masks, windows=np.zeros((100, 4), int), **options)
    assert temporary_mib(decode, (160, 160, 32), (100, 32)) < 128


@pytest.mark.parametrize("output", ["labels", "packed"])
def test_masks_that_the_lax_form_draws_in_several_groups(output):
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 600, (10, 2))
    operands = np.float32(rng.integers(0, 2, (10, 4, 4))), np.hstack([corners, corners + 512])
    paste = functools.partial(jaxops.paste_masks, *operands, (1024, 1024), output=output)
    assert_same_bits(paste(implementation="xla"), paste(implementation="ffi"))
