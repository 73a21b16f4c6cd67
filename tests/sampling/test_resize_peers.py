"""`interpolate` against other libraries, as the porting page lists them, and its recipes."""

import functools

import cv2
import jax
import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data
from torch.nn import functional

import jaxops
from tests.manual import recipes_of

RECIPES = recipes_of("resizing.md")
SMOOTH = [{}, {"align_corners": True}, {"antialias": True}]
OF_IMAGES = [
    *({"mode": mode} for mode in ("nearest", "nearest-exact", "area")),
    *({"mode": mode, **option} for mode in ("bilinear", "bicubic") for option in SMOOTH),
]


def noise(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


def assert_like_pytorch(shape, **options):
    image = noise(*shape)
    planes = torch.tensor(image).movedim(-1, 1).contiguous().requires_grad_()
    expected = functional.interpolate(planes, **options).movedim(1, -1)
    terms = noise(*expected.shape)
    expected.backward(torch.tensor(terms))
    result, pull_back = jax.vjp(functools.partial(jaxops.interpolate, **options), image)
    # PyTorch works its positions out in float32.
    np.testing.assert_allclose(result, expected.detach(), atol=2e-5)
    np.testing.assert_allclose(pull_back(terms)[0], planes.grad.movedim(1, -1), 2e-5, 2e-5)


@pytest.mark.parametrize("how", OF_IMAGES, ids=str)
def test_images_as_in_pytorch(any_implementation, how):
    assert_like_pytorch((2, 31, 17, 3), size=(12, 40), **how)
    assert_like_pytorch((1, 21, 13, 2), scale_factor=(0.3, 1.7), **how)


@pytest.mark.parametrize("mode", ["linear", "nearest", "nearest-exact", "area"])
def test_sequences_and_volumes_as_in_pytorch(mode):
    assert_like_pytorch((2, 31, 3), size=(50,), mode=mode)
    assert_like_pytorch((2, 5, 9, 4, 2), size=(8, 4, 7), mode=mode.replace("linear", "trilinear"))


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_every_nearest_pixel_is_pytorchs(any_implementation, mode):
    """All pairs of sides up to 64, among which rounding to float32 moves some pixels.

    One channel takes PyTorch's kernel for channels last. Its other one differs on three pairs.
    """
    sources, counts = np.indices((64, 64), np.int32).reshape(2, -1) + 1
    ones = np.ones_like(counts)
    ramps = np.tile(np.arange(64, dtype="uint8")[None, :, None], (len(counts), 1, 1, 1))
    place = {"image_size": np.c_[ones, sources], "target": np.c_[0 * ones, 0 * ones, counts, ones]}
    found, moved = np.asarray(jaxops.interpolate(ramps, (1, 64), mode=mode, **place)), 0
    for n, count, row in zip(sources.tolist(), counts.tolist(), found, strict=True):
        ramp = torch.arange(1.0 * n).reshape(1, 1, 1, n)
        expected = functional.interpolate(ramp, (1, count), mode=mode)
        assert row.ravel()[:count].tolist() == expected.ravel().tolist()
        exact = (2 * np.arange(count) + (mode == "nearest-exact")) * n // (2 * count)
        moved += exact.tolist() != expected.ravel().tolist()
    assert moved


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(97, 224), (640, 33)])
def test_a_photograph_as_in_pillow(any_implementation, mode, size):
    photograph, method = data.chelsea(), Image.Resampling[mode.upper()]
    result = jaxops.interpolate(photograph, size, mode=mode, antialias=True)
    red = Image.fromarray(np.float32(photograph[..., 0])).resize(size[::-1], method)
    np.testing.assert_allclose(result[..., 0], red, atol=2e-4)
    rounded = np.asarray(Image.fromarray(photograph).resize(size[::-1], method))
    assert np.abs(result - rounded).mean() < 0.4


def test_the_rows_for_opencv_and_jax_image():
    image, size = noise(24, 15, 3), (7, 32)
    ours = functools.partial(jaxops.interpolate, image, size)
    for mode, flag in [
        ("bilinear", cv2.INTER_LINEAR),
        ("bicubic", cv2.INTER_CUBIC),
        ("nearest", cv2.INTER_NEAREST),
    ]:
        theirs = cv2.resize(image, size[::-1], interpolation=flag)
        np.testing.assert_allclose(ours(mode=mode), theirs, atol=1e-5)
    for mode in ("bilinear", "bicubic"):
        theirs = jax.image.resize(image, (*size, 3), mode)
        np.testing.assert_allclose(ours(mode=mode, antialias=True), theirs, atol=1e-5)


def test_one_compilation_letterboxes_any_photographs():
    photographs, letterboxed = [data.chelsea(), data.astronaut()[:, :200]], RECIPES["letterboxed"]
    for chosen in photographs, [photograph[:90, 40:] for photograph in photographs]:
        results = letterboxed(*RECIPES["pad_photographs"](chosen, (512, 512)), size=(96, 128))
        for photograph, result in zip(chosen, np.array(results), strict=True):
            x1, y1, x2, y2 = jaxops.letterbox(photograph.shape[:2], (96, 128)).tolist()
            alone = Image.fromarray(photograph).resize(
                (x2 - x1, y2 - y1), Image.Resampling.BILINEAR
            )
            np.testing.assert_allclose(result[y1:y2, x1:x2], alone, atol=1)
            result[y1:y2, x1:x2] = 114
            assert (result == 114).all()
    assert letterboxed._cache_size() == 1


def test_logits_go_back_to_the_photograph():
    logits = noise(16, 16, 5)
    labels = np.array(RECIPES["label_map"](logits, np.int32([20, 40]), (32, 48)))
    planes = torch.tensor(logits[4:12]).movedim(-1, 0)[None]
    expected = functional.interpolate(planes, (20, 40), mode="bilinear")[0].argmax(0)
    np.testing.assert_array_equal(labels, np.pad(expected, [(0, 12), (0, 8)]))
    batched = jax.vmap(RECIPES["label_map"], (0, 0, None))
    found = batched(np.stack([logits] * 2), np.int32([[32, 9], [20, 40]]), (32, 48))
    np.testing.assert_array_equal(found[1], labels)
