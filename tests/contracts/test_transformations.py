"""Every primitive under every transformation."""

import contextlib
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import jaxops
from tests.catalog import BY_NAME, assert_close, for_each, looped

pytestmark = pytest.mark.tiny_programs


def mixed_in_axes(entry):
    """Each argument mapped alone and left out alone, on its first or its last axis."""
    count = len(entry.makers)
    alone = [tuple(0 if i == j else None for i in range(count)) for j in range(count)]
    others = [tuple(None if i == j else -1 for i in range(count)) for j in range(count)]
    return [axes for axes in dict.fromkeys([*alone, *others, (-1,) * count]) if set(axes) != {None}]


def mapped_arguments(entry, in_axes, size=3):
    pairs = zip(entry.arguments((size,)), in_axes, strict=True)
    return [a[0] if axis is None else np.moveaxis(a, 0, axis) for a, axis in pairs]


@for_each()
def test_vmap_with_any_in_axes(implementation, entry):
    for in_axes in mixed_in_axes(entry):
        arguments = mapped_arguments(entry, in_axes)
        result = jax.jit(jax.vmap(entry.function, in_axes))(*arguments)
        assert_close(result, looped(entry.reference, in_axes, arguments))


@for_each(lambda entry: entry.floats)
@pytest.mark.exhaustive
def test_vmap_and_grad_in_either_order(implementation, entry):
    single = jax.jit(entry.gradient)
    for in_axes in mixed_in_axes(entry)[:3]:
        arguments = mapped_arguments(entry, in_axes)
        each = looped(single, in_axes, arguments)
        assert_close(jax.jit(jax.vmap(entry.gradient, in_axes))(*arguments), each)

        def energy(*arguments, in_axes=in_axes):
            return (jax.vmap(entry.function, in_axes)(*arguments) ** 2).sum()

        whole = jax.jit(jax.grad(energy, range(entry.floats)))(*arguments)
        pairs = zip(each, in_axes, strict=False)
        assert_close(whole, [g.sum(0) if a is None else np.moveaxis(g, 0, a) for g, a in pairs])


@for_each(lambda entry: len(entry.makers) > 1)
@pytest.mark.exhaustive
def test_nested_vmap_over_different_arguments(implementation, entry):
    first = (0, *[None] * (len(entry.makers) - 1))
    rest = (None, *[0] * (len(entry.makers) - 1))
    arguments = [entry.arguments((2,))[0], *entry.arguments((3,))[1:]]
    pairs = [(entry.function, entry.reference)]
    pairs += [(entry.gradient, jax.jit(entry.gradient))] * bool(entry.floats)
    for (function, reference), (outer, inner) in itertools.product(
        pairs, [(first, rest), (rest, first)]
    ):
        result = jax.jit(jax.vmap(jax.vmap(function, inner), outer))(*arguments)
        assert_close(
            result, looped(lambda *a, f=reference, axes=inner: looped(f, axes, a), outer, arguments)
        )


@for_each(lambda entry: entry.floats)
@pytest.mark.exhaustive
def test_second_derivatives_match_finite_differences(implementation, x64, entry):
    arguments = entry.arguments()
    floats = tuple(jnp.array(a, "float64") for a in arguments[: entry.floats])

    def function(*floats):
        return entry.function(*floats, *arguments[entry.floats :]) ** 2

    check_grads(jax.jit(function), floats, order=2, eps=1e-6, atol=1e-6, rtol=1e-6)


@for_each(lambda entry: entry.linear)
def test_transposing_twice_gives_the_function_back(implementation, entry):
    arguments = entry.arguments()
    floats, expected = arguments[: entry.floats], entry.reference(*arguments)
    once = jax.linear_transpose(lambda *f: entry.function(*f, *arguments[entry.floats :]), *floats)
    assert_close(jax.linear_transpose(once, expected)(tuple(floats)), [expected])


@for_each(lambda entry: entry.floats)
@pytest.mark.exhaustive
def test_checkpoint_inside_scan(implementation, entry):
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
    "names", [["strict_dtypes", "strict_ranks", "checks"], list(SETTINGS)], ids=["strict", "all"]
)
@pytest.mark.exhaustive
def test_under_jax_settings(implementation, entry, names):
    arguments = entry.arguments((2,))
    in_axes = [0] * len(arguments)

    def curvature(x, *rest):
        return jax.jvp(lambda x: entry.gradient(x, *rest), (x,), (x,))

    expected = entry.floats and jax.jit(jax.vmap(curvature))(*arguments)
    with contextlib.ExitStack() as stack:
        for name in names:
            stack.enter_context(SETTINGS[name]())
        assert_close(
            jax.jit(jax.vmap(entry.function))(*arguments),
            looped(entry.reference, in_axes, arguments),
        )
        if entry.floats:
            assert_close(jax.jit(jax.vmap(curvature))(*arguments), expected)


@pytest.mark.parametrize("name", SETTINGS)
def test_box_arithmetic_under_jax_settings(name):
    boxes = np.float32([[0.25, 0, 0.75, 0.5]])
    with SETTINGS[name]():
        assert jaxops.crop(np.ones((2, 4, 1), np.float32), boxes, 0).sum() == 2
        assert jaxops.box_mask(boxes, (2, 4), 0).sum() == 2
        assert jaxops.sanitize_coordinates(boxes[:, 0], 0.75, 8, 1)[1].tolist() == [7]


def test_assembly_is_linear_in_each_factor(implementation):
    protos, coeffs, windows = BY_NAME["assemble_masks"].arguments()
    masks = jaxops.assemble_masks(protos, coeffs, windows)
    (pulled,) = jax.linear_transpose(lambda c: jaxops.assemble_masks(protos, c, windows), coeffs)(
        masks
    )
    assert (pulled * coeffs).sum() == (masks * masks).sum() > 0


def test_weak_types_survive_data_movement():
    assert jaxops.pad(jnp.broadcast_to(1.0, (3,)), (1, 1)).weak_type
    assert not jaxops.pad(jnp.ones(3, "float32"), (1, 1)).weak_type
