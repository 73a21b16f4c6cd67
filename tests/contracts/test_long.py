"""Axes of 2^31 elements and more, and sums of millions of terms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import jaxops
from tests import oracle
from tests.back_ends import FFI, LAX_FORM
from tests.meshes import make_mesh
from tests.support import MODES, assert_moves_like, assert_same_bits, random_bits

LONG = 2**31 + 8
ON_A_LONG_AXIS = {
    "slice": (lambda x: jaxops.strided_slice(x, -1, 1, 9), lambda x: x[1:9]),
    "reversed": (lambda x: jaxops.strided_slice(x, -1, None, -20, -3), lambda x: x[:-20:-3]),
    "pad": (lambda x: jaxops.pad(x, (-1, 2), value=7), lambda x: np.append(x[1:], x[:2] * 0 + 7)),
    "reflect": (lambda x: jaxops.pad(x, (2, 3), "reflect"), lambda x: np.pad(x, (2, 3), "reflect")),
    "update": (
        lambda x: jaxops.slice_update(x, 9, -1, -4, -1),
        lambda x: oracle.slice_update(x, 9, np.s_[-4:-1]),
    ),
}


@pytest.mark.huge
@pytest.mark.parametrize("name", ON_A_LONG_AXIS)
@pytest.mark.parametrize("implementation", [FFI, LAX_FORM], indirect=True)
def test_an_axis_beyond_2_to_the_31(implementation, name):
    """Compares the ends, which depend only on the ends of the operand."""
    function, reference = ON_A_LONG_AXIS[name]
    ends, x = random_bits((200,), "uint8"), np.zeros(LONG, np.uint8)
    x[:100], x[-100:] = ends[:100], ends[100:]
    result, expected = np.asarray(jax.jit(function)(x)), reference(ends)
    assert_same_bits(result[:50], expected[:50])
    assert_same_bits(result[-50:], expected[-50:])


@pytest.mark.parametrize("name", ON_A_LONG_AXIS)
def test_a_long_axis_and_its_gradient_compile_with_a_sharded_batch(implementation, name):
    function = ON_A_LONG_AXIS[name][0]
    sharding = NamedSharding(make_mesh("auto"), P("data"))
    x = jax.ShapeDtypeStruct((4, LONG), "bfloat16", sharding=sharding)
    step = jax.jit(lambda x: jax.vjp(function, x)[1](function(x)))
    assert "all-gather" not in step.lower(x).compile().as_text()


def test_a_long_batch_axis_compiles(implementation):
    x = jax.ShapeDtypeStruct((LONG, 1), "uint8")
    compiled = jax.jit(lambda x: jaxops.pad(x, (1, 0))).lower(x).compile()
    assert compiled.memory_analysis().output_size_in_bytes == 2 * LONG


@pytest.mark.parametrize("mode", MODES[1:])
@pytest.mark.parametrize(
    ("size", "pair"), [(5000, (3, -2)), (5000, (-7, 11_000)), (3, (4100, 5)), (1, (9, 5000))]
)
def test_axes_too_long_for_a_table(implementation, mode, size, pair):
    pairs = [(0, 0), pair, (0, 0)]
    assert_moves_like(
        lambda x: jaxops.pad(x, pairs, mode),
        lambda x: oracle.pad(x, pairs, mode),
        (2, size, 2),
        "bfloat16",
    )


def assert_within_1e5(actual, expected):
    np.testing.assert_allclose(np.float64(actual), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("mode", "size", "term"),
    [("edge", 1, 1), ("edge", 4, 0.1), ("wrap", 4, 0.1), ("reflect", 2, 0.1)],
)
@pytest.mark.exhaustive
def test_the_gradient_of_a_very_long_pad(implementation, mode, size, term):
    count = 40_000_000 if term == 1 else 4_000_000
    x = jnp.zeros(size)
    (gradient,) = jax.linear_transpose(lambda x: jaxops.pad(x, (0, count), mode), x)(
        jnp.full(size + count, term, "float32")
    )
    copies = np.append(np.ones(size - 1), count + 1) if mode == "edge" else count / size + 1
    assert_within_1e5(gradient, copies * np.float64(np.float32(term)))


@pytest.mark.parametrize("size", [4, 4000])
@pytest.mark.exhaustive
def test_the_gradient_of_a_million_patches_in_one_place(kernel, size):
    starts = jnp.ones(1_000_000, int)
    patches = jax.vmap(lambda x, at: jaxops.padded_slice(x, at, 1, 0), (None, 0))
    gradient = jax.grad(lambda x: (0.1 * patches(x, starts)).sum())(jnp.zeros((size, 4)))
    assert_within_1e5(gradient, np.outer(np.arange(size) == 1, [1e5] * 4))


@pytest.mark.huge
def test_the_loss_over_a_very_large_window(implementation):
    side, z = 4096, 0.125
    operands = [[0, 0, side, side]], jnp.zeros((side, side), "uint8"), [1]

    def loss(coeffs):
        return jaxops.mask_bce(jnp.ones((side, side, 1)), coeffs, *operands).sum()

    value, gradient = jax.jit(jax.value_and_grad(loss))(jnp.full((1, 1), z))
    assert_within_1e5(value, side**2 * np.logaddexp(0, z))
    assert_within_1e5(gradient, side**2 * oracle.sigmoid(z))
