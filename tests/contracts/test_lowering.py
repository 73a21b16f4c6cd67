"""What the primitives compile to."""

import re

import jax
import jax.numpy as jnp
import pytest

import jaxops
from jaxops._core import lowering, native
from tests.catalog import for_each
from tests.lowering import calls, lowered, needs_cuda_build
from tests.support import temporary_mib

WITH_KERNELS = ["cpu", pytest.param("cuda", marks=needs_cuda_build)]


@for_each()
@pytest.mark.parametrize("platform", WITH_KERNELS)
def test_one_custom_call_however_batched(entry, platform):
    function = entry.function
    for depth in range(3):
        text = lowered(function, *entry.arguments((2,) * depth), platform=platform)
        assert len(calls(text)) == 1 and "while" not in text
        function = jax.vmap(function)


@for_each()
def test_a_lax_form_does_not_loop_over_the_batch(entry):
    text = lowered(jax.vmap(entry.function), *entry.arguments((2,)), platform="tpu")
    assert not calls(text) and ("while" in text) == entry.loops


def test_a_gpu_of_another_maker_takes_the_lax_form():
    assert not calls(lowered(lambda x: jaxops.pad(x, (1, 1)), jnp.ones(3), platform="rocm"))


@for_each(lambda entry: entry.floats)
@pytest.mark.parametrize("platform", WITH_KERNELS)
def test_one_custom_call_for_each_transpose(entry, platform):
    function = entry.transposable or entry.function
    cotangent = jax.eval_shape(jax.vmap(function), *entry.arguments((2,)))

    def pull_back(cotangent, x, *rest):
        return jax.vjp(lambda x: function(x, *rest), x)[1](cotangent)

    text = lowered(jax.vmap(pull_back), cotangent, *entry.arguments((2,)), platform=platform)
    assert len(calls(text)) == 1


@pytest.mark.parametrize(
    "function",
    [
        *[
            lambda x, mode=mode: jaxops.pad(x, (1, 1, 2, -1, 1, 1), mode)
            for mode in ("constant", "reflect", "symmetric", "edge", "wrap")
        ],
        lambda x: jaxops.slice(x, [slice(None, None, -2)] * 4),
        lambda x: jax.vmap(jaxops.crop)(x, jnp.ones((4, 32, 4))),
    ],
)
def test_no_temporary_of_the_operands_size(function):
    x = jnp.ones((4, 16, 32, 32))
    transpose = jax.linear_transpose(function, x)
    for step, argument in [(function, x), (transpose, jax.eval_shape(function, x))]:
        memory = jax.jit(step).lower(argument).compile().memory_analysis()
        assert memory.temp_size_in_bytes < x.nbytes / 32


def test_jit_traces_again_under_another_implementation():
    @jax.jit
    def border(x):
        return jaxops.pad(x, (1, 1))

    x = jnp.ones(3)
    assert calls(lowered(border, x)) == ["jaxops_remap_v1"]
    with jaxops.use_implementation("xla"):
        assert calls(lowered(border, x)) == []
        assert calls(lowered(lambda x: jaxops.pad(x, (1, 1), implementation="ffi"), x))
    assert calls(lowered(border, x)) == ["jaxops_remap_v1"]


def test_gradients_keep_the_implementation():
    def energy(x):
        return (jaxops.pad(x, (1, 1), "reflect", implementation="xla") ** 2).sum()

    assert calls(lowered(jax.grad(energy), jnp.ones(3))) == []


def test_jaxprs_have_readable_names():
    def energy(x):
        return jaxops.strided_slice(jaxops.pad(x, (1, 1), "wrap"), 0, 0, 4, 2).sum()

    names = set(re.findall(r"= (\w+)\[", str(jax.make_jaxpr(jax.grad(energy))(jnp.ones(3)))))
    assert {"mode_pad", "strided_slice", "strided_slice_transpose", "mode_pad_transpose"} <= names


@pytest.mark.parametrize(
    ("dtype", "platform", "cause"),
    [("int4", "cpu", "dtype int4"), ("int8", "tpu", "this platform")],
)
def test_asking_for_a_missing_kernel_is_an_error(dtype, platform, cause):
    with pytest.raises(ValueError, match=f"pad: implementation='ffi' needs a kernel.*{cause}"):
        lowered(
            lambda x: jaxops.pad(x, (1, 1), implementation="ffi"),
            jnp.ones(3, dtype),
            platform=platform,
        )


def test_cuda_without_cuda_kernels_warns_once(monkeypatch):
    monkeypatch.setattr(native, "cuda", None)
    lowering._warn_once.cache_clear()
    with pytest.warns(RuntimeWarning, match="Reinstall with nvcc") as caught:
        for width in (11, 12):
            assert not calls(
                lowered(lambda x, w=width: jaxops.pad(x, (w, 1)), jnp.ones(3), platform="cuda")
            )
    assert len(caught) == 1
    with pytest.raises(ValueError, match="Reinstall with nvcc"):
        lowered(
            lambda x: jaxops.pad(x, (13, 1), implementation="ffi"), jnp.ones(3), platform="cuda"
        )


def update_in_a_loop(x):
    def step(i, x):
        return jaxops.slice_update(x, x[i] + 1, 0, 3, 4, implementation="auto")

    return jax.lax.fori_loop(0, 9, step, x)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn"])
def test_auto_updates_narrow_floats_in_place(dtype):
    x = jax.ShapeDtypeStruct((2048, 2048), dtype)
    text = jax.jit(update_in_a_loop, donate_argnums=0).lower(x).compile().as_text()
    whole = re.findall(r"= \w+\[2048,2048\]\S* ([a-z-]+)\(", text)
    assert "custom-call" in whole and not {"copy", "bitcast-convert"} & set(whole)


SPARSE_READS = {
    "padded_slice": lambda x, at: jax.lax.map(
        lambda start: jaxops.padded_slice(x, start, (8, 8), (0, 1)), at[:, :2].astype("int32")
    ),
    "roi_align": lambda x, at: jaxops.roi_align(x, at, 7),
    "roi_align of a pyramid": lambda x, at: jaxops.roi_align([x, x], at, 7, spatial_scale=[1, 0.5]),
    "deformable_attention": lambda x, at: jaxops.deformable_attention(
        x.reshape(-1, 1, 16), [(512, 512)], at.reshape(1, 1, 1, -1, 2), jnp.ones((1, 1, 1, 12))
    ),
}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", SPARSE_READS)
def test_a_lax_form_does_not_copy_a_16_bit_map(name, dtype):
    with jaxops.use_implementation("xla"):
        image = jax.ShapeDtypeStruct((512, 512, 16), dtype)  # 8 MiB
        assert temporary_mib(SPARSE_READS[name], image, (6, 4)) < 1
