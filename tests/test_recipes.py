"""The recipes of docs/mask-head.md, against dense PyTorch transcriptions of their formulas."""

import jax
import numpy as np
import pytest

from tests.support import ROOT
from tests.test_docs import blocks

torch = pytest.importorskip("torch")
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
    np.testing.assert_array_equal(recipes[name](*head, SIZE), expected)
