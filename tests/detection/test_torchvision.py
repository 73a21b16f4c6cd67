"""The recipes, and the claims of the porting page, against torchvision itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torchvision import ops
from torchvision.models.detection import roi_heads

import jaxops
from tests.manual import recipes_of

RECIPES = recipes_of("detection.md") | recipes_of("regions.md")


def some_boxes(rng, shape, side, largest):
    corners = rng.uniform(0, side, (*shape, 2))
    sides = np.exp(rng.uniform(np.log(4), np.log(largest), corners.shape))
    return np.float32(np.concatenate([corners, corners + sides], -1))


@pytest.mark.parametrize("shared", [True, False])
def test_suppression_for_each_class(implementation, shared):
    rng = np.random.default_rng(0)
    boxes, scores = some_boxes(rng, (60, 1 if shared else 4), 20, 60), rng.random((60, 4), "f")
    given = boxes[:, 0] if shared else boxes
    found = jax.jit(RECIPES["nms_for_each_class"], static_argnums=2)(given, scores, 200, 0.3, 0.2)

    rows, classes = np.nonzero(scores > 0.2)
    candidates = boxes[rows, 0 if shared else classes], scores[rows, classes], classes
    keep = ops.batched_nms(*map(torch.tensor, candidates), 0.3).numpy()
    assert 20 < len(keep) == found[3].sum() < len(rows)
    for got, wanted in zip(found, candidates, strict=False):
        np.testing.assert_array_equal(got[: len(keep)], wanted[keep])


def test_from_proposals_to_detections(implementation):
    rng, counts, sizes = np.random.default_rng(0), (40, 25), [(512, 400), (300, 640)]
    pyramid = [rng.standard_normal((2, 512 // s, 640 // s, 3), "f") for s in (4, 8, 16, 32)]
    proposals, weights = some_boxes(rng, (2, 40), 250, 900), rng.standard_normal((147, 25), "f") / 4
    proposals[1, counts[1] :] = np.nan

    def head(pooled):
        outputs = jnp.matmul(pooled.reshape(-1, 147), weights, precision="highest")
        return outputs[:, :5], outputs[:, 5:].reshape(-1, 5, 4)

    detect = jax.jit(lambda *arguments: RECIPES["rcnn_detections"](head, *arguments))
    *found, valid = detect(pyramid, proposals, np.int32(sizes))

    pool = ops.MultiScaleRoIAlign(list("0123"), 7, 2)
    listed = [torch.tensor(boxes[:count]) for boxes, count in zip(proposals, counts, strict=True)]
    maps = {str(i): torch.tensor(m).movedim(-1, 1) for i, m in enumerate(pyramid)}
    outputs = pool(maps, listed, sizes).movedim(1, -1).flatten(1) @ torch.tensor(weights)
    heads = roi_heads.RoIHeads(pool, None, None, 0.5, 0.5, 512, 0.25, None, 0.05, 0.5, 100)
    expected = heads.postprocess_detections(outputs[:, :5], outputs[:, 5:], listed, sizes)
    assert valid.sum(-1).min() > 20
    for got, wanted in zip(found, expected, strict=True):
        for i in range(2):
            np.testing.assert_allclose(got[i][valid[i]], wanted[i], rtol=1e-4, atol=2e-3)


def test_the_losses_of_a_box_head():
    rng = np.random.default_rng(0)
    true_boxes, true_classes = some_boxes(rng, (2, 4), 90, 60), rng.integers(1, 5, (2, 4))
    matched = rng.integers(-1, 3, (2, 20))
    proposals = true_boxes[[[0], [1]], matched] + rng.uniform(-1, 1, (2, 20, 4)).astype("f")
    proposals[1, 13:], matched[1, 13:], true_boxes[:, 3] = np.nan, -1, np.nan
    logits, deltas = rng.standard_normal((2, 20, 5), "f"), rng.standard_normal((2, 20, 5, 4), "f")

    def losses(*outputs):
        return jnp.stack(
            RECIPES["box_losses"](*outputs, proposals, matched, true_classes, true_boxes)
        )

    real = np.isfinite(proposals).all(-1)
    pairs = true_boxes[[[0], [1]], matched][real], proposals[real]
    heads = roi_heads.RoIHeads(None, None, None, 0.5, 0.5, 512, 0.25, None, 0.05, 0.5, 100)
    wanted = heads.box_coder.encode_single(*map(torch.tensor, pairs))
    labels = torch.tensor(np.where(matched >= 0, true_classes[[[0], [1]], matched], 0)[real])
    leaves = [torch.tensor(x, requires_grad=True) for x in (logits, deltas)]
    expected = roi_heads.fastrcnn_loss(
        leaves[0][real], leaves[1][real].flatten(1), [labels], [wanted]
    )
    sum(expected).backward()
    np.testing.assert_allclose(losses(logits, deltas), [x.item() for x in expected], rtol=1e-5)
    gradients = jax.grad(lambda *outputs: losses(*outputs).sum(), (0, 1))(logits, deltas)
    for got, leaf in zip(gradients, leaves, strict=True):
        np.testing.assert_allclose(got, leaf.grad, atol=1e-5)


def test_mask_targets_in_both_conventions(implementation):
    rng = np.random.default_rng(0)
    truth = np.float32(jax.image.resize(rng.normal(size=(3, 9, 9)), (3, 120, 150), "cubic")) > 0
    boxes, matched = some_boxes(rng, (12,), 90, 100), rng.integers(0, 3, 12)
    soft = roi_heads.project_masks_on_boxes(*map(torch.tensor, (truth, boxes, matched)), 28)
    found = RECIPES["torchvision_mask_targets"](truth, matched, boxes)
    np.testing.assert_allclose(found, soft, atol=1e-4)

    # detectron2 calls torchvision's roi_align with these arguments.
    rois, planes = torch.tensor(np.float32(np.c_[matched, boxes])), torch.tensor(truth).float()
    means = ops.roi_align(planes[:, None], rois, 28, aligned=True)[:, 0].numpy()
    hard = RECIPES["mask_targets"](truth, matched, boxes)
    assert hard.any() and abs(means[hard != (means >= 0.5)] - 0.5).max(initial=0) < 1e-4


def test_pasting_in_torchvisions_convention(implementation):
    rng = np.random.default_rng(0)
    masks, boxes = rng.random((30, 28, 28), "f"), some_boxes(rng, (30,), 100, 150).clip(0, 130)
    boxes[:2], masks[2] = [[0, 0, 130, 130], [5.2, 7.1, 5.3, 7.2]], 0.5
    values = roi_heads.paste_masks_in_image(
        torch.tensor(masks)[:, None], torch.tensor(boxes), (130, 140)
    )[:, 0].numpy()
    found = np.asarray(RECIPES["torchvision_paste"](masks, boxes, (130, 140)))
    assert found.sum() > 10_000 and not found[2].any()
    assert abs(values[found != (values > 0.5)] - 0.5).max(initial=0) < 1e-5
    options = dict(output="rle", max_runs=160 * 160 + 1)
    runs = RECIPES["torchvision_paste"](masks, boxes, (160, 160), image_size=(130, 140), **options)
    assert runs.to_coco() == jaxops.encode_rle(found, max_runs=options["max_runs"]).to_coco()


def test_an_iou_exactly_at_the_threshold():
    """float32's 0.7 lies below the real number, and its 0.3 above."""
    scores = np.float32([2, 1])
    for threshold, theirs in [(0.7, [0, 1]), (0.3, [0])]:
        boxes = np.float32([[0, 0, 10, 1], [0, 0, round(10 * threshold), 1]])
        assert ops.nms(torch.tensor(boxes), torch.tensor(scores), threshold).tolist() == theirs
        assert jaxops.nms(boxes, scores, 2, iou_threshold=threshold).valid.all()


def test_the_gradient_of_boxes_that_touch():
    a, b = torch.tensor([[0.0, 0, 2, 2]], requires_grad=True), torch.tensor([[2.0, 0, 4, 2]])
    ops.box_iou(a, b).sum().backward()
    ours = jax.grad(lambda a: jaxops.box_iou(a, b.numpy()).sum())(a.detach().numpy())
    assert not a.grad.any() and ours.tolist() == [[0, 0, 0.125, 0]]


@pytest.mark.parametrize(
    ("kind", "theirs"), [("diou", ops.distance_box_iou), ("ciou", ops.complete_box_iou)]
)
@pytest.mark.parametrize("scale", [1e-4, 1e-2, 1])
def test_the_distance_and_complete_ious_and_their_gradients(kind, theirs, scale):
    rng = np.random.default_rng(0)
    boxes, weights = [some_boxes(rng, (n,), 60, 90) * scale for n in (30, 20)], rng.random((30, 20))
    tensors = [torch.tensor(np.float64(own), requires_grad=True) for own in boxes]
    expected = theirs(*tensors)
    expected.backward(torch.tensor(weights))
    ious, pull_back = jax.vjp(lambda a, b: jaxops.box_iou(a, b, kind=kind), *boxes)
    np.testing.assert_allclose(ious, expected.detach(), atol=1e-6)
    for gradient, tensor in zip(pull_back(np.float32(weights)), tensors, strict=True):
        np.testing.assert_allclose(gradient, tensor.grad, atol=1e-6 / scale)
