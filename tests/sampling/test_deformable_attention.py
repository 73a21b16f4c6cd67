import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests import oracle
from tests.sampling.gradients import TOLERANCES, with_gradients
from tests.support import assert_same_bits, pattern, sampling_cases, temporary_mib


def attention_step(sizes, **options):
    def attend(value, locations, weights):
        return jaxops.deformable_attention(value, sizes, locations, weights, **options)

    return jax.jit(lambda cotangent, *floats: with_gradients(attend, cotangent, *floats))


@pytest.mark.parametrize(
    "case", sampling_cases("deformable_attention"), ids=lambda case: str(case["shape"])
)
def test_transformers_cases(any_implementation, case):
    value, locations = pattern(case["shape"]), np.float32(case["locations"])
    cotangent = pattern((*locations.shape[: value.ndim - 1], value.shape[-1]))
    step = attention_step(case["level_sizes"], **case["args"])
    results = step(cotangent, value, locations, pattern(locations.shape[:-1]))
    names = "out", "grad_value", "grad_locations", "grad_weights"
    for got, name in zip(results, names, strict=True):
        np.testing.assert_allclose(got.ravel(), case[name], atol=2e-4)


@pytest.mark.parametrize(
    ("sizes", "counts", "queries", "heads", "depth", "dtype"),
    [
        ([(9, 12), (5, 6), (1, 2)], (4, 4, 4), 70, 2, 32, "float32"),
        ([(4, 3), (0, 5), (2, 2)], (3, 2, 0), 9, 3, 1, "float64"),
        ([(6, 5), (1, 1)], (1, 5), 40, 2, 3, "bfloat16"),
        ([(3, 7)], (300,), 2, 1, 71, "float32"),
        ([(3, 3), (2, 2)], (2, 1), 12, 5, 12, "float16"),
        ([(3, 3)], (0,), 4, 2, 4, "float32"),
        ([(3, 3)], (2,), 4, 0, 4, "float32"),
    ],
)
def test_matches_numpy(implementation, x64, sizes, counts, queries, heads, depth, dtype):
    rng, wide = np.random.default_rng(0), np.float64 if dtype == "float64" else np.float32
    value, cotangent = (
        rng.normal(size=(2, rows, heads, depth)).astype(jnp.dtype(dtype))
        for rows in (sum(h * w for h, w in sizes), queries)
    )
    locations = wide(rng.uniform(-0.2, 1.2, (2, queries, heads, sum(counts), 2)))
    weights = wide(rng.normal(size=locations.shape[:-1]))
    results = attention_step(sizes, points_per_level=counts)(cotangent, value, locations, weights)
    assert [r.dtype for r in results] == [value.dtype, value.dtype, wide, wide]
    tolerance = TOLERANCES.get(dtype, 5e-4)
    for i in range(2):
        arguments = value[i], sizes, locations[i], weights[i], cotangent[i], counts
        for got, wanted in zip(results, oracle.attention_with_gradients(*arguments), strict=True):
            np.testing.assert_allclose(np.float64(got[i]), wanted, rtol=tolerance, atol=tolerance)


def test_a_padded_query_of_nans_adds_nothing(implementation):
    value, locations, weights = pattern((12, 2, 4)), pattern((3, 2, 1, 2, 2)), pattern((3, 2, 1, 2))
    cotangent, step = pattern((3, 2, 4)), attention_step([(3, 4)])
    locations[2] = weights[2] = cotangent[2] = np.nan
    results = step(cotangent, value, locations, weights)
    for got, wanted in zip(
        results, step(cotangent[:2], value, locations[:2], weights[:2]), strict=True
    ):
        np.testing.assert_allclose(got[: len(wanted)], wanted, atol=1e-6)
        assert not got[len(wanted) :].any()


def test_every_point_on_one_pixel(kernel):
    """CUDA adds these up in three tiers of runs."""
    queries, sizes = 20_011, [(4, 4)]
    locations = np.full((queries, 2, 1, 2, 2), 0.375, np.float32)
    cotangent, weights = np.ones((queries, 2, 1), "f"), np.ones(locations.shape[:-1], "f")
    of_value = attention_step(sizes)(cotangent, np.zeros((16, 2, 1), "f"), locations, weights)[1]
    assert of_value[..., 0].tolist() == [[2 * queries * (pixel == 5)] * 2 for pixel in range(16)]


ENCODER = [(100, 134), (50, 67), (25, 34), (13, 17)]


def encoder_memory(points):
    rows = (sum(h * w for h, w in ENCODER), 8)
    shapes = (*rows, 32), (*rows, 32), (*rows, 4, points, 2), (*rows, 4, points)
    return temporary_mib(attention_step(ENCODER), *shapes)


def test_the_samples_are_never_held(implementation):
    """They would take 278 MiB."""
    most = 200 if implementation == "xla" else 100
    assert encoder_memory(4) < most and encoder_memory(40) < 10 * most


def test_arguments_as_people_write_them():
    value, locations, weights = pattern((7, 2, 3)), pattern((4, 2, 2, 3, 2)), pattern((4, 2, 2, 3))
    tidy = jaxops.deformable_attention(value, ((2, 3), (1, 1)), locations, weights)
    for sizes in np.array([[2, 3], [1, 1]]), jnp.array([[2, 3], [1, 1]]), [[2, np.int8(3)], [1, 1]]:
        loose = jax.jit(
            lambda value, sizes=sizes: jaxops.deformable_attention(
                value,
                sizes,
                locations.reshape(4, 2, 6, 2).tolist(),
                weights.reshape(4, 2, 6),
                points_per_level=np.array([3, 3]),
            )
        )
        assert_same_bits(loose(value), tidy)
