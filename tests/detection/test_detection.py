"""The recipe of docs/detection.md."""

import json

import jax
import numpy as np
import pytest

import jaxops
from tests import oracle
from tests.manual import recipes_of


@pytest.fixture(scope="module")
def output():
    rng, anchors = np.random.default_rng(0), 8400
    boxes = rng.uniform([0, 0, 20, 20], [640, 640, 300, 300], (anchors, 4))
    chances = rng.random((anchors, 80)) * np.where(rng.random((anchors, 1)) < 0.001, 1, 0.2)
    raw = np.concatenate([boxes, chances, rng.normal(size=(anchors, 32))], -1)
    protos = jax.image.resize(rng.normal(size=(4, 4, 32)), (160, 160, 32), "linear")
    return np.float32(raw), protos


def check_one_compilation(output, count):
    recipe, (raw, protos) = recipes_of("detection.md"), output
    corners = np.asarray(jaxops.convert_boxes(raw[:, :4], "cxcywh", "xyxy"))
    kept, valid = oracle.nms(corners, raw[:, 4:84].max(-1), 12, 0.7, 0.25, raw[:, 4:84].argmax(-1))
    kept = kept[valid]
    assert 3 < len(kept) < 12

    sizes = [(407, 640), *np.random.default_rng(1).integers(90, 641, (count - 1, 2)).tolist()]
    for height, width in sizes:
        found = recipe["detections"](raw, protos, (height, width), max_output=12)
        results = json.loads(json.dumps(recipe["coco_results"](7, range(1, 81), *found)))
        assert [r["category_id"] - 1 for r in results] == raw[kept, 4:84].argmax(-1).tolist()

        content = np.float32(jaxops.letterbox((height, width), (640, 640)))
        boxes = np.clip(
            jaxops.transform_boxes(corners[kept], content, [0, 0, width, height]),
            0,
            [width, height] * 2,
        )
        np.testing.assert_allclose(
            [r["bbox"] for r in results],
            np.c_[boxes[:, :2], boxes[:, 2:] - boxes[:, :2]],
            atol=1e-3,
        )
        windows = np.ceil(boxes).astype(int)
        masks = jaxops.decode_masks(
            protos, raw[kept, 84:], windows, (height, width), source=content / 4
        )
        assert (
            masks.any()
            and [r["segmentation"] for r in results]
            == jaxops.encode_rle(masks, implementation="ffi").to_coco()
        )
    assert recipe["detections"]._cache_size() == 1


def test_images_of_several_sizes_share_one_compilation(any_implementation, output):
    check_one_compilation(output, 3)


@pytest.mark.exhaustive
def test_images_of_many_sizes_share_one_compilation(output):
    """The recipe's arithmetic on sizes is the same for every implementation."""
    check_one_compilation(output, 50)
