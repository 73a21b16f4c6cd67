"""Every primitive under every transformation, on the default implementation."""

import contextlib
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import jaxops
from tests.catalog import BY_NAME, assert_close, for_each, looped, run_together


@for_each()
def test_vmap_with_any_in_axes(entry):
    every = entry.mixed_in_axes()
    cases = [(jax.vmap(entry.function, axes), entry.mapped_arguments(axes)) for axes in every]
    for in_axes, (_, arguments), result in zip(every, cases, run_together(cases), strict=True):
        assert_close(result, looped(entry.reference, in_axes, arguments))


@for_each(lambda entry: entry.floats)
def test_vmap_and_grad_in_either_order(entry):
    single = jax.jit(entry.gradient)
    for in_axes in entry.mixed_in_axes()[: max(3, len(entry.makers))]:
        arguments = entry.mapped_arguments(in_axes)
        orders = jax.vmap(entry.gradient, in_axes), entry.gradient_of_vmap(in_axes)
        each, whole = run_together([(function, arguments) for function in orders])
        expected = looped(single, in_axes, arguments)
        assert_close(each, expected)
        pairs = zip(expected, in_axes, strict=False)
        assert_close(whole, [g.sum(0) if a is None else np.moveaxis(g, 0, a) for g, a in pairs])


@for_each(lambda entry: len(entry.makers) > 1)
def test_nested_vmap_over_different_arguments(entry):
    first = (0, *[None] * (len(entry.makers) - 1))
    rest = (None, *[0] * (len(entry.makers) - 1))
    arguments = [entry.arguments((2,))[0], *entry.arguments((3,))[1:]]
    pairs = [(entry.function, entry.reference)]
    pairs += [(entry.gradient, jax.jit(entry.gradient))] * bool(entry.floats)
    cases, expected = [], []
    for (function, reference), (outer, inner) in itertools.product(
        pairs, [(first, rest), (rest, first)]
    ):
        cases.append((jax.vmap(jax.vmap(function, inner), outer), arguments))
        expected.append(
            looped(lambda *a, f=reference, axes=inner: looped(f, axes, a), outer, arguments)
        )
    assert_close(run_together(cases), expected)


@for_each(lambda entry: entry.floats)
def test_second_derivatives_match_finite_differences(any_implementation, x64, entry):
    arguments = entry.arguments()
    floats = tuple(jnp.array(a, "float64") for a in arguments[: entry.floats])

    def function(*floats):
        return entry.function(*floats, *arguments[entry.floats :]) ** 2

    check_grads(jax.jit(function), floats, order=2, eps=1e-6, atol=1e-6, rtol=1e-6)


@for_each(lambda entry: entry.linear)
def test_transposing_twice_gives_the_function_back(entry):
    arguments = entry.arguments()
    floats, expected = arguments[: entry.floats], entry.reference(*arguments)
    once = jax.linear_transpose(lambda *f: entry.function(*f, *arguments[entry.floats :]), *floats)
    assert_close(jax.linear_transpose(once, expected)(tuple(floats)), [expected])


@for_each(lambda entry: entry.floats)
def test_checkpoint_inside_scan(entry):
    arguments = entry.arguments((3,))

    def energy(*arguments):
        def step(total, inputs):
            return total + (jax.checkpoint(entry.function)(*inputs) ** 2).sum(), None

        return jax.lax.scan(step, 0.0, arguments)[0]

    expected = looped(jax.jit(entry.gradient), [0] * len(arguments), arguments)
    assert_close(jax.jit(jax.grad(energy, range(entry.floats)))(*arguments), expected)


SETTINGS = {
    "x64": lambda: jax.enable_x64(True),
    "strict_dtypes": lambda: jax.numpy_dtype_promotion("strict"),
    "strict_ranks": lambda: jax.numpy_rank_promotion("raise"),
    "checks": lambda: jax.enable_checks(True),
    "disable_jit": jax.disable_jit,
}


@for_each()
@pytest.mark.parametrize(
    "names",
    [
        pytest.param(["strict_dtypes", "strict_ranks", "checks"], id="strict"),
        pytest.param(list(SETTINGS), id="all", marks=pytest.mark.exhaustive),
    ],
)
def test_under_jax_settings(any_implementation, entry, names):
    arguments = entry.arguments((2,))
    in_axes = [0] * len(arguments)

    expected = entry.floats and jax.jit(jax.vmap(entry.curvature))(*arguments)
    with contextlib.ExitStack() as stack:
        for name in names:
            stack.enter_context(SETTINGS[name]())
        assert_close(
            jax.jit(jax.vmap(entry.function))(*arguments),
            looped(entry.reference, in_axes, arguments),
        )
        if entry.floats:
            assert_close(jax.jit(jax.vmap(entry.curvature))(*arguments), expected)


@pytest.mark.parametrize("name", SETTINGS)
def test_box_arithmetic_under_jax_settings(name):
    boxes = np.float32([[0.25, 0, 0.75, 0.5]])
    with SETTINGS[name]():
        assert jaxops.crop(np.ones((2, 4, 1), np.float32), boxes, 0).sum() == 2
        assert jaxops.box_mask(boxes, (2, 4), 0).sum() == 2
        assert jaxops.sanitize_coordinates(boxes[:, 0], 0.75, 8, 1)[1].tolist() == [7]


def test_assembly_is_linear_in_each_factor():
    protos, coeffs, windows = BY_NAME["assemble_masks"].arguments()
    masks = jaxops.assemble_masks(protos, coeffs, windows)
    (pulled,) = jax.linear_transpose(lambda c: jaxops.assemble_masks(protos, c, windows), coeffs)(
        masks
    )
    assert (pulled * coeffs).sum() == (masks * masks).sum() > 0


def test_weak_types_survive_data_movement():
    assert jaxops.pad(jnp.broadcast_to(1.0, (3,)), (1, 1)).weak_type
    assert not jaxops.pad(jnp.ones(3, "float32"), (1, 1)).weak_type
