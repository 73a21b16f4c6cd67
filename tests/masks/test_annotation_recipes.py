"""The recipes of docs/annotations.md, and the functions on annotations against pycocotools."""

import json

import jax
import numpy as np
import pytest

import jaxops
from tests import oracle
from tests.manual import recipes_of

RECIPES = recipes_of("annotations.md")
SIZE = 48, 64

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


@pytest.fixture
def rle():
    return pytest.importorskip("pycocotools.mask")


def discs(centres, radius=8):
    y, x = np.indices(SIZE)
    return np.stack([np.hypot(x - cx, y - cy) < radius for cx, cy in centres])


def test_overlaps_areas_and_boxes_are_those_of_pycocotools(implementation, rle):
    rng = np.random.default_rng(0)
    masks = discs(rng.uniform(-9, 70, (24, 2)), 15) & (rng.random((24, *SIZE)) < 0.9)
    records = rle.encode(np.asfortranarray(masks.transpose(1, 2, 0), np.uint8))
    runs, crowd = jaxops.RunLengths.from_coco(records), rng.integers(0, 2, 24).tolist()
    expected = np.float32(rle.iou(records, records, crowd))
    for a, b in (masks, masks), (runs, masks), (runs, runs):
        np.testing.assert_array_equal(jaxops.mask_iou(a, b, crowd=crowd), expected)
    np.testing.assert_array_equal(jaxops.decode_rle(runs, SIZE), masks)
    np.testing.assert_array_equal(runs.areas(), rle.area(records))
    boxes = jaxops.convert_boxes(runs.windows(), "xyxy", "xywh")
    np.testing.assert_array_equal(boxes, rle.toBbox(records))


ANNOTATIONS = json.loads("""[
    {"segmentation": [[4.2, 3.1, 30.7, 9.3, 12.1, 40.9], [40, 4, 60, 4, 60, 12.3]],
     "category_id": 3},
    {"segmentation": {"size": [48, 64], "counts": [1470, 10, 38, 10, 38, 10, 1496]}, "iscrowd": 1},
    {"segmentation": [[50.1, 30.2, 62.3, 31.4, 61.2, 46.1, 49.4, 44.7]], "category_id": 7},
    {"segmentation": null, "iscrowd": 0, "category_id": 1}
]""")


def test_targets_follow_the_photograph(any_implementation):
    vertices, classes, crowds = RECIPES["padded_annotations"](
        ANNOTATIONS, slots=4, length=16, max_runs=9
    )
    assert classes.tolist() == [3, 7, 1, -1]
    whole = oracle.draw_polygons(vertices, SIZE)
    in_crowd = oracle.decode_rle(*crowds)[0]
    assert whole.any((1, 2)).tolist() == [True, True, False, False] and in_crowd.sum() == 30
    photograph = np.pad(np.uint8([whole[0], whole[1], in_crowd]), [(0, 0), (0, 5), (0, 9)])
    # The whole, a flipped crop, and a third of the size, at which the centres are still centres.
    for view, size, region in [
        ([0, 0, 64, 48], SIZE, np.s_[..., :, :]),
        ([40, 8, 8, 44], (36, 32), np.s_[..., 8:44, 39:7:-1]),
        ([0, 0, 63, 48], (16, 21), np.s_[..., 1::3, 1:63:3]),
    ]:
        pixels, masks, windows, is_ignored = RECIPES["augmented"](
            photograph.transpose(1, 2, 0), vertices, crowds, np.array(view), size
        )
        np.testing.assert_array_equal(masks, whole[region])
        np.testing.assert_array_equal(is_ignored, in_crowd[region])
        np.testing.assert_array_equal(pixels[..., 0] > 0.5, masks[0])
        assert (windows[:, 2] > 0).tolist() == whole[region].any((1, 2)).tolist()


@pytest.mark.parametrize(
    ("room", "cause"),
    [
        ({"slots": 2}, "3 instances"),
        ({"crowd_slots": 0}, "1 crowds"),
        ({"length": 7}, "length=8"),
        ({"max_runs": 6}, "max_runs=7"),
    ],
)
def test_no_annotation_is_dropped_for_want_of_room(room, cause):
    with pytest.raises(ValueError, match=cause):
        RECIPES["padded_annotations"](ANNOTATIONS, **room)


@pytest.mark.parametrize(
    "shape", [[[1, 1], [5, 1], [5, 5]], [1, 1, 5, 1, 5, 5], [[1, 1, 5, 1, 5]] * 2, {"counts": "6"}]
)
@pytest.mark.parametrize("is_crowd", [0, 1])
def test_an_outline_of_another_form_is_refused(shape, is_crowd):
    annotation = {"id": 9, "category_id": 1, "segmentation": shape, "iscrowd": is_crowd}
    with pytest.raises(ValueError, match=r"annotation 9|records\[0\]"):
        RECIPES["padded_annotations"]([annotation])


def test_a_batch_of_targets():
    loaded = [RECIPES["padded_annotations"](some, 4, 16) for some in (ANNOTATIONS, [])]
    vertices, _, crowds = jax.tree.map(lambda *x: np.stack(x), *loaded)
    photographs, views = np.zeros((2, *SIZE, 3), "uint8"), np.float32([[0, 0, 64, 48]] * 2)
    step = jax.jit(jax.vmap(RECIPES["augmented"], (0, 0, 0, 0, None)), static_argnums=4)
    _, masks, _, is_ignored = step(photographs, vertices, crowds, views, SIZE)
    assert masks.any((2, 3)).sum(1).tolist() == [2, 0]
    assert is_ignored.sum((1, 2)).tolist() == [30, 0]


def test_polygons_differ_from_pycocotools_only_along_the_outline(rle):
    outlines = ANNOTATIONS[0]["segmentation"]
    theirs = rle.decode(rle.merge(rle.frPyObjects(outlines, *SIZE))) > 0
    (ours,) = jaxops.draw_polygons(RECIPES["padded_annotations"](ANNOTATIONS[:1], 1)[0], SIZE)
    depth = jaxops.distance_transform(ours) + jaxops.distance_transform(~ours)
    assert (ours != theirs).mean() < 0.01 and (depth[ours != theirs] < 1.5).all()


def test_duplicates_are_removed(any_implementation):
    masks = np.concatenate([discs([(20, 20), (21, 20), (45, 30)]), discs([(45, 30)], 4)])
    scores = np.float32([0.7, 0.9, 0.8, 0.1])
    for form in np.uint8(masks) * 255, jaxops.encode_rle(masks):
        assert RECIPES["distinct"](form, scores, 4).indices.tolist() == [1, 2, 3, -1]
    inside = jaxops.mask_iou(masks, masks, crowd=True).mT
    assert jaxops.nms_by_overlap(inside, scores, 3, threshold=0.7).indices.tolist() == [1, 2, -1]


def test_masks_are_followed_between_frames(any_implementation):
    before = discs([(10, 10), (30, 30), (34, 30), (-99, 0)])
    now = discs([(31, 30), (55, 10), (27, 30), (12, 11), (-99, 0)])
    follow = RECIPES["predecessors"]
    assert follow(before, now).tolist() == [2, -1, 1, 0, -1]
    runs = jaxops.encode_rle(np.stack([now, now[::-1]]))
    found = jax.vmap(follow, (None, 0))(before, runs)
    assert found.tolist() == [[2, -1, 1, 0, -1], [-1, 0, 1, -1, 2]]
