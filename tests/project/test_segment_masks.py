"""The steps of `examples.segment` that follow the network, against SciPy and pycocotools."""

import numpy as np
import pytest
from pycocotools import mask as rle
from scipy import ndimage

from examples.segment import masks, overlay

SIDE, CELLS = 64, 16

# From pycocotools' `decode`, on NumPy 2.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


def dense(mask):
    return rle.decode(mask.runs.to_coco()[0]).astype(bool)


def resized(plane, size, source=None):
    """Bilinear, from the top-left `source` cells of the plane."""
    source = np.array(source or plane.shape)
    axes = [
        ((np.arange(n) + 0.5) * m / n - 0.5).clip(0, np.ceil(m) - 1)
        for n, m in zip(size, source, strict=True)
    ]
    return ndimage.map_coordinates(plane, np.meshgrid(*axes, indexing="ij"), order=1)


def full_size(frame, plane):
    return resized(resized(plane, (SIDE, SIDE)), frame.size, frame.fitted) > 0


def without_small(mask, min_area, diagonals):
    labels, _ = ndimage.label(mask, np.ones((3, 3)) if diagonals else None)
    return mask & (np.bincount(labels.ravel())[labels] >= min_area)


def box_of(mask):
    rows, columns = mask.nonzero()
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def suppressed(found):
    """Takes and gives `(score, box, anything)`."""
    kept = []
    for item in sorted(found, key=lambda item: -item[0]):
        boxes = [[x1, y1, x2 - x1, y2 - y1] for _, (x1, y1, x2, y2), _ in [item, *kept]]
        if (
            not kept
            or rle.iou(np.array(boxes[:1]), np.array(boxes[1:]), [0] * len(kept)).max() <= 0.7
        ):
            kept.append(item)
    return kept


def test_every_step_matches_scipy():
    random, frame = np.random.default_rng(0), masks.Frame((37, 50), SIDE)
    y, x = np.mgrid[:CELLS, :CELLS]
    centres, radii = random.uniform(1, 13, (2, 90, 1, 1)), random.uniform(0.5, 6, (90, 1, 1))
    logits = (radii - np.hypot(y - centres[0], x - centres[1])) * random.uniform(1, 20, (90, 1, 1))
    logits = np.float32(np.where(random.random(logits.shape) < 0.004, -logits, logits))
    scores = np.float32(random.uniform(0.4, 1, 90))

    passed = []
    for plane, score in zip(logits, scores, strict=True):
        field = resized(plane, frame.size, (47 / 4, 64 / 4))
        if score > 0.5 and (field > 1).sum() > 0.8 * (field > -1).sum():
            passed.append((score, box_of(field > 0), plane))
    first, cleaned = suppressed(passed), []
    for score, _, plane in first:
        mask = without_small(~without_small(~full_size(frame, plane), 20, False), 20, True)
        if mask.any():
            cleaned.append((score, box_of(mask), mask))
    expected = suppressed(cleaned)
    assert (scores > 0.5).sum() > len(passed) > len(first) > len(cleaned) > len(expected) > 10

    candidates = masks.Candidates(frame, 0.5, 0.8)
    for batch in zip(np.split(logits, 3), np.split(scores, 3), strict=True):
        candidates.add(*batch)
    assert len(candidates.logits) == len(passed)
    found = candidates.finish(20)
    np.testing.assert_array_equal([dense(mask) for mask in found], [m for *_, m in expected])
    for record, (score, _, mask) in zip(masks.coco_results(found, 7), expected, strict=True):
        assert (record["image_id"], record["score"], record["area"]) == (7, score, mask.sum())
        assert record["bbox"] == rle.toBbox(record["segmentation"]).tolist()


def test_a_large_photograph_is_cleaned_in_its_own_pixels():
    frame, plane = masks.Frame((256, 192), SIDE), np.full((CELLS, CELLS), -4, np.float32)
    plane[2:10, 1:9] = 5
    clean = full_size(frame, plane)
    plane[5, 4], plane[13, 9] = -4, 5
    speckled = full_size(frame, plane)
    hole, island = (clean & ~speckled).sum(), (speckled & ~clean).sum()
    assert 100 < hole < 150 and 180 < island < 250
    for min_area, expected in [(0, speckled), (165, speckled | clean), (300, clean)]:
        np.testing.assert_array_equal(dense(masks.finish(frame, plane, 1, min_area)), expected)


def test_a_mask_with_more_runs_than_the_first_capacity_is_whole():
    frame, plane = masks.Frame((256, 64), 256), np.ones((64, 64), np.float32)
    plane[::2] = -1
    mask = masks.finish(frame, plane, 1, 0)
    assert mask.runs.runs[0] == 64 * 64 and mask.area == 128 * 64
    np.testing.assert_array_equal(dense(mask)[:, 9], np.arange(256) // 4 % 2)


def test_the_overlay_shows_a_part_over_its_whole():
    frame, planes = masks.Frame((256, 192), SIDE), np.full((2, CELLS, CELLS), -1, np.float32)
    planes[0, 6:9, 6:9] = planes[1, 2:12, 2:11] = 1
    found = [masks.finish(frame, plane, 1, 0) for plane in planes]
    picture = overlay.draw(np.full((256, 192, 3), 101, np.uint8), found)
    assert (picture != 101).any(-1).tolist() == dense(found[1]).tolist()
    whole, outline, part = picture[64, 64], picture[32, 64], picture[120, 120]
    assert outline.tolist() == [51, 111, 255] and whole.tolist() == [76, 106, 178]
    assert part.tolist() == [136, 178, 76]
