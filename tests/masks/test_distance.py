"""`distance_transform` against SciPy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from benchmarks.patterns import PATTERNS
from tests import oracle
from tests.catalog import run_together


def assert_within_contract(actual, expected):
    assert actual.dtype == "float32"
    np.testing.assert_allclose(np.float64(actual), expected, rtol=1e-6, atol=0)


def random_masks(count, sides):
    """From a few zeros to many."""
    rng = np.random.default_rng(sides)
    zeros = np.geomspace(0.5 / np.prod(sides), 0.7, count).reshape(-1, *[1] * len(sides))
    return rng.random((count, *sides)) > zeros


@pytest.mark.parametrize(
    "shapes",
    [
        [(150,), (1,)],
        [(37, 230), (230, 37), (1, 40), (40, 1)],
        [(5, 130, 34), (40, 3, 7), (6, 1, 9)],
    ],
    ids=["lines", "images", "volumes"],
)
def test_random_masks_and_spacings(implementation, shapes):
    def transform(masks, spacings):
        return jaxops.distance_transform(masks, rank=masks.ndim - 1, spacing=spacings)

    cases = []
    for sides in shapes:
        spacings = np.exp(np.random.default_rng(0).normal(0, 2, (10, len(sides))), dtype="float32")
        spacings[::3] = 1
        cases.append((transform, (random_masks(10, sides), spacings)))
    for (_, arguments), found in zip(cases, run_together(cases), strict=True):
        assert_within_contract(found, list(map(oracle.distance_transform, *arguments)))


@pytest.mark.parametrize("side", [201, pytest.param(640, marks=pytest.mark.exhaustive)])
def test_hard_patterns(implementation, side):
    y, x = np.ogrid[:side, :side]
    # In a disc, each row's nearest zeros leap from one side to the other.
    masks = [make(side) for make in PATTERNS.values()] + [
        np.hypot(y - side / 2, x - side / 2) < side / 2
    ]
    found = jaxops.distance_transform(np.stack(masks))
    assert_within_contract(found, [oracle.distance_transform(mask) for mask in masks])


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.parametrize("side", [1024, 3238])
def test_hard_patterns_at_full_size(name, side):
    mask = PATTERNS[name](side)
    assert_within_contract(jaxops.distance_transform(mask), oracle.distance_transform(mask))


@pytest.mark.parametrize("sides", [(400, 333), (30, 140, 50)])
def test_one_image_that_the_threads_share(sides):
    for mask in random_masks(4, sides):
        found = jaxops.distance_transform(mask, rank=len(sides))
        assert_within_contract(found, oracle.distance_transform(mask))


@pytest.mark.parametrize("sides", [(3, 70_000), (70_000, 3)])
def test_squares_beyond_2_to_the_24_and_2_to_the_31(implementation, sides):
    mask = np.ones(sides, bool)
    mask[0, 1] = mask[2, 2] = False
    found = jaxops.distance_transform(mask)
    assert_within_contract(found, oracle.distance_transform(mask))
    assert float(found.max()) ** 2 > 2**32


def test_a_whole_distance_is_exact(kernel):
    """So that a comparison with a radius gives a ball."""
    mask = np.ones((13, 21, 29), bool)
    mask[0, 0, 0] = False
    expected = np.sqrt(np.float32((np.indices(mask.shape) ** 2).sum(0)))
    np.testing.assert_array_equal(jaxops.distance_transform(mask, rank=3), expected)


def test_extreme_spacings_and_those_beyond_the_limits(implementation):
    spacings = np.float32(
        [[1e-18, 1e9], [1e9, 1e-18], [1e-18, 1e-18], [0, 1], [1, np.nan], [-1, 1], [2e9, 1]]
    )
    masks = np.repeat(random_masks(3, (9, 40))[1:2], len(spacings), 0)
    found = jax.jit(lambda s: jaxops.distance_transform(masks, spacing=s))(spacings)
    assert_within_contract(found[:3], list(map(oracle.distance_transform, masks, spacings[:3])))
    assert np.isnan(found[3:]).all()


def test_masks_and_spacings_as_people_write_them():
    mask = random_masks(3, (5, 6))[1]
    expected = oracle.distance_transform(mask, (2, 2))
    forms = [np.uint8(mask) * 255, np.int64(mask) << 32, mask * 1e-60, -jnp.bfloat16(mask)]
    spacings = [2, [2, 2.0], np.array([2, 2], "uint8"), jnp.array([2.0, 2])]
    for form, spacing in zip(forms, spacings, strict=True):
        assert_within_contract(jaxops.distance_transform(form, spacing=spacing), expected)


def test_under_grad_it_acts_as_a_constant():
    def loss(x, spacing):
        return (x * jaxops.distance_transform(x, rank=1, spacing=spacing)).sum()

    gradient = functools.partial(jax.grad(loss, (0, 1)), np.float32([0, 5, 5]))
    assert [g.tolist() for g in gradient(np.float32([2]))] == [[0, 2, 4], [0]]
