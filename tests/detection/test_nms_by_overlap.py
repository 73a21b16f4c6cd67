"""`nms_by_overlap`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests import oracle
from tests.support import assert_same_bits


@pytest.mark.parametrize("slots", [0, 7, 50])
def test_random_overlaps_with_ties_and_padding(slots):
    rng = np.random.default_rng(0)
    overlaps = np.float32(rng.choice([0, 0.5, 0.6, np.nan], (6, 40, 40), p=[0.6, 0.2, 0.1, 0.1]))
    scores = np.float32(rng.choice([-np.inf, np.nan, -1, -0.0, 0, 1, 2, np.inf], (6, 40)))
    classes = rng.integers(0, 2, (6, 40))
    for given, floor in (classes, -1), (None, -np.inf):
        kept = jaxops.nms_by_overlap(overlaps, scores, slots, score_threshold=floor, classes=given)
        triples = zip(overlaps, scores, 0 * classes if given is None else classes, strict=True)
        expected = np.stack(
            [oracle.nms_by_overlap(o, s, slots, 0.5, floor, c) for o, s, c in triples]
        )
        jax.tree.map(assert_same_bits, kept, jaxops.Kept(expected, expected >= 0))


def test_with_the_iou_of_boxes_it_is_nms():
    rng = np.random.default_rng(0)
    corners, scores = rng.integers(0, 12, (3, 60, 2)), rng.integers(2**30, 2**30 + 20, (3, 60))
    boxes = np.concatenate([corners, corners + rng.integers(1, 9, corners.shape)], -1)

    def suppress(boxes, scores, threshold):
        return jaxops.nms_by_overlap(jaxops.box_iou(boxes, boxes), scores, 40, threshold=threshold)

    kept = jax.jit(jax.vmap(suppress, (0, 0, None)))(boxes, scores, 0.3)
    jax.tree.map(assert_same_bits, kept, jaxops.nms(boxes, scores, 40, iou_threshold=0.3))


def test_overlaps_as_people_write_them():
    rows = [[1, 1, 0], [0, 1, 0], [0, 0, 1]]
    for form in rows, np.array(rows, bool), jnp.asarray(rows, "bfloat16"):
        assert jaxops.nms_by_overlap(form, [3, 2, 1], 3).indices.tolist() == [0, 2, -1]
    assert jaxops.nms_by_overlap([], [], 2).indices.tolist() == [-1, -1]


def test_under_grad_it_acts_as_a_constant():
    def loss(scores):
        return scores[jaxops.nms_by_overlap(jnp.outer(scores, scores), scores, 1).indices].sum()

    assert jax.grad(loss)(jnp.array([1.0, 3, 2])).tolist() == [0, 1, 0]
