"""The COCO reader that the examples and the benchmarks share."""

import json
import re
import tracemalloc

import numpy as np
import pytest

from benchmarks.boxes import Boxes
from examples import coco, scenes
from tests.support import python_output

MISSING = object()
IMAGE = {"id": 7, "file_name": "é.jpg", "height": 40, "width": 60}
RUNS = {"size": [40, 60], "counts": [410, 10, 1980]}
ANNOTATION = {
    "id": 31,
    "image_id": 7,
    "category_id": 3,
    "iscrowd": 1,
    "bbox": [10, 10, 20, 20],
    "segmentation": RUNS,
}


@pytest.fixture
def rle():
    """A machine that only checks the GPU kernels has no pycocotools."""
    return pytest.importorskip("pycocotools.mask")


@pytest.fixture
def write(tmp_path):
    def write(content):
        path = tmp_path / "instances.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    return write


def changed(record, changes):
    return {key: value for key, value in {**record, **changes}.items() if value is not MISSING}


def one(image=None, **annotation):
    return {
        "images": [changed(IMAGE, image or {})],
        "annotations": [changed(ANNOTATION, annotation)],
    }


def only(path):
    (image,) = coco.read(path)
    (instance,) = image.instances
    return instance


def everything(path):
    found = only(path)
    return repr((found.image, found.bbox, found.category_id, found.iscrowd, found.mask().tolist()))


def rectangle(x1, y1, x2, y2):
    mask = np.zeros((40, 60), bool)
    mask[y1:y2, x1:x2] = True
    return mask


def spelled(value, spell):
    if isinstance(value, dict):
        return {key: spelled(item, spell) for key, item in value.items()}
    if isinstance(value, list):
        return [spelled(item, spell) for item in value]
    return value if isinstance(value, str) else spell(value)


def test_every_field(write):
    found = only(write(one()))
    assert (found.image.id, found.image.file_name, found.image.size) == (7, "é.jpg", (40, 60))
    assert (found.bbox, found.category_id, found.iscrowd) == ((10, 10, 20, 20), 3, True)
    np.testing.assert_array_equal(found.box, [10, 10, 30, 30])
    np.testing.assert_allclose(found.normalized_box, [1 / 6, 1 / 4, 1 / 2, 3 / 4])
    np.testing.assert_array_equal(found.mask(), rectangle(10, 10, 11, 20), strict=True)


@pytest.mark.parametrize("spell", [str, float, " {} ".format, "{:.2f}".format])
@pytest.mark.parametrize("tables", [["images"], ["annotations"], ["images", "annotations"]])
def test_numbers_may_be_spelled_otherwise(write, spell, tables):
    content = {**one(), **{name: spelled(one()[name], spell) for name in tables}}
    assert everything(write(content)) == everything(write(one()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings(write, encoding):
    text = json.dumps(one(), ensure_ascii=False, indent=1).replace("\n", "\r\n")
    assert everything(write(text.encode(encoding))) == everything(write(one()))


SQUARE = [10, 10, 30, 10, 30, 30, 10, 30]


@pytest.mark.parametrize("spell", [int, str])
@pytest.mark.parametrize(
    "shape",
    [[SQUARE], SQUARE, [], [[]], {}, None, MISSING, [[1, 1, 2, 2]]],
)
def test_an_outline_or_else_the_box_is_filled(write, rle, spell, shape):
    has_outline = shape in (SQUARE, [SQUARE])
    shape = spelled(shape, spell) if isinstance(shape, list) else shape
    content = one(bbox=spelled([10, 10, 20, 20], spell), segmentation=shape)
    assert only(write(content)).has_outline == has_outline
    np.testing.assert_array_equal(only(write(content)).mask(), rectangle(10, 10, 30, 30))


@pytest.mark.parametrize(
    ("bbox", "filled"),
    [
        ([30, 30, -20, -10], (10, 20, 30, 30)),
        ([-5, 35, 1e9, 1e9], (0, 35, 60, 40)),
        ([10, 10, 0, 0], (0, 0, 0, 0)),
    ],
)
def test_unusual_boxes(write, rle, bbox, filled):
    found = only(write(one(bbox=bbox, segmentation=[])))
    np.testing.assert_array_equal(found.mask(), rectangle(*filled))


def test_masks_are_those_of_pycocotools(write, rle):
    rng = np.random.default_rng(0)
    for share in (0, 0.002, 0.5, 0.998, 1):
        mask = rng.random((40, 60)) < share
        counts = rle.encode(np.asfortranarray(mask))["counts"].decode()
        found = only(write(one(segmentation={**RUNS, "counts": counts})))
        np.testing.assert_array_equal(found.mask(), mask)
    polygons = rng.uniform(-20, 80, (3, 10)).tolist()
    mask = only(write(one(segmentation=polygons))).mask()
    assert rle.encode(np.asfortranarray(mask)) == rle.merge(rle.frPyObjects(polygons, 40, 60))


def test_run_lengths_of_a_resized_image_are_scaled_back(write):
    found = only(write(one(segmentation={"size": [20, 30], "counts": [105, 5, 490]})))
    np.testing.assert_array_equal(found.mask(), rectangle(10, 10, 12, 20))


def test_a_swapped_size_is_not_taken_for_a_resized_one(write):
    found = only(write(one({"width": 41}, segmentation={"size": [41, 40], "counts": [1640]})))
    with pytest.raises(coco.CocoError, match=r"segmentation\.size must be"):
        found.mask()


@pytest.mark.parametrize(
    ("flag", "crowd"),
    [(MISSING, False), (None, False), ("0", False), ("False", False), (True, True), ("true", True)],
)
def test_iscrowd(write, flag, crowd):
    assert only(write(one(iscrowd=flag))).iscrowd is crowd


@pytest.mark.parametrize("name", [" a.jpg ", "a\xa0b.jpg", "", None])
def test_a_file_name_is_kept_as_written(write, name):
    assert only(write(one({"file_name": name}))).image.file_name == name


def test_ids_that_only_resemble_each_other_stay_apart(write):
    ids = [7, "007", "2008_01", 200801, "1e3", 1000, 2**60, 2**60 + 1]
    images = [{**IMAGE, "id": key} for key in ids]
    annotations = [{**ANNOTATION, "image_id": str(key)} for key in ids]
    found = coco.read(write({"images": images, "annotations": annotations}))
    assert [(image.id, len(image.instances)) for image in found] == [(key, 1) for key in ids]


BAD = {
    "bbox": [
        *(MISSING, None, [], [1, 2, 3], [1, 2, 3, 4, 5], [[1, 2, 3, 4]], "1234", {"x": 1}),
        *([1, 2, 3, x] for x in (np.nan, np.inf, "nan", 1e300, 10**400, None, True, "", "1,5")),
    ],
    "image_id": [MISSING, None, 8, "8", 7.5, [7], True],
    "category_id": [MISSING, None, [3]],
    "iscrowd": [2, "maybe"],
    "segmentation": [
        *("10 10 30 10 30 30", 5, [None], [RUNS], [10, 10, 30, 10, 30, 30, 10]),
        *([[10, 10], [30, 10], [30, 30]], [[[10, 10], [30, 10], [30, 30]]]),
        *([[10, 10, 30, 10, 30, 30, 10]], [[0, 0, 1e6, 1e6] * 50], [[1e9] * 6]),
        *([[10, 10, 30, 10, 30, x]] for x in (np.nan, np.inf, 1e9, 1e30, None, "x")),
    ],
    "segmentation.size": [
        changed(RUNS, {"size": size})
        for size in (MISSING, [], [60, 40], [0, 0], [-40, -60], [40, 60, 1], [4e8, 6e8], [40.5, 60])
    ],
    "segmentation.counts": [
        changed(RUNS, {"counts": counts})
        for counts in (
            *(MISSING, None, 2400, [], [410, 10], [410, 10, 1981], [2410, -10], [0.5, 2399.5]),
            *("", "j<:", "j<:lm", "j<:lm11", "b'j<:lm1'", "410 10 1980", "é", "o" * 99 + "0"),
        )
    ],
}


@pytest.mark.parametrize(("field", "value"), [(f, v) for f, values in BAD.items() for v in values])
def test_a_bad_field_is_named_with_its_annotation(write, field, value):
    content = one(**{field.split(".")[0]: value})
    content["annotations"].insert(0, {**ANNOTATION, "id": 30})
    path = write(content)
    with pytest.raises(coco.CocoError, match=re.escape(f"{path}: annotations[1] (id 31): {field}")):
        [(i.category_id, i.iscrowd, i.mask()) for i in coco.read(path)[0].instances]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([{**ANNOTATION, "score": 0.5}], 'it lists no "images"'),  # a results file
        (one(bbox=MISSING, segments_info=[]), "bbox is missing"),  # a panoptic file
        ({"images": [IMAGE]}, 'it lists no "annotations"'),
        ({**one(), "images": {"7": IMAGE}}, 'it lists no "images"'),
        (None, 'it lists no "images"'),
        ({**one(), "annotations": []}, 'it lists no "annotations"'),
        (b"", "as JSON"),
        (b'{"images": [],}', "line 1 column"),
        (b"// exported\n{}", "line 1 column 1"),
        (b"```json\n{}\n```", "line 1 column 1"),
        (b"0 0.5 0.5 0.2 0.2\n", "as JSON"),
        (b"PK\x03\x04\xff", "as JSON"),
        pytest.param(b"[" * 100_000, "as JSON", id="deep"),
        (json.dumps(one(), ensure_ascii=False).encode("cp1252"), "can't decode"),
        ({**one(), "annotations": [None]}, "annotations[0]: it must be an object"),
        ({**one(), "images": ["a.jpg"]}, "images[0]: it must be an object"),
        (one({"id": MISSING}), "images[0]: id is missing"),
        (one({"width": MISSING}), "images[0] (id 7): width is missing"),
        *((one({"height": h}), "images[0] (id 7): height must") for h in (0, -4, 40.5, None, "x")),
        ({**one(), "images": [IMAGE, {**IMAGE, "width": 9}]}, "images[1] (id 7): id is already"),
        (one({"height": 10**6, "width": 10**6}), "(id 31): its image's height and width"),
    ],
)
def test_a_bad_file_is_named(write, content, message):
    with pytest.raises(coco.CocoError, match=re.escape(message)):
        everything(write(content))


def test_a_file_that_cannot_be_read(tmp_path):
    for path in (tmp_path, tmp_path / "absent.json"):
        with pytest.raises(coco.CocoError, match=re.escape(f"cannot read {path}")):
            coco.read(path)


def test_what_is_not_asked_for_may_be_wrong(write):
    content = one({"file_name": MISSING}, id=MISSING, category_id=None, iscrowd=9, segmentation=5)
    content["images"] += [content["images"][0], {"id": 8}, {**IMAGE, "id": 9}]
    found = coco.read(write(content))
    assert [(image.id, len(image.instances)) for image in found] == [(7, 1), (9, 0)]


def test_the_benchmarks_take_boxes_in_the_order_of_the_file(write):
    images = [{"id": key, "height": 32, "width": 64} for key in (0, 1)]
    annotations = [{"image_id": x % 2, "bbox": [x, 8, 16, 16]} for x in range(5)]
    pool = Boxes(write({"images": images, "annotations": annotations}))._pool
    np.testing.assert_array_equal(pool, [[x / 64, 0.25, x / 64 + 0.25, 0.75] for x in range(5)])


def test_boxes_need_only_numpy(write):
    script = f"""
import pathlib, sys
import numpy
before = set(sys.modules)
from benchmarks.boxes import Boxes
Boxes(pathlib.Path({str(write(one(segmentation=[[1, 1, 9, 1, 9, 9]])))!r}))
added = {{name.split(".")[0] for name in set(sys.modules) - before}}
print(sorted(added - sys.stdlib_module_names))
"""
    assert python_output("-c", script) == "['benchmarks', 'examples']\n"


def test_the_demo_holds_few_masks_at_full_size(write):
    height, width, count = 1050, 1400, 60
    shape = {"size": [height, width], "counts": [0, height * width]}
    content = one({"height": height, "width": width}, segmentation=shape)
    content["annotations"] *= count
    path = write(content)
    tracemalloc.start()
    try:
        (scene,) = scenes.coco(path, 8)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(scene.masks, np.ones((count, 138, 138)), rtol=1e-5)
    assert peak < 15 * height * width
