"""The recipes of docs/sampling.md, and the rows of the porting page, against their peers."""

import jax
import numpy as np
import pytest
import torch
from torch.nn import functional

import jaxops
from tests.manual import recipes_of
from tests.support import pattern

RECIPES = recipes_of("sampling.md")


def pytorchs_sample(image, grid, **options):
    """Channels last, for one image and `[a, b, 2]` points."""
    planes = torch.tensor(np.asarray(image)).movedim(-1, 0)[None]
    result = functional.grid_sample(planes, torch.tensor(np.float32(grid))[None], **options)
    return result[0].movedim(0, -1).numpy()


def test_warping_by_a_flow():
    image, flow = pattern((6, 9, 3)), np.float32(np.random.default_rng(0).normal(0, 2, (6, 9, 2)))
    grid = (np.stack(np.meshgrid(range(9), range(6)), -1) + flow) / [4, 2.5] - 1
    expected = pytorchs_sample(image, grid, padding_mode="border", align_corners=True)
    np.testing.assert_allclose(RECIPES["warp"](image, flow), expected, atol=1e-5)
    np.testing.assert_array_equal(RECIPES["warp"](image, 0 * flow), image)


def test_sampling_masks_at_points():
    masks, points = pattern((3, 7, 5)), np.float32(np.random.default_rng(0).random((11, 2)))
    expected = pytorchs_sample(np.moveaxis(masks, 0, -1), 2 * points[None] - 1, align_corners=False)
    np.testing.assert_allclose(RECIPES["at_points"](masks, points), expected[0].T, atol=1e-5)
    own = np.stack([points, points[::-1], points])
    np.testing.assert_allclose(RECIPES["at_points"](masks, own)[1], expected[0, ::-1, 1], atol=1e-5)


def test_a_deformable_attention_layer():
    rng, sizes = np.random.default_rng(0), ((4, 6), (2, 3))
    shapes = {
        "value": (8, 2, 4),
        "offsets": (8, 2, 2, 3, 2),
        "logits": (8, 2, 2, 3),
        "out": (2, 4, 8),
    }
    weights = {name: rng.standard_normal(shape, "f") / 3 for name, shape in shapes.items()}
    queries, memory = rng.standard_normal((5, 8), "f"), rng.standard_normal((30, 8), "f")
    references = rng.random((5, 2), "f")
    with jax.default_matmul_precision("highest"):
        result = RECIPES["attention_layer"](weights, queries, references, memory, sizes)

    scores = np.exp(np.tensordot(queries, weights["logits"], 1))
    scores /= scores.sum((2, 3), keepdims=True)
    offsets, heads = np.tensordot(queries, weights["offsets"], 1), np.zeros((5, 2, 4))
    levels = np.split(np.tensordot(memory, weights["value"], 1), [24])
    for head, level in np.ndindex(2, 2):
        places = references[:, None] + offsets[:, head, level] / sizes[level][::-1]
        image = levels[level][:, head].reshape(*sizes[level], 4)
        samples = pytorchs_sample(image, 2 * places - 1, align_corners=False)
        heads[:, head] += (scores[:, head, level, :, None] * samples).sum(1)
    np.testing.assert_allclose(result, np.tensordot(heads, weights["out"], 2), atol=1e-5)


@pytest.mark.parametrize(
    ("mode", "padding_mode", "align_corners"),
    [
        ("constant", "zeros", True),
        ("nearest", "border", True),
        ("mirror", "reflection", True),
        ("reflect", "reflection", False),
    ],
)
def test_map_coordinates(mode, padding_mode, align_corners):
    image, (y, x) = pattern((5, 7)), np.float32(np.random.default_rng(0).uniform(-9, 15, (2, 200)))
    grid = np.stack([x, y], -1) + (0 if align_corners else 0.5)
    options = dict(padding_mode=padding_mode, align_corners=align_corners, normalized=False)
    np.testing.assert_allclose(
        jaxops.grid_sample(image[..., None], grid, **options)[:, 0],
        jax.scipy.ndimage.map_coordinates(image, [y, x], 1, mode),
        atol=1e-5,
    )
