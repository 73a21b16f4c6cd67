"""The recipes of docs/mask-head.md, against dense PyTorch transcriptions of their formulas."""

import jax
import numpy as np
import pytest
import torch

from tests.manual import blocks
from tests.support import ROOT

F = torch.nn.functional

H, W, K, N, SIZE = 12, 16, 5, 6, (48, 64)


@pytest.fixture(scope="module")
def recipes():
    namespace = {}
    exec("\n".join(blocks(ROOT / "docs/mask-head.md", "python")), namespace)
    return namespace


@pytest.fixture(scope="module")
def head():
    rng = np.random.default_rng(0)
    corner = rng.random((N, 2)) / 2
    boxes = np.concatenate([corner, corner + 0.15 + rng.random((N, 2)) / 3], -1)
    return [np.float32(a) for a in (rng.normal(size=(H, W, K)), rng.normal(size=(N, K)) / 2, boxes)]


def logits(protos, coeffs):
    return torch.einsum("hwk,nk->nhw", torch.as_tensor(protos), torch.as_tensor(coeffs))


def box_mask(boxes, height, width, padding=0):
    pixels = torch.as_tensor(boxes) * torch.tensor([width, height] * 2)
    x1, y1, x2, y2 = (pixels + padding * torch.tensor([-1, -1, 1, 1])).T[..., None, None]
    x, y = torch.arange(width), torch.arange(height)[:, None]
    return (x >= x1) & (x < x2) & (y >= y1) & (y < y2)


def enlarge(planes):
    return F.interpolate(planes[None], SIZE, mode="bilinear", align_corners=False)[0]


def value_and_gradients(function, protos, coeffs):
    gradients, value = torch.func.grad_and_value(function, (0, 1))(
        torch.tensor(protos), torch.tensor(coeffs)
    )
    return float(value), [gradient.numpy() for gradient in gradients]


def test_ultralytics_loss(implementation, recipes, head):
    protos, coeffs, boxes = head
    ids, index = np.random.default_rng(1).integers(0, N + 1, (H, W)), np.arange(1, N + 1)

    def dense(protos, coeffs):
        targets = torch.tensor(ids == index[:, None, None]).float()
        terms = F.binary_cross_entropy_with_logits(
            logits(protos, coeffs), targets, reduction="none"
        )
        areas = torch.tensor(np.prod(boxes[:, 2:] - boxes[:, :2], -1))
        return ((terms * box_mask(boxes, H, W)).mean((1, 2)) / areas).sum()

    value, (dprotos, dcoeffs) = value_and_gradients(dense, protos, coeffs)
    rows = [(0, 2), (0, 0)]
    padded = (
        np.pad(coeffs, rows, constant_values=np.nan),
        np.pad(boxes, rows),
        ids,
        np.pad(index, (0, 2)),
    )
    ours, gradients = jax.value_and_grad(recipes["ultralytics_loss"], (0, 1))(protos, *padded)
    np.testing.assert_allclose(ours, value, rtol=1e-5)
    np.testing.assert_allclose(gradients[0], dprotos, atol=1e-6)
    np.testing.assert_allclose(gradients[1], np.pad(dcoeffs, rows), atol=1e-6)


def test_yolact_loss(implementation, recipes, head):
    protos, coeffs, boxes = head
    planes, index = np.random.default_rng(1).random((3, H, W)) < 0.3, np.arange(N) % 3

    def dense(protos, coeffs):
        masks = logits(protos, coeffs).sigmoid() * box_mask(boxes, H, W, padding=1)
        terms = F.binary_cross_entropy(masks, torch.tensor(planes[index]).float(), reduction="none")
        return (terms.mean((1, 2)) / torch.tensor(np.prod(boxes[:, 2:] - boxes[:, :2], -1))).sum()

    value, expected = value_and_gradients(dense, protos, coeffs)
    ours, gradients = jax.value_and_grad(recipes["yolact_loss"], (0, 1))(*head, planes, index)
    np.testing.assert_allclose(ours, value, rtol=1e-5)
    for gradient, wanted in zip(gradients, expected, strict=True):
        np.testing.assert_allclose(gradient, wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "dense"),
    [
        ("decode_ultralytics_8_4", lambda z, b: (enlarge(z) > 0) & box_mask(b, *SIZE)),
        ("decode_ultralytics_8_3", lambda z, b: enlarge(z * box_mask(b, H, W)) > 0),
        ("decode_yolact", lambda z, b: enlarge(z.sigmoid() * box_mask(b, H, W, padding=1)) > 0.5),
    ],
)
def test_decoding(implementation, recipes, head, name, dense):
    expected = dense(logits(*head[:2]), head[2]).numpy()
    assert expected.any()
    boxes = head[2] if name == "decode_yolact" else head[2] * np.float32(SIZE[::-1] * 2)
    np.testing.assert_array_equal(recipes[name](*head[:2], boxes, SIZE), expected)


def decode_ones(recipe, boxes, grid, size):
    ones = np.ones((*grid, 1), np.float32), np.ones((len(boxes), 1), np.float32)
    return np.asarray(recipe(*ones, np.float32(boxes), size))


def test_a_pixel_box_keeps_its_pixels(implementation, recipes):
    recipe = recipes["decode_ultralytics_8_4"]
    (mask,) = decode_ones(recipe, [[13, 13, 21, 21]], (160, 160), (640, 640))
    np.testing.assert_array_equal(mask, np.pad(np.ones((8, 8), bool), (13, 640 - 21)))


@pytest.mark.parametrize("name", ["decode_ultralytics_8_4", "decode_ultralytics_8_3"])
def test_every_integer_edge_stays_where_it_is(implementation, recipes, name):
    boxes = [[e, 0, 640, 4] for e in range(641)] + [[0, 0, e, 4] for e in range(641)]
    edges, columns = np.arange(641)[:, None], np.arange(640)
    if name == "decode_ultralytics_8_4":
        expected = np.concatenate([columns >= edges, columns < edges])
    else:
        kept = np.float32(np.concatenate([columns[::4] >= edges, columns[::4] < edges]))
        expected = F.interpolate(torch.tensor(kept)[None], 640, mode="linear")[0].numpy() > 0
    across = decode_ones(recipes[name], boxes, (1, 160), (4, 640))
    down = decode_ones(recipes[name], np.array(boxes)[:, [1, 0, 3, 2]], (160, 1), (640, 4))
    np.testing.assert_array_equal(across[:, 0], expected)
    np.testing.assert_array_equal(down[..., 0], expected)


@pytest.mark.parametrize(
    ("image_size", "input_size", "source"),
    [
        ((407, 640), (640, 640), [0, 29, 160, 130.75]),
        ((640, 407), (640, 640), [29, 0, 130.75, 160]),
        ((480, 640), (640, 640), [0, 20, 160, 140]),
        ((100, 100), (320, 640), [40, 0, 120, 80]),
        ((813, 1280), (640, 640), [0, 29.25, 160, 130.75]),  # 406.5 rounds to even
        ((815, 1280), (640, 640), [0, 29, 160, 131]),  # and so does 407.5
        ((1, 5000), (640, 640), [0, 79.75, 160, 80]),  # at least one row
    ],
)
def test_the_letterbox_rectangle(recipes, image_size, input_size, source):
    grid_size = [side // 4 for side in input_size]
    assert recipes["letterbox_source"](image_size, input_size, grid_size).tolist() == source


def test_decoding_a_letterboxed_image(implementation, recipes, head):
    protos, coeffs, boxes = head
    # 31 rows of 48 lie from 8 to 39: on the grid, from 2 to 9.75, in the rows from 2 to 9.
    rows = F.interpolate(logits(protos, coeffs)[None, :, 2:10], (32, 64), mode="bilinear")
    expected = ((rows[0, :, :31] > 0) & box_mask(boxes, 31, 64)).numpy()
    pixel_boxes = boxes * np.float32([64, 31] * 2)
    assert expected.any()
    np.testing.assert_array_equal(
        recipes["decode_letterboxed"](protos, coeffs, pixel_boxes, (31, 64), SIZE), expected
    )
