"""Every catalogue entry. Many calls go into each program, since compiling is the cost."""

import math

import jax
import jax.numpy as jnp
import pytest

import jaxops
from tests.back_ends import FFI, LAX_FORM, exhaustive
from tests.catalog import FLOATS, for_each, side_by_side
from tests.cuda_on_host import lowered_as_for_cuda
from tests.gpu_compiler.cases import between_slices_and_updates, typed
from tests.gpu_compiler.compiler import Program
from tests.lowering import calls, lowered


@pytest.fixture(params=[FFI, LAX_FORM])
def implementation(request):
    with jaxops.use_implementation(request.param):
        yield request.param


# XLA takes far longer over a lax form, and one program shows most of what it will do with it.
lax_form_is_exhaustive = pytest.mark.parametrize(
    "implementation", [FFI, exhaustive(LAX_FORM)], indirect=True
)


def nbytes(tree):
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


@for_each()
def test_alone_it_is_one_call_with_no_copy(entry):
    arguments = typed(entry, batch=(4096,))
    results = jax.tree.leaves(jax.eval_shape(jax.vmap(entry.function), *arguments))
    program = Program(jax.vmap(entry.function), *arguments, donate=[0] * entry.in_place)
    # An argument that is also returned, as the size of run lengths is, has to be copied.
    traced = jax.make_jaxpr(jax.vmap(entry.function))(*arguments).jaxpr
    returned = len(set(traced.invars) & set(traced.outvars))
    assert len(program.calls) == 1 and program.launches.count("copy") == returned
    # What is left is a kernel's workspace, and the arithmetic on windows and starts.
    assert program.temporary_bytes < entry.temporaries * max(nbytes(arguments[0]), nbytes(results))


@for_each()
@lax_form_is_exhaustive
def test_in_every_dtype_under_grad_and_vmap(implementation, x64, entry):
    cases = []
    for dtype in entry.dtypes:
        cases.append((entry.function, typed(entry, dtype)))
        cases.append((jax.vmap(entry.function), typed(entry, dtype, (3,))))
        if entry.floats and dtype in FLOATS:
            cases.append((entry.gradient, typed(entry, dtype)))
            cases.append((jax.vmap(entry.gradient), typed(entry, dtype, (3,))))
            cases.append((entry.tangent, typed(entry, dtype)))
    function, arguments = side_by_side(cases)
    program = Program(function, arguments)
    with lowered_as_for_cuda():
        expected = {name.removeprefix("jaxops_") for name in calls(lowered(function, arguments))}
    assert set(program.calls) == expected and bool(expected) == (implementation == "ffi")
    assert len(program.calls) >= len(cases) * bool(expected)
    assert not program.overlaps


@for_each(lambda entry: "int8" in entry.dtypes)
def test_packed_dtypes_take_the_lax_form(entry):
    cases = [(entry.function, typed(entry, dtype)) for dtype in ("int4", "uint4")]
    assert not Program(*side_by_side(cases)).calls


@for_each()
def test_no_operand_shares_memory_with_a_result(entry):
    program = between_slices_and_updates(entry)
    assert program.calls and not program.overlaps


@for_each()
@lax_form_is_exhaustive
def test_in_a_scan_and_next_to_a_convolution(implementation, entry):
    function = entry.gradient if entry.floats else entry.function

    def scanned(*arguments):
        return jax.lax.map(lambda step: function(*step), arguments)

    def blur(x):
        image = x.astype("float32").reshape(1, 1, -1, math.gcd(x.size, 6))
        return jax.lax.conv(image, jnp.ones((1, 1, 3, 3)), (1, 1), "SAME").reshape(x.shape)

    def convolved(x, *rest):
        return jax.tree.map(blur, function(blur(x).astype(x.dtype), *rest))

    program = Program(
        *side_by_side([(scanned, typed(entry, batch=(16,))), (convolved, typed(entry))])
    )
    assert "while" in program.launches and "cudnn" in program.text
    assert (len(program.calls) >= 2) == (implementation == "ffi") and not program.overlaps


@for_each()
def test_four_devices_gather_nothing(implementation, entry):
    def step(*arguments):
        return [jax.vmap(function)(*arguments) for function in entry.programs()]

    program = Program(step, *typed(entry, batch=(8,)), count=4)
    assert "all-gather" not in program.text and "all-to-all" not in program.text
    assert bool(program.calls) == (implementation == "ffi" and entry.partitions)


@for_each(lambda entry: entry.name in ("grid_sample", "deformable_attention"))
def test_the_gradients_of_sampling_have_no_scatter_and_no_loop(entry):
    program = Program(jax.vmap(entry.gradient), *typed(entry, batch=(64,)))
    assert set(program.calls) == {
        "sample_v1",
        "sample_value_transpose_v2",
        "sample_factors_transpose_v1",
    }
    assert " scatter(" not in program.text and " while(" not in program.text
