"""The recipes of docs/matching.md."""

import jax
import numpy as np
import pytest

from tests import oracle
from tests.manual import recipes_of
from tests.support import ROOT

RECIPES = recipes_of("matching.md")


@pytest.mark.parametrize("padding", [0, np.nan])
def test_the_set_loss_of_a_pretrained_detr(any_implementation, padding):
    with np.load(ROOT / "tests/data/detr_loss.npz") as stored:
        data = dict(stored, logits=np.float32(stored["logits"]))
    true_boxes = np.where(data["valid"][..., None], data["target_boxes"], np.float32(padding))
    targets = data["target_classes"], true_boxes, data["valid"]
    # The second layer has the same queries in reverse.
    logits, boxes = (np.stack([x, x[:, ::-1]]) for x in (data["logits"], data["boxes"]))
    queries = np.where(data["valid"], data["query_of_target"], -1)
    mirrored = np.where(data["valid"], logits.shape[2] - 1 - queries, -1)
    matched = jax.jit(RECIPES["match"])(logits, boxes, *targets)
    np.testing.assert_array_equal(matched.row_of_column, [queries, mirrored])

    loss, gradient = jax.jit(jax.value_and_grad(RECIPES["set_loss"], 1))(logits, boxes, *targets)
    assert loss == pytest.approx(2 * data["loss"], rel=1e-5)
    np.testing.assert_allclose(
        gradient, [data["grad_boxes"], data["grad_boxes"][:, ::-1]], atol=1e-4
    )


def test_mask2formers_matching_and_mask_loss(any_implementation):
    rng, valid, classes = (
        np.random.default_rng(0),
        np.array([True, False, True, True]),
        np.int32([2, 0, 0, 1]),
    )
    truth = np.kron(rng.random((4, 4, 4)) < 0.4, np.ones((8, 8), bool))
    masks, logits = rng.standard_normal((6, 8, 8), "f"), rng.standard_normal((6, 4), "f")
    masks[[4, 0, 3]] += 4 * truth[valid, ::4, ::4] - 2
    points = rng.random((200, 2), "f")

    def at_points(planes):
        return oracle.grid_sample(np.moveaxis(planes, 0, -1), 2 * points - 1).T.astype(float)

    z, t = at_points(masks)[:, None], at_points(truth)[None]
    p = oracle.sigmoid(z)
    entropy = -(t * np.log(p) + (1 - t) * np.log(1 - p)).mean(-1)
    dice = 1 - (2 * (p * t).sum(-1) + 1) / (p.sum(-1) + t.sum(-1) + 1)
    chances = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    cost = 5 * entropy + 5 * dice - 2 * chances[:, classes]
    queries = oracle.linear_assignment(cost, np.ones(6), valid)[1]
    assert queries.tolist() == [4, -1, 0, 3]

    with jax.default_matmul_precision("highest"):
        found = jax.jit(RECIPES["match_masks"])(logits, masks, classes, truth, valid, points)
        # Two layers of one image, with a class in the padding that is out of range.
        nested = jax.vmap(jax.vmap(RECIPES["match_masks"]), (0, 0, None, None, None, 0))
        layers = [np.stack([x[None]] * 2) for x in (logits, masks, points)]
        targets = [x[None] for x in (np.where(valid, classes, 99), truth, valid)]
        assert nested(*layers[:2], *targets, layers[2]).tolist() == [[queries.tolist()]] * 2
    assert found.tolist() == queries.tolist()
    step = jax.jit(jax.value_and_grad(RECIPES["matched_mask_loss"]))
    loss, gradient = step(masks, truth, found, points)
    assert loss == pytest.approx(5 * (entropy + dice)[queries[valid], valid].mean(), rel=1e-5)
    assert gradient.any((1, 2)).tolist() == [True, False, False, True, True, False]


@pytest.mark.parametrize("diverged", [np.s_[:], np.s_[..., 2, :]], ids=["all", "one"])
def test_a_model_that_has_diverged_shows_in_the_losses(any_implementation, diverged):
    rng, valid, classes = np.random.default_rng(0), np.array([True, False]), np.int32([1, 0])
    logits, boxes = rng.random((1, 1, 4, 3), "f"), rng.random((1, 1, 4, 4), "f")
    true_boxes, masks = rng.random((1, 2, 4), "f"), rng.random((4, 25), "f")
    boxes[diverged] = masks[diverged] = np.nan
    assert np.isnan(RECIPES["set_loss"](logits, boxes, classes[None], true_boxes, valid[None]))
    masks, truth, points = masks.reshape(4, 5, 5), np.ones((2, 5, 5), bool), rng.random((9, 2), "f")
    found = RECIPES["match_masks"](logits[0, 0], masks, classes, truth, valid, points)
    assert np.isnan(RECIPES["matched_mask_loss"](masks, truth, found, points))
