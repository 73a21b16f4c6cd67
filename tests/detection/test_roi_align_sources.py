"""`roi_align` with `image_index` and `image_size`."""

import functools

import jax
import numpy as np
import pytest

import jaxops
from tests import oracle
from tests.detection.pooling import random_boxes, with_transpose
from tests.support import (
    INT32_MAX,
    INT32_MIN,
    assert_same_bits,
    pattern,
    sampling_cases,
    temporary_mib,
)


@pytest.mark.parametrize("case", sampling_cases("roi_align"), ids=lambda case: str(case["shape"]))
def test_torchvisions_cases(any_implementation, case):
    features, boxes = pattern(case["shape"]), np.float32(case["boxes"])
    cotangent = pattern((len(boxes), 2, 2, features.shape[-1]))
    pool = functools.partial(jaxops.roi_align, boxes=boxes, **case["args"])
    pooled, gradient = jax.jit(functools.partial(with_transpose, pool))(features, cotangent)
    np.testing.assert_allclose(pooled.ravel(), case["out"], atol=2e-4)
    np.testing.assert_allclose(gradient.ravel(), case["grad"], atol=2e-4)


@pytest.mark.parametrize(("channels", "ratio"), [(1, 0), (36, 2)])
def test_each_box_reads_its_own_map_of_a_pyramid(implementation, channels, ratio):
    rng, sizes, scales = np.random.default_rng(0), [(40, 70), (13, 23)], [1, 0.3]
    maps = [rng.standard_normal((2, 3, *size, channels), "f") for size in sizes]
    boxes, levels = random_boxes(rng, (2, 30), sizes[0]), rng.integers(0, 2, (2, 30))
    index = rng.choice([0, 0, 1, 1, 2, 2, -1, 3, INT32_MIN, INT32_MAX], (2, 30))
    cotangent = rng.standard_normal((2, 30, 3, 4, channels), "f")

    @jax.jit
    def run(maps, index):
        options = dict(spatial_scale=scales, sampling_ratio=ratio, levels=levels, image_index=index)
        return with_transpose(
            lambda m: jaxops.roi_align(m, boxes, (3, 4), **options), maps, cotangent
        )

    pooled, gradients = jax.device_get(run(maps, index))
    expected = np.zeros(pooled.shape)
    for i, k in np.ndindex(2, 3):
        options = scales, ratio, True, np.where(index[i] == k, levels[i], -1)
        expected[i] += oracle.roi_align([m[i, k] for m in maps], boxes[i], (3, 4), *options)
        spread = oracle.roi_align_transpose(cotangent[i], sizes, boxes[i], *options)
        for gradient, wanted in zip(gradients, spread, strict=True):
            np.testing.assert_allclose(gradient[i, k], wanted, atol=2e-4)
    np.testing.assert_allclose(pooled, expected, atol=2e-4)


@pytest.mark.parametrize("channels", [3, 32])
def test_the_padding_is_never_read(implementation, channels):
    rng = np.random.default_rng(0)
    sizes = np.int32([[7, 9], [1, 20], [INT32_MAX, 4], [0, 5], [5, INT32_MIN]])
    features, boxes = (
        np.full((5, 12, 20, channels), np.nan, "f"),
        random_boxes(rng, (5, 9), (12, 20)),
    )
    cotangent, used = rng.standard_normal((5, 9, 3, 3, channels), "f"), sizes.clip(0, [12, 20])
    for image, (height, width) in zip(features, used, strict=True):
        image[:height, :width] = pattern((height, width, channels))

    @jax.jit
    def run(features, sizes):
        pool = functools.partial(jaxops.roi_align, boxes=boxes, output_size=3, image_size=sizes)
        return with_transpose(pool, features, cotangent)

    pooled, gradient = jax.device_get(run(features, sizes))
    for i, (height, width) in enumerate(used):
        expected = oracle.roi_align([features[i, :height, :width]], boxes[i], (3, 3))
        np.testing.assert_allclose(pooled[i], expected, atol=1e-5)
        spread = np.zeros(features.shape[1:])
        (spread[:height, :width],) = oracle.roi_align_transpose(
            cotangent[i], [(height, width)], boxes[i]
        )
        np.testing.assert_allclose(gradient[i], spread, atol=1e-4)


@pytest.mark.parametrize(("maps", "index"), [(0, [0, -1]), (2, []), (70_000, [69_999, 70_000])])
def test_any_number_of_maps(implementation, maps, index):
    features, boxes = np.arange(maps, dtype="f").reshape(-1, 1, 1, 1), [[0, 0, 1, 1]] * len(index)

    @jax.jit
    def run(index):
        pool = functools.partial(jaxops.roi_align, boxes=boxes, output_size=1, image_index=index)
        return with_transpose(pool, features, np.ones((len(index), 1, 1, 1), "f"))

    pooled, gradient = run(index)
    assert pooled.ravel().tolist() == [i if 0 <= i < maps else 0 for i in index]
    assert np.flatnonzero(gradient).tolist() == [i for i in index if 0 <= i < maps]


def test_mask_targets_copy_no_mask(implementation):
    def targets(truth, boxes, index):
        return jaxops.roi_align(truth[..., None], boxes, 28, image_index=index)[..., 0] >= 0.5

    truth, index = jax.ShapeDtypeStruct((70, 800, 800), bool), np.zeros(512, np.int32)
    assert temporary_mib(targets, truth, (512, 4), index) < 8


def test_indices_and_sizes_as_people_write_them():
    features, boxes = pattern((2, 3, 6, 6, 1)), np.float32([[[0, 1, 6, 5]] * 2] * 2)
    tidy = jaxops.roi_align(
        features,
        boxes,
        2,
        image_index=np.int32([[2, -1], [0, 1]]),
        image_size=np.int32([[4, 6]] * 2),
    )
    loose = jax.jit(
        lambda two: jaxops.roi_align(
            features,
            boxes.tolist(),
            2,
            image_index=[[two, 2**32], [0, 1]],
            image_size=(2 * two, 2**40),
        )
    )(np.uint8(2))
    assert_same_bits(loose, tidy)
