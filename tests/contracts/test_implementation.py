"""Choosing an implementation: "auto", the context and the variable."""

import threading
from unittest import mock

import jax
import jax.numpy as jnp
import pytest

import jaxops
from jaxops._arguments.implementation import chosen_implementation
from tests.catalog import BY_NAME, for_each
from tests.lowering import calls, lowered
from tests.support import python_output, run_python


def under_auto(function, *arguments, platform="cpu"):
    with jaxops.use_implementation("auto"):
        return calls(lowered(function, *arguments, platform=platform))


@for_each()
def test_auto_takes_the_kernels_that_skip_work_and_fuses_small_copies(entry):
    skips_work = entry.resamples or not entry.linear
    assert len(under_auto(entry.function, *entry.arguments())) == skips_work


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "copy",
    [
        lambda x: jaxops.crop_windows(x, [[0, 0, 9, 9]]),
        lambda x: jaxops.padded_slice(x, jnp.zeros(3, int), x.shape),
        lambda x: jaxops.pad(x, (1, 1)),
    ],
    ids=["crop_windows", "padded_slice", "pad"],
)
def test_auto_fuses_large_copies_too(copy, platform):
    large = jax.ShapeDtypeStruct((1, 2**14, 2**14), "uint8")
    assert not under_auto(copy, large, platform=platform)


def test_auto_with_a_symbolic_batch():
    def model(masks):
        windows = jnp.zeros((masks.shape[0], 4), int)
        padded = jaxops.pad(jaxops.crop_windows(masks, windows), (1, 1))
        return jaxops.roi_align(padded[..., None], jnp.float32(windows[:, None]), 2)

    masks = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 4, 4"), "float32")
    export = jax.export.export(
        jax.jit(model), platforms=["cpu"], disabled_checks=jaxops.export_checks()
    )
    with jaxops.use_implementation("auto"):
        found = calls(export(masks).mlir_module())
    assert found == ["shape_assertion", "jaxops_roi_align_v1"]


def test_auto_needs_no_kernel():
    entry = BY_NAME["mask_bce"]
    assert not under_auto(entry.function, *entry.arguments(), platform="tpu")


@pytest.mark.parametrize(
    "copy",
    [
        lambda x: jaxops.pad(x, (0, 1)),
        lambda x: jaxops.padded_slice(x, 1, 2),
        lambda x: jaxops.strided_slice(x, 0, 1, 2),
    ],
    ids=["pad", "padded_slice", "strided_slice"],
)
def test_an_eager_copy_has_nothing_to_fuse_with(copy):
    with (
        mock.patch.object(jax.ffi, "ffi_lowering", wraps=jax.ffi.ffi_lowering) as emit,
        jaxops.use_implementation("auto"),
    ):
        copy(jnp.ones(137))
    assert emit.call_args.args == ("jaxops_remap_v1",)


def test_an_eager_copy_needs_no_kernel():
    assert jaxops.pad(jnp.ones(1, "int4"), (1, 0), implementation="auto").tolist() == [0, 1]


def test_a_context_may_be_entered_twice_and_from_another_thread():
    def setting():
        return chosen_implementation("pad", None)

    def in_thread():
        seen.append(setting())
        with context:
            seen.append(setting())

    context, seen = jaxops.use_implementation("xla"), []
    with jaxops.use_implementation("ffi"):
        with context:
            with context:
                (thread := threading.Thread(target=in_thread)).start()
                thread.join()
            assert setting() == "xla"
        assert setting() == "ffi"
    assert setting() is None and seen == [None, "xla"]


def test_the_variable_sets_the_default_of_the_process():
    script = """
import jax, jaxops, numpy as np
def has_kernel(**options):
    border = jax.jit(lambda x: jaxops.pad(x, (1, 1), **options))
    return "jaxops_" in border.lower(np.ones(2)).as_text()
print(has_kernel(), has_kernel(implementation="ffi"))
with jaxops.use_implementation("ffi"):
    print(has_kernel())
    with jaxops.use_implementation(None):
        print(has_kernel())
"""
    output = python_output("-c", script, JAXOPS_IMPLEMENTATION="auto")
    assert output.split() == ["False", "True", "True", "False"]
    message = run_python("-c", "import jaxops", JAXOPS_IMPLEMENTATION="fast").stderr
    assert "JAXOPS_IMPLEMENTATION must be one of None, 'ffi', 'xla', 'auto', got 'fast'" in message
