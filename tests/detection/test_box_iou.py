"""The variants of the IoU, paired boxes, and gradients beside padding."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import jaxops
from tests.meshes import make_mesh, run_sharded
from tests.support import assert_same_bits, pattern, sampling_cases

KINDS = pytest.mark.parametrize("kind", ["iou", "giou", "diou", "ciou"])


@pytest.mark.parametrize("case", sampling_cases("giou"), ids=lambda case: str(case["a"][0]))
def test_torchvisions_cases(case):
    giou, pull_back = jax.vjp(
        lambda a: jaxops.box_iou(a, case["b"], kind="giou"), np.float32(case["a"])
    )
    np.testing.assert_allclose(giou.ravel(), case["out"], atol=2e-4)
    np.testing.assert_allclose(pull_back(pattern(giou.shape))[0].ravel(), case["grad_a"], atol=2e-4)


@KINDS
def test_paired_boxes_broadcast(kind):
    a, b = pattern((2, 5, 4)) + np.float32([0, 0, 1, 1]), pattern((3, 4)) + np.float32([0, 0, 2, 1])
    every_pair = jaxops.box_iou(a, np.stack([b, b]), kind=kind)
    with jax.numpy_rank_promotion("raise"):
        assert_same_bits(jaxops.box_iou(a[:, :, None], b, kind=kind, paired=True), every_pair)
        assert_same_bits(
            jaxops.box_iou(b[1].tolist(), a, kind=kind, paired=True), every_pair[..., 1]
        )


def test_the_giou_of_degenerate_boxes():
    a = [[0, 0, 0, 0], [0, 0, 0, 0], [0, 1, 5, 1], [0, 0, 2, 2], [0, 0, np.inf, np.inf]]
    b = [[0, 0, 0, 0], [3, 3, 3, 3], [7, 1, 9, 1], [0, np.nan, 2, 2], [0, 0, np.inf, np.inf]]
    assert jaxops.box_iou(a, b, kind="giou", paired=True).tolist() == [0, -1, 0, -1, -1]


def test_the_distance_and_complete_ious_by_hand():
    a, b = [[0, 0, 2, 2]], [[0, 0, 2, 2], [2, 0, 4, 2], [0, 1, 2, 1], [1, 1, 1, 1], [np.nan] * 4]
    np.testing.assert_allclose(jaxops.box_iou(a, b, kind="diou"), [[1, -0.2, 0, 0, -1]], 1e-6)
    # A line and a point each differ from the square by a quarter turn, so v is 1/4.
    complete = [[1, -0.2, -0.05, -0.05, -1.5]]
    np.testing.assert_allclose(jaxops.box_iou(a, b, kind="ciou"), complete, 1e-6)


@KINDS
def test_boxes_with_no_height_or_width(kind):
    boxes = np.float32([[1, 1, 1, 1], [0, 1, 2, 1], [1, 0, 1, 2], [0, 0, 2, 2], [2, 2, 0, 0]])
    ious, pull_back = jax.vjp(lambda a, b: jaxops.box_iou(a, b, kind=kind), boxes, boxes)
    assert np.isfinite(ious).all() and np.isfinite(pull_back(pattern(ious.shape))).all()
    assert (ious >= -1.5).all()


@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf])
def test_padding_beats_no_real_box(wild):
    def overlaps(a, b):
        return jaxops.box_iou(a, b, kind="giou")

    a, b = np.float32([[0, 0, 1, 1]]), np.float32([[3, 3, 4, 4], [wild] * 4, [0, 0, wild, 1]])
    assert overlaps(a, b).tolist() == [[-0.875, -1, -1]]
    assert not np.any(np.concatenate(jax.grad(lambda *x: overlaps(*x).sum(), (0, 1))(a, b[1:])))


@KINDS
@pytest.mark.parametrize(
    "padding", [[np.nan] * 4, [0, 0, np.nan, 1], [np.inf] * 4, [-np.inf] * 4, [0, 1, np.inf, 1]]
)
def test_padding_adds_nothing_to_any_gradient(kind, padding):
    def total(a, b):
        return jaxops.box_iou(a, b, kind=kind).sum()

    a, b = np.float32([[0, 0, 2, 2], padding]), np.float32([[1, 1, 3, 3], padding])
    alone = jax.grad(total, (0, 1))(a[:1], b[:1])
    for derivative in jax.grad, jax.jacfwd:
        for got, wanted in zip(derivative(total, (0, 1))(a, b), alone, strict=True):
            np.testing.assert_allclose(got, [*wanted, [0] * 4], rtol=1e-6)
    assert np.isfinite(jax.hessian(total)(a, b)).all()
    if kind == "iou":
        np.testing.assert_allclose(alone[0], np.array([[2, 2, 6, 6]]) / 49, rtol=1e-6)


@KINDS
@pytest.mark.parametrize("side", [0, 1e-30, 1e-18, 1e-10, 1e15, 3e38, np.inf])
def test_gradients_are_finite_at_any_scale(kind, side):
    a, b = np.float32([[0, 0, side, side]]), np.float32([[0, 0, 0, 0], [0, 0, side / 2, side]])
    gradients = jax.grad(lambda a, b: jaxops.box_iou(a, b, kind=kind).sum(), (0, 1))(a, b)
    assert all(np.isfinite(gradient).all() for gradient in gradients)


@pytest.mark.parametrize("padding", [np.nan, np.inf])
def test_padding_adds_nothing_to_the_gradient_of_a_transform(padding):
    def total(boxes, source, target):
        return jaxops.transform_boxes(boxes, source, target)[0].sum()

    boxes, frames = (
        np.float32([[1, 2, 3, 4], [padding] * 4]),
        jnp.float32([[0, 1, 8, 5], [1, 0, 4, 9]]),
    )
    alone = jax.grad(total, (1, 2))(boxes[:1], *frames)
    np.testing.assert_array_equal(jax.grad(total, (1, 2))(boxes, *frames), alone)
    np.testing.assert_array_equal(jaxops.transform_boxes(boxes, *frames)[1], boxes[1])


@pytest.mark.parametrize(
    ("specs", "expected"),
    [
        ((P(None, "x"), P(None, "x")), P(None, "x", None)),
        ((P(None, "x"), P(None, "y")), P(None, "x", "y")),
        ((P("x"), P(None, "x")), P("x", None, None)),
        ((P("x", "y"), P("y")), P("x", "y", None)),
        ((P(), P(None, "y")), P(None, None, "y")),
    ],
)
def test_on_an_explicit_mesh(specs, expected):
    def step(a, b):
        giou, pull_back = jax.vjp(lambda a, b: jaxops.box_iou(a, b, kind="giou"), a, b)
        return giou, pull_back(giou)

    boxes = [pattern((2, n, 4)) + np.float32([0, 0, 1, 1]) for n in (4, 6)]
    mesh = make_mesh("explicit", (2, 2), ("x", "y"))
    results, _ = run_sharded(step, mesh, boxes, specs, may_gather=True)
    assert results[0].sharding.spec == expected
    for got, wanted in zip(*map(jax.tree.leaves, (results, step(*boxes))), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)
