import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxops
from tests import oracle
from tests.masks.heads import head_gradients, make_head, normal
from tests.support import (
    INT32_MAX,
    INT32_MIN,
    assert_same_bits,
    examples,
    lengths,
    python_output,
)

EPSILON = {"float64": 1e-13, "float32": 3e-6, "float16": 2e-3, "bfloat16": 1.6e-2}

heads = st.tuples(
    st.sampled_from([(), (2,), (1, 2)]),
    st.tuples(lengths, lengths),
    st.sampled_from([32, 1, 3, 8, 19, 33, 64, 0]),
    st.sampled_from([5, 1, 11, 0, 60, 131]),
    st.sampled_from(["float32", *EPSILON]),
    st.integers(0, 999),
)


def assert_near(actual, expected, dtype):
    """To a few roundings of `dtype`, at the scale of the largest element."""
    assert (actual.shape, actual.dtype) == (expected.shape, jnp.dtype(dtype))
    scale = max(np.abs(expected).max(initial=0), 1)
    np.testing.assert_allclose(np.float64(actual), expected, rtol=0, atol=EPSILON[dtype] * scale)


def derivatives(function, primals, tangents, cotangent):
    @jax.jit
    def run(primals, tangents, cotangent):
        return *jax.jvp(function, primals, tangents), *jax.vjp(function, *primals)[1](cotangent)

    return run(primals, tangents, cotangent)


def check_assemble(protos, coeffs, windows, activation, layout):
    dtype = protos.dtype.name
    tangents = normal(protos.shape, dtype, 7), normal(coeffs.shape, dtype, 8)
    planar = oracle.assemble_masks(protos, coeffs, windows, activation)
    slope = oracle.crop_windows(
        planar * (1 - planar) if activation else np.ones_like(planar), windows
    )
    cotangent = normal(planar.shape, dtype, 9)
    dlogits = oracle.logits(tangents[0], coeffs) + oracle.logits(protos, tangents[1])

    def laid_out(planes):
        return planes if layout == "NHW" else np.moveaxis(planes, -3, -1)

    assemble = functools.partial(
        jaxops.assemble_masks, windows=windows, activation=activation, layout=layout
    )
    results = derivatives(assemble, (protos, coeffs), tangents, laid_out(cotangent))
    gradients = oracle.head_transposes(slope * np.float64(cotangent), protos, coeffs)
    for actual, expected in zip(
        results, (laid_out(planar), laid_out(slope * dlogits), *gradients), strict=True
    ):
        assert_near(actual, expected, dtype)


@examples(25)
@given(
    head=heads,
    activation=st.sampled_from([None, "sigmoid"]),
    layout=st.sampled_from(["NHW", "HWN"]),
)
def test_assemble_matches_numpy(implementation, x64, head, activation, layout):
    check_assemble(*make_head(*head), activation, layout)


@pytest.mark.parametrize("layout", ["NHW", "HWN"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_assemble_long_rows_of_overlapping_windows(kernel, layout, dtype):
    """A row is longer than the kernels stage at once, and runs of instances share each tile."""
    protos, coeffs, _ = make_head((), (6, 333), 40, 37, dtype, seed=0)
    windows = np.int32([[3 * i, i % 2, 333 - 2 * i, 6 - i % 3] for i in range(37)])
    check_assemble(protos, coeffs, windows, "sigmoid", layout)


def check_loss(loss, protos, coeffs, operands):
    dtype = protos.dtype.name
    wide = "float64" if dtype == "float64" else "float32"
    tangents = normal(protos.shape, dtype, 7), normal(coeffs.shape, dtype, 8)
    weights = normal(coeffs.shape[:-1], wide, 9)

    value, tangent, *gradients = derivatives(loss, (protos, coeffs), tangents, weights)
    slopes = oracle.mask_bce_slopes(protos, coeffs, *operands)
    dlogits = oracle.logits(tangents[0], coeffs) + oracle.logits(protos, tangents[1])
    assert_near(value, oracle.mask_bce(protos, coeffs, *operands), wide)
    assert_near(tangent, (slopes * dlogits).sum((-2, -1)), wide)
    expected = oracle.head_transposes(slopes * weights[..., None, None], protos, coeffs)
    for actual, wanted in zip(gradients, expected, strict=True):
        assert_near(actual, wanted, dtype)


@examples(30)
@given(
    head=heads,
    encoding=st.sampled_from(
        ["ids int32", "ids uint8", "ids int64", "ids int16", "planes bool", "planes uint8",
         "planes float32", "planes bfloat16", "planes float64", "planes int32"]
    ),
    planes=st.integers(0, 4),
)  # fmt: skip
def test_loss_matches_numpy(implementation, x64, head, encoding, planes):
    (protos, coeffs, windows), (batch, size, _, n, _, seed) = make_head(*head), head
    rng, (kind, stored) = np.random.default_rng(seed), encoding.split()
    targets = (
        rng.integers(0, 4, (*batch, *size))
        if kind == "ids"
        else rng.random((*batch, planes, *size))
    )
    targets = (targets if "float" in stored else targets.round()).astype(jnp.dtype(stored))
    index = rng.choice([0, 1, 2, 3, -1, 256, INT32_MAX, 2**32], (*batch, n))
    operands = windows, targets, index

    def loss(p, c):  # an index that is too large must be traced
        return jaxops.mask_bce(p, c, windows, targets, jax.lax.optimization_barrier(index))

    check_loss(loss, protos, coeffs, operands)


@pytest.mark.parametrize(("dtype", "value"), [("uint8", 255), ("int16", -7), ("int64", 2**32)])
def test_every_nonzero_integer_is_set(implementation, dtype, value):
    head = make_head((), (7, 9), 4, 3, "float32", 1)
    planes = np.random.default_rng(0).random((3, 7, 9)) < 0.5
    expected = jaxops.mask_bce(*head, planes)
    assert expected.any()
    assert_same_bits(jaxops.mask_bce(*head, (planes * value).astype(dtype)), expected)
    traced = jax.jit(lambda planes: jaxops.mask_bce(*head, planes))(np.float32(planes) * 255)
    np.testing.assert_allclose(traced, expected, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("planes", [(), (3,)], ids=["ids", "planes"])
def test_the_lax_form_of_a_loss_too_large_for_one_band(dtype, planes):
    protos, coeffs, windows = make_head((2,), (71, 90), 5, 50, dtype, seed=0)
    windows[:, :2] = [[INT32_MIN, INT32_MIN, INT32_MAX, INT32_MAX], [0, INT32_MAX, 90, INT32_MIN]]
    rng = np.random.default_rng(0)
    operands = windows, rng.integers(0, 2, (2, *planes, 71, 90)), rng.integers(0, 3, (2, 50))

    def loss(protos, coeffs):
        return jaxops.mask_bce(protos, coeffs, *operands, implementation="xla")

    assert "while" in jax.jit(loss).lower(protos, coeffs).as_text()
    check_loss(loss, protos, coeffs, operands)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_any_logit_is_right_to_a_few_ulp(implementation, x64, dtype):
    """One pixel and one channel, so that each instance's logit is its coefficient."""
    z = np.concatenate([np.linspace(-80, 80, 1601) + 0.013, [0, 1e-9, -100, 100, -1e30, 1e30]])
    coeffs, protos = np.tile(z, 2).astype(dtype)[:, None], np.ones((1, 1, 1), dtype)
    windows, index = np.tile([0, 0, 1, 1], (len(coeffs), 1)), np.repeat([0, 1], len(z))
    operands = windows, np.ones((1, 1), np.int32), index
    losses, pull_back = jax.vjp(lambda c: jaxops.mask_bce(protos, c, *operands), coeffs)
    for actual, expected in [
        (losses, oracle.mask_bce(protos, coeffs, *operands)),
        (pull_back(jnp.ones_like(losses))[0], oracle.mask_bce_slopes(protos, coeffs, *operands)),
        (
            jaxops.assemble_masks(protos, coeffs, windows, activation="sigmoid"),
            oracle.sigmoid(np.float64(coeffs)),
        ),
    ]:
        limits = np.finfo(dtype)
        np.testing.assert_allclose(
            actual.ravel(), expected.ravel(), rtol=4 * limits.eps, atol=limits.tiny
        )


def test_padding_rows_contribute_nothing(implementation):
    """Not even with NaN coefficients, and the infinite weight of a division by their area."""
    protos, coeffs, _ = make_head((), (12, 20), 5, 6, "float32", 0)
    windows = np.int32([[2, 1, 17, 9], [0, 0, 0, 0], [9, 9, 3, 3], [20, 0, 30, 12], [0, -9, 20, 0],
                        [INT32_MAX, 0, INT32_MIN, 12]])  # fmt: skip
    coeffs[1:] = np.nan
    dprotos, dcoeffs = head_gradients(protos, coeffs, windows, np.float32([1] + [np.inf] * 5))
    # The same shapes make the same program, so nothing is rounded differently.
    is_first = np.arange(6) == 0
    alone = head_gradients(
        protos, np.nan_to_num(coeffs), windows * is_first[:, None], np.float32(is_first)
    )
    assert np.isfinite(dprotos).all() and dprotos.any()
    assert dcoeffs[0].all() and not dcoeffs[1:].any()
    np.testing.assert_array_equal(dprotos, alone[0])
    np.testing.assert_array_equal(dcoeffs, alone[1])
    assert not jaxops.mask_bce(protos, coeffs, windows, np.ones((6, 12, 20), bool))[1:].any()
    assert not jaxops.assemble_masks(protos, coeffs, windows)[1:].any()


def test_a_nan_stays_in_its_window(kernel):
    protos, coeffs, _ = make_head((), (8, 8), 5, 2, "float32", 0)
    windows = np.int32([[0, 0, 2, 2], [2, 1, 7, 7]])
    clean = head_gradients(protos, coeffs, windows)
    protos[3, 0], coeffs[0] = np.inf, np.nan
    dprotos, dcoeffs = head_gradients(protos, coeffs, windows)
    poisoned = oracle.inside(windows, (8, 8))[0]
    assert np.isnan(dprotos[poisoned]).all()
    np.testing.assert_allclose(dprotos[~poisoned], clean[0][~poisoned], rtol=1e-5, equal_nan=False)
    np.testing.assert_allclose(dcoeffs[1], clean[1][1], rtol=1e-5, equal_nan=False)


def test_planes_default_to_one_each_and_get_no_gradient(implementation):
    protos, coeffs, windows = make_head((2,), (7, 9), 4, 3, "float32", 1)
    planes = np.float32(np.random.default_rng(0).random((2, 3, 7, 9)))
    losses, pull_back = jax.vjp(lambda t: jaxops.mask_bce(protos, coeffs, windows, t), planes)
    assert_near(
        losses,
        oracle.mask_bce(protos, coeffs, windows, planes, np.tile([0, 1, 2], (2, 1))),
        "float32",
    )
    assert not pull_back(jnp.ones_like(losses))[0].any()


def test_mixed_dtypes_are_promoted():
    protos, coeffs, windows = make_head((), (7, 9), 4, 3, "float32", 1)
    narrow = protos.astype(jnp.bfloat16)
    assert_near(
        jaxops.assemble_masks(narrow, coeffs, windows),
        oracle.assemble_masks(narrow, coeffs, windows),
        "float32",
    )


def test_gradients_repeat_bit_for_bit_in_any_batch(kernel):
    head = make_head((3,), (70, 90), 32, 40, "float32", 0)
    first = head_gradients(*head)
    jax.tree.map(assert_same_bits, head_gradients(*head), first)
    jax.tree.map(
        assert_same_bits, head_gradients(*(a[1] for a in head)), tuple(g[1] for g in first)
    )


def test_gradients_do_not_depend_on_the_number_of_threads():
    script = """
import hashlib, os, sys
if sys.argv[1] == "one":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
from tests.masks.heads import head_gradients, make_head
gradients = head_gradients(*make_head((3,), (70, 90), 32, 40, "float32", 0))
print([hashlib.sha256(g.tobytes()).hexdigest() for g in gradients])
"""
    assert python_output("-c", script, "one") == python_output("-c", script, "all")


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the limit is the CPU kernels'")
def test_the_loss_needs_little_working_memory():
    types = [
        jax.ShapeDtypeStruct((16, *shape), dtype)
        for shape, dtype in [
            ((160, 160, 32), "float32"),
            ((300, 32), "float32"),
            ((300, 4), "int32"),
            ((160, 160), "int32"),
            ((300,), "int32"),
        ]
    ]
    step = jax.jit(jax.value_and_grad(lambda *a: jaxops.mask_bce(*a).sum(), (0, 1)))
    assert step.lower(*types).compile().memory_analysis().temp_size_in_bytes < 12 * 2**20


@pytest.mark.parametrize("layout", ["NHW", "HWN"])
def test_an_image_that_the_lax_form_sums_in_parts(layout):
    protos, coeffs, _ = make_head((2,), (181, 191), 3, 2, "float32", 0)
    with jaxops.use_implementation("xla"):
        check_assemble(
            protos, coeffs, np.int32([[[0, 0, 191, 181], [5, 9, 99, 70]]] * 2), None, layout
        )
