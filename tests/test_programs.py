"""The examples and the benchmark harness."""

import json
import re

import numpy as np
import pytest

import jaxops
from tests.support import python_output, run_python


def test_the_demo_reads_every_kind_of_coco_annotation(tmp_path):
    shapes = [
        [[10, 10, 30, 10, 30, 20, 10, 20], [1, 1, 2, 2]],  # a polygon, and a degenerate one
        {"size": [40, 60], "counts": [410, 10, 1980]},  # a crowd
        {"size": [40, 60], "counts": "j<:lm1"},  # the same, compressed
        [],  # a box alone
    ]
    annotations = [{"image_id": 7, "bbox": [10, 10, 20, 10], "segmentation": s} for s in shapes]
    images = [{"id": name, "height": 40, "width": 60} for name in ("empty", 7)]
    path = tmp_path / "instances.json"
    path.write_text(json.dumps({"images": images, "annotations": annotations}), "utf-8-sig")
    script = f"""
import pathlib
from examples import scenes
print(scenes.coco(pathlib.Path({str(path)!r}), 8)[0].masks.sum((1, 2)).tolist())
"""
    assert python_output("-c", script) == "[200.0, 10.0, 10.0, 200.0]\n"
    output = python_output("-m", "examples.demo", "--coco", path, "--out", tmp_path / "demo.png")
    assert output.count("equals NumPy") == 2 and (tmp_path / "demo.png").stat().st_size > 10_000
    started = [line.split()[0] for line in output.splitlines() if line.endswith("...")]
    assert started == ["Reading", "Checking", "Checking", "Drawing"]

    path.write_text("[]")
    assert (
        "is not a COCO annotation file" in run_python("-m", "examples.demo", "--coco", path).stderr
    )


@pytest.mark.parametrize(
    ("program", "field", "fault"),
    [
        ("benchmarks", "bbox", {"bbox": []}),
        ("examples.demo", "segmentation.counts", {"segmentation": {"size": [4, 6], "counts": "o"}}),
    ],
)
def test_a_bad_annotation_gets_a_message(tmp_path, program, field, fault):
    content = {
        "images": [{"id": 7, "height": 4, "width": 6}],
        "annotations": [{"id": 31, "image_id": 7, "bbox": [1, 1, 2, 2], **fault}],
    }
    (path := tmp_path / "instances.json").write_text(json.dumps(content))
    finished = run_python("-m", program, "--coco", path, "--out", tmp_path / "out")
    assert finished.returncode == 2 and "Traceback" not in finished.stderr
    assert f"annotations[0] (id 31): {field} must be" in finished.stderr


@pytest.mark.parametrize("size", [(13, 20), (37, 50), (60, 9)])
def test_resizing_averages_as_scikit_image_does(size):
    from skimage import transform

    from examples import scenes

    masks = np.zeros((3, 37, 50), bool)
    masks[1:, 5:30, 11:] = np.random.default_rng(0).random((2, 25, 39)) < 0.1
    expected = [transform.resize_local_mean(np.float32(mask), size) for mask in masks]
    np.testing.assert_allclose(scenes.resized(masks, size), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:(flax|optax)")
def test_training_follows_one_curve_on_both_implementations():
    from examples import scenes, train_masks

    scene, curves = scenes.coins(), []
    assert len(scene.masks) == 24
    for name in ("ffi", "xla"):
        with jaxops.use_implementation(name):
            curves.append(train_masks.train(scene, 12)[1])
    assert curves[0][-1] < 0.7 * curves[0][0]
    np.testing.assert_allclose(*curves, rtol=1e-3)


def test_the_example_reaches_an_iou_of_0_9(tmp_path):
    output = python_output("-m", "examples.train_masks", "--steps", 40, "--out", tmp_path / "a.png")
    assert float(re.search(r"mean IoU (\S+)", output)[1]) >= 0.9


def test_the_benchmark_refuses_a_wrong_result():
    from benchmarks.timing import Contender, Workload, measure

    right, wrong = Contender(lambda: np.float32([1, 2])), Contender(lambda: np.float32([1, 2.1]))
    assert set(measure(Workload("pair", {"a": right, "b": right}), 0)["contenders"]) == {"a", "b"}
    for tolerance in (0, 1e-3):
        with pytest.raises(AssertionError, match="pair: b disagrees with a"):
            measure(Workload("pair", {"a": right, "b": wrong}, tolerance=tolerance), 0)
