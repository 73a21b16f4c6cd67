"""Four virtual CPU devices."""

import socket
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import jaxops
from tests import oracle
from tests.back_ends import OTHERS
from tests.catalog import BY_NAME, assert_close, for_each, looped
from tests.cuda_on_host import using
from tests.meshes import KINDS, make_mesh, run_sharded
from tests.support import python_output, small_integers


@for_each()
@pytest.mark.parametrize("kind", KINDS)
def test_a_sharded_batch_is_not_gathered(any_implementation, entry, kind):
    arguments, step = entry.arguments((8,)), entry.with_gradient(jax.vmap)
    result, text = run_sharded(step, make_mesh(kind), arguments, [P("data")] * len(arguments))
    assert ("jaxops_" in text) == (any_implementation != "xla" and entry.partitions)
    assert_close(result, jax.jit(step)(*arguments))
    assert_close(result[0], looped(entry.reference, [0] * len(arguments), arguments))
    assert all(leaf.addressable_shards[0].data.shape[0] == 2 for leaf in jax.tree.leaves(result))


@pytest.mark.parametrize("name", ["constant_pad", "mask_bce", "grid_sample"])
@pytest.mark.parametrize("back_end", OTHERS)
def test_the_other_lowerings_take_an_explicit_mesh(name, back_end):
    arguments, step = BY_NAME[name].arguments((8,)), BY_NAME[name].with_gradient(jax.vmap)
    with using(back_end):
        result, _ = run_sharded(
            step, make_mesh("explicit"), arguments, [P("data")] * len(arguments)
        )
    assert_close(result, jax.jit(step)(*arguments))


@for_each()
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.exhaustive
def test_two_batch_axes_on_a_2d_mesh(entry, kind):
    arguments, step = entry.arguments((2, 4)), entry.with_gradient(lambda f: jax.vmap(jax.vmap(f)))
    mesh = make_mesh(kind, (2, 2), ("a", "b"))
    result, _ = run_sharded(step, mesh, arguments, [P("a", "b")] * len(arguments))
    assert_close(result, jax.jit(step)(*arguments))


@for_each(lambda entry: len(entry.makers) > 1)
@pytest.mark.parametrize(
    ("kind", "shared"),
    [
        ("shard_map", 0),
        ("explicit", 1),
        *(
            pytest.param(*pair, marks=pytest.mark.exhaustive)
            for pair in [("auto", 0), ("auto", 1), ("explicit", 0), ("shard_map", 1)]
        ),
    ],
)
def test_an_argument_shared_by_the_batch(entry, kind, shared):
    """Its gradient is a sum over all devices."""
    in_axes = [None if place == shared else 0 for place in range(len(entry.makers))]
    arguments = [
        a[0] if axis is None else a for a, axis in zip(entry.arguments((8,)), in_axes, strict=True)
    ]
    specs = tuple(P() if axis is None else P("data") for axis in in_axes)

    def mapped(function):
        return jax.vmap(function, tuple(in_axes))

    def manual(function):
        return jax.shard_map(mapped(function), in_specs=specs, out_specs=P("data"))

    step = entry.with_gradient(manual if kind == "shard_map" else mapped)
    result, _ = run_sharded(
        step, make_mesh("auto" if kind == "auto" else "explicit"), arguments, specs
    )
    assert_close(result, jax.jit(entry.with_gradient(mapped))(*arguments))


@for_each()
@pytest.mark.exhaustive
def test_shard_map(entry):
    def manual(function):
        return jax.shard_map(jax.vmap(function), in_specs=P("data"), out_specs=P("data"))

    arguments = entry.arguments((8,))
    result, _ = run_sharded(
        entry.with_gradient(manual), make_mesh("explicit"), arguments, [P("data")] * len(arguments)
    )
    assert_close(result, jax.jit(entry.with_gradient(jax.vmap))(*arguments))


@for_each()
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.exhaustive
def test_a_sharded_spatial_axis_gives_the_right_values(entry, kind):
    arguments, step = entry.arguments(), entry.with_gradient(lambda function: function)
    specs = [P(None, "b")] + [P()] * (len(arguments) - 1)
    result, _ = run_sharded(
        step, make_mesh(kind, (2, 2), ("a", "b")), arguments, specs, may_gather=True
    )
    assert_close(result, jax.jit(step)(*arguments))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mapped", [False, True])
def test_leading_axes_without_vmap(kernel, kind, mapped):
    """The fills, starts and values here lack the sharded axis, and must not be split."""

    def model(x, v, start):
        x = jaxops.pad(jaxops.pad(x, (1, 2), value=v), (2, 0, 1, 1), "reflect")
        x = jaxops.slice_update(x, v + np.arange(4, dtype=np.float32), -1, 0, 8, 2)
        return jaxops.strided_slice(
            jaxops.padded_slice(x, start, (4, 8), value=v), -1, None, None, -3
        )

    def step(*arguments):
        function = jax.vmap(model) if mapped else model
        return jax.value_and_grad(lambda *a: (function(*a) ** 2).sum(), (0, 1))(*arguments)

    arguments = [small_integers((4, 4, 4, 5)), small_integers(4), np.int32([[-1, 2], [3, 0]] * 2)]
    arguments = arguments if mapped else [a[0] for a in arguments]
    specs = [P(None, "data") if mapped else P("data"), P(), P()]
    assert_close(run_sharded(step, make_mesh(kind), arguments, specs)[0], jax.jit(step)(*arguments))


@pytest.mark.parametrize("kind", KINDS)
def test_replicated_windows_follow_sharded_masks_eagerly(kind):
    masks, windows = BY_NAME["crop_nhw"].arguments((4,))
    cropped = jaxops.crop_windows(
        jax.device_put(masks, NamedSharding(make_mesh(kind), P("data"))), windows
    )
    assert cropped.addressable_shards[0].data.shape[0] == 1
    assert_close(cropped, oracle.crop_windows(masks, windows))


@pytest.mark.parametrize("kind", KINDS)
def test_second_derivatives_of_the_loss(kind):
    entry = BY_NAME["mask_bce"]
    curvature, arguments = entry.curvature, entry.arguments((4,))
    result, _ = run_sharded(curvature, make_mesh(kind), arguments, [P("data")] * 5)
    assert_close(result, jax.jit(curvature)(*arguments))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("planes", [(), (3,)], ids=["ids", "planes"])
def test_second_derivatives_with_unplaced_integers(kind, planes):
    protos, coeffs, windows, _, index = BY_NAME["mask_bce"].arguments((4,))
    targets = (
        abs(small_integers((4, *planes, *protos.shape[1:3]), "float32" if planes else "int32")) % 2
    )

    def curvature(protos, coeffs, targets):
        gradient = jax.grad(lambda p: jaxops.mask_bce(p, coeffs, windows, targets, index).sum())
        return jax.jvp(gradient, (protos,), (protos,))[1]

    arguments = protos, coeffs, targets
    result, _ = run_sharded(curvature, make_mesh(kind), arguments, [P("data")] * 3)
    assert_close(result, jax.jit(curvature)(*arguments))


@pytest.mark.exhaustive
def test_a_training_step_in_two_processes():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    def run(process):
        return python_output("-m", "tests.two_processes", port, process, JAX_PLATFORMS="cpu")

    with ThreadPoolExecutor(2) as pool:
        assert all("matches one device" in output for output in pool.map(run, range(2)))


@pytest.mark.parametrize("kind", ["auto", "explicit"])
def test_integer_scores_and_run_lengths_sharded_by_item(implementation, kind):
    def chosen(boxes, scores, runs):
        kept = jaxops.nms(boxes, scores, 4, score_threshold=-5).indices
        return kept, runs.take(kept), runs.take(scores[:4] % 8)

    rng, mesh = np.random.default_rng(0), make_mesh(kind)
    boxes = np.float32(np.sort(rng.integers(0, 9, (8, 2, 2)), 1).reshape(8, 4))
    arguments = (
        boxes,
        rng.integers(-9, 9, 8, "int32"),
        jaxops.encode_rle(rng.random((8, 3, 4)) < 0.5),
    )
    expected = chosen(*arguments)
    with jax.set_mesh(mesh):
        sharded = jax.device_put(arguments, NamedSharding(mesh, P("data")))
        assert_close(jax.jit(chosen)(*sharded), expected)
