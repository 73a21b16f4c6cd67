"""An argument means the same however it is written, and whether or not it is traced."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests.catalog import assert_close, for_each
from tests.support import assert_same_bits, small_integers

BYTES = np.ones(2, np.uint8)
PROTOS, COEFFS = small_integers((3, 4, 2)), small_integers((2, 2), seed=1)
WINDOWS, IDS = [[0, 0, 4, 3]] * 2, np.arange(12, dtype=np.int32).reshape(3, 4) * 100

FILLS = {
    "pad": lambda x, value: jaxops.pad(x, (1, 0), value=value),
    "constant_pad1d": lambda x, value: jaxops.constant_pad1d(x[None], 1, value)[0],
    "padded_slice": lambda x, value: jaxops.padded_slice(x, -1, 2, value=value),
    "slice_update": lambda x, value: jaxops.slice_update(x, value, 0, 0, 1),
}


@pytest.mark.parametrize("pad", [1, np.int8(2), jnp.array(1), ((1, 2),), np.array([[0, 3]])])
@pytest.mark.parametrize("shape", [(), (3,), (2, 3, 4)])
def test_short_pads_apply_to_every_axis(pad, shape):
    x = small_integers(shape)
    assert_same_bits(jaxops.pad(x, pad, "wrap"), np.pad(x, np.asarray(pad), "wrap") if shape else x)


def test_short_pads_may_remove_and_a_flat_pair_is_the_last_axis_only():
    x = small_integers((3, 4))
    assert_same_bits(jaxops.pad(x, -1), x[1:-1, 1:-1])
    assert_same_bits(jaxops.pad(x, (1, 2)), np.pad(x, [(0, 0), (1, 2)]))


@pytest.mark.parametrize("name", FILLS)
@pytest.mark.parametrize("number", [300, -1, 256.0, float("nan")])
def test_a_concrete_array_must_fit_as_a_number_must(name, number):
    for value in (number, jnp.array(number)):

        def call(x, value=value):
            return FILLS[name](x, value)

        for run in (call, jax.jit(call)):
            with pytest.raises(
                ValueError, match=f"^{name}: .* fit dtype uint8, got {number}(\n|$)"
            ):
                run(BYTES)


@pytest.mark.parametrize("name", FILLS)
def test_a_concrete_array_that_fits_is_cast(name):
    value = jnp.array(255.9)
    assert FILLS[name](BYTES, value)[0] == jax.jit(lambda x: FILLS[name](x, value))(BYTES)[0] == 255


@pytest.mark.parametrize("dtype", ["int4", "int32", "bfloat16"])
def test_every_element_of_a_closed_over_update_must_fit(dtype):
    def update(value):
        def one(x):
            return jaxops.slice_update(x, value, 0, 0, 2, implementation="xla")

        mesh, spec = jax.sharding.Mesh(np.array(jax.devices()[:2]), "i"), jax.P("i")
        sharded = jax.shard_map(jax.vmap(one), mesh=mesh, in_specs=spec, out_specs=spec)
        return jax.jit(sharded)(np.zeros((2, 2), np.uint8))

    assert update(jnp.asarray(np.array([3, 7], jnp.dtype(dtype)))).tolist() == [[3, 7]] * 2
    with pytest.raises(ValueError, match="fit dtype uint8, got -2"):
        update(jnp.asarray(np.array([3, -2], jnp.dtype(dtype))))


@pytest.mark.parametrize(
    ("source", "target"),
    [("uint8", "uint8"), ("uint8", "int16"), ("bool", "int8"), ("int32", "float16")],
)
def test_a_cast_that_cannot_overflow_reads_nothing(source, target):
    value = jnp.ones(2, source)
    # A deleted array can be traced with but not read, on a CPU too, where no transfer is guarded.
    value.delete()
    jax.eval_shape(lambda x: jaxops.slice_update(x, value, 0, 0, 2), np.ones(3, target))


# Each has a host number that the dtype of the tracer beside it cannot hold.
LISTS = {
    "value": (np.uint8(7), lambda v: jaxops.slice_update(IDS, [[v], (300,)], 0, 0, 2)),
    "windows": (np.uint8(1), lambda v: jaxops.crop_windows(IDS[None], [[v, -1, 2**40, 256]])),
    "boxes": (np.float16(1), lambda v: jaxops.box_windows([[v, 0, 2049, 1.0001]], (9, 4000))),
    "x1": (np.float16(1), lambda v: jaxops.sanitize_coordinates([v, 0.1], 2, 9, cast=False)[0]),
    "starts": (np.uint8(1), lambda v: jaxops.padded_slice(IDS, [v, -1], [2, 2])),
    "index": (np.uint8(100), lambda v: jaxops.mask_bce(PROTOS, COEFFS, WINDOWS, IDS, [v, 300])),
    "source": (
        np.uint8(1),
        lambda v: jaxops.decode_masks(PROTOS, COEFFS, WINDOWS, (3, 4), source=[v, -1, 4, 3]),
    ),
}


@pytest.mark.parametrize("name", LISTS)
def test_a_list_may_hold_tracers(name):
    item, function = LISTS[name]
    assert_same_bits(jax.jit(function)(item), function(item))


def test_a_list_of_tracers_is_differentiated():
    def total(v):
        return jaxops.slice_update(jnp.ones(3), [v, v], 0, 0, 2) @ jnp.array([1.0, 2.0, 4.0])

    assert jax.value_and_grad(total)(5.0) == (19, 3)


def test_a_lone_target_index_serves_for_one_instance():
    def loss(index):
        return jaxops.mask_bce(PROTOS, COEFFS[:1], WINDOWS[:1], IDS, index)

    for actual in (loss(300), loss(np.int64(300)), jax.jit(loss)(300)):
        assert_same_bits(actual, loss([300]))


def test_ranges_serve_as_lists_of_integers():
    assert_same_bits(jaxops.strided_slice(IDS, range(2), range(2), range(2, 4)), IDS[0:2, 1:3])


@pytest.mark.parametrize("logit", [np.inf, -np.inf])
def test_an_infinite_logit_gives_what_the_reference_says(implementation, logit):
    head = np.float32([1, logit, 1]).reshape(1, 3, 1), np.float32([[1]]), [[0, 0, 3, 1]]
    assert jaxops.decode_masks(*head, (1, 3)).ravel().tolist() == [True, False, True]
    assert jaxops.decode_masks(*head, (1, 3), activation="sigmoid")[0, 0, 1] == (logit > 0)
    assert not np.isfinite(jaxops.mask_bce(*head, np.ones((1, 1, 3), bool)))


class Variable:
    """Holds an array as a variable of Keras does: it is no pytree, and NumPy cannot read it."""

    def __init__(self, array):
        self.__array = array

    def __jax_array__(self):
        return jnp.asarray(self.__array)


# The other entries work on their arguments before jaxops sees them.
@for_each(
    lambda entry: entry.name not in ("nms", "padded_slice_shared", "grid_sample_with_one_grid")
)
def test_any_argument_may_be_something_with_jax_array(entry):
    def wrapped(*arguments):
        return entry.function(*map(Variable, arguments))

    expected = entry.function(*entry.arguments())
    for function in wrapped, jax.jit(wrapped):
        assert_close(function(*entry.arguments()), expected)
