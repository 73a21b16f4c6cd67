"""Particular programs: those that XLA has got wrong, and those whose cost the docs state."""

import jax
import jax.numpy as jnp
import pytest
from jax import ShapeDtypeStruct as Type

import jaxops
from jaxops._core import lowering
from tests.catalog import BY_NAME
from tests.gpu_compiler.cases import between_slices_and_updates
from tests.gpu_compiler.compiler import Program

X = Type((64, 1024), "float32")
OVER_THEIR_SOURCE = {
    "reversed": lambda x: x.at[:32].set(jaxops.strided_slice(x[:32], 0, None, None, -1)),
    "padded": lambda x: x.at[:32].set(jaxops.pad(x[:28], {0: (2, 2)}, "reflect")),
    "whole": lambda x: x.at[:32].set(jaxops.strided_slice(x, 0, None, None, -2)),
    "shifted": lambda x: jaxops.slice_update(x, x[:63], 0, 1, None),
}


@pytest.mark.parametrize("name", OVER_THEIR_SOURCE)
@pytest.mark.parametrize("donate", [(), 0])
def test_a_result_written_over_its_source(name, donate):
    program = Program(OVER_THEIR_SOURCE[name], X, donate=donate)
    assert len(program.calls) == 1 and not program.overlaps


def test_without_the_barrier_xla_overlaps_them(monkeypatch):
    """So the tests above can fail. If this one does, the barrier may no longer be needed."""
    monkeypatch.setattr(lowering, "kept_apart", lambda operands: operands)
    jax.clear_caches()
    try:
        assert Program(OVER_THEIR_SOURCE["reversed"], X, donate=0).overlaps
        assert between_slices_and_updates(BY_NAME["mode_pad"]).overlaps
    finally:
        jax.clear_caches()


@pytest.mark.parametrize(
    ("function", "donate"),
    [
        (lambda x, _: jaxops.pad(x, (1, 1), "reflect"), ()),
        (lambda x, value: jaxops.slice_update(x, value, 0, 1, None, 2), 0),
    ],
)
def test_the_barrier_costs_nothing(function, donate):
    program = Program(function, X, Type((32, 1024), "float32"), donate=donate)
    assert (program.launches, program.temporary_bytes) == (["custom-call"], 0)


@pytest.mark.parametrize("mode", ["constant", "reflect", "symmetric", "replicate", "circular"])
def test_a_negative_pad_of_int4(mode):
    program = Program(lambda x: jaxops.pad(x, (2, -1), mode), Type((5,), "int4"))
    assert "s4[6]" in program.text


def test_the_loss_holds_no_dense_logits():
    shapes = [(160, 160, 32), (100, 32), (100, 4), (160, 160), (100,)]
    types = [Type((16, *s), "float32" if s[-1] == 32 else "int32") for s in shapes]
    step = jax.value_and_grad(lambda *a: jaxops.mask_bce(*a).sum(), (0, 1))
    with jaxops.use_implementation("auto"):
        program = Program(step, *types)
    assert sorted(program.calls) == ["mask_bce_gradient_v1", "mask_bce_v1"]
    assert program.temporary_bytes < 14 * 2**20


def test_many_shared_patches_are_binned():
    def total(image, starts):
        patches = jax.vmap(lambda at: jaxops.padded_slice(image, at, (3, 3), (0, 1)))(starts)
        return (patches**2).sum()

    program = Program(jax.grad(total), Type((2048, 2048, 3), "float32"), Type((40_000, 2), "int32"))
    assert "binned_fold_v1" in program.calls and program.temporary_bytes < 8 * 2**20


WINDOWS = jnp.array([[3, 5, 40, 60]] * 8)
COPIES = {
    "constant pad": lambda x: jaxops.pad(x, (1, 1, 1, 1)),
    "reflect pad": lambda x: jaxops.pad(x, (1, 1, 1, 1), "reflect"),
    "strided_slice": lambda x: jaxops.strided_slice(x, [1, 2], None, None, [2, -2]),
    "slice_update": lambda x: jaxops.slice_update(x, 1, 2, None, None, 2),
    "crop_windows": lambda x: jaxops.crop_windows(x, WINDOWS),
    "padded_slice": lambda x: jaxops.padded_slice(x, WINDOWS[0, :2], (500, 500)),
}


@pytest.mark.parametrize(
    ("name", "backward"),
    [(name, False) for name in COPIES]
    + [(name, True) for name in COPIES if name != "padded_slice"],
)
def test_auto_fuses_a_copy_with_its_neighbours(name, backward):
    """Why "auto" takes the `lax` form of a copy on CUDA too."""
    source = Type((8, 512, 512), "float32")

    def compiled(implementation):
        def model(x):
            with jaxops.use_implementation(implementation):
                if not backward:
                    return jax.nn.relu(COPIES[name](2 * x))
                return jax.nn.relu(jax.vjp(COPIES[name], jnp.zeros_like(source))[1](2 * x)[0])

        return Program(model, jax.eval_shape(COPIES[name], source) if backward else source)

    auto, kernel = compiled("auto"), compiled("ffi")
    assert not auto.calls and len(auto.launches) < len(kernel.launches)
    assert auto.temporary_bytes <= kernel.temporary_bytes


ENCODER = [(100, 167), (50, 84), (25, 42), (13, 21)]
PIXELS = sum(height * width for height, width in ENCODER)


def gradients(function, count):
    return jax.grad(lambda *arguments: (function(*arguments) ** 2).sum(), range(count))


# Each with its target that sorts, and the shapes for one image.
SORTING = {
    "grid_sample": (
        gradients(jaxops.grid_sample, 2),
        "sample_value_transpose_v2",
        [(512, 512, 3), (512, 512, 2)],
    ),
    "deformable_attention": (
        gradients(lambda value, *rest: jaxops.deformable_attention(value, ENCODER, *rest), 3),
        "sample_value_transpose_v2",
        [(PIXELS, 8, 32), (PIXELS, 8, 4, 4, 2), (PIXELS, 8, 4, 4)],
    ),
    "nms": (lambda *a: jaxops.nms(*a, 300), "nms_v3", [(100_000, 4), (100_000,)]),
}


@pytest.mark.parametrize(("batch", "devices"), [(2, 1), (8, 1), (8, 4)])
@pytest.mark.parametrize("name", SORTING)
def test_xla_is_given_no_sort_and_gathers_no_batch(name, batch, devices):
    """On an H100, it would sort a few long rows with its own kernels, in dozens of launches."""
    function, target, shapes = SORTING[name]
    types = [Type((batch, *shape), "float32") for shape in shapes]
    program = Program(function, *types, count=devices)
    assert target in program.calls and not program.sorts
    assert "all-gather" not in program.text and "all-to-all" not in program.text


@pytest.mark.parametrize("batch", [1, 2, 8])
def test_a_sort_would_be_found(batch):
    assert Program(jnp.argsort, Type((batch, 100_000), "float32")).sorts


def test_large_detections_need_under_150_mib():
    head = Type((160, 160, 32), "float32"), Type((100, 32), "float32"), Type((100, 4), "int32")
    runs = Program(lambda *head: jaxops.decode_masks(*head, (2160, 3840), output="rle"), *head)
    boxes, scores = Type((100_000, 4), "float32"), Type((100_000,), "float32")
    kept = Program(lambda *operands: jaxops.nms(*operands, 1000), boxes, scores)
    assert (runs.calls, kept.calls) == (["decode_v2"], ["nms_v3"])
    assert runs.temporary_bytes < 110 * 2**20 and kept.temporary_bytes < 8 * 2**20
