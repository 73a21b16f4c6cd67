"""The examples."""

import json
import re

import jax
import jax.numpy as jnp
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
    python_output("-m", "examples.demo", "--coco", path, "--out", tmp_path / "demo.png")
    assert (tmp_path / "demo.png").stat().st_size > 10_000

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
def test_masks_are_resized_as_pillow_does(size):
    from PIL import Image

    from examples import scenes

    masks = np.zeros((3, 37, 50), bool)
    masks[1:, 5:30, 11:] = np.random.default_rng(0).random((2, 25, 39)) < 0.1
    images = (Image.fromarray(np.float32(mask)) for mask in masks)
    expected = [image.resize(size[::-1], Image.Resampling.BILINEAR) for image in images]
    np.testing.assert_allclose(scenes.resized(masks, size), expected, atol=1e-6)


IMPORTS_FLAX = pytest.mark.filterwarnings("ignore::DeprecationWarning:(flax|optax)")


@pytest.fixture(scope="module")
def coins():
    from examples import datasets

    return datasets.coins()


def test_no_held_out_coin_is_trained_on(coins):
    from examples import datasets, scenes

    masks = scenes.coins().masks
    above, below = (part.any((1, 2)) for part in np.split(masks, [datasets.DIVIDE], 1))
    assert len(masks) == 24 and above.sum() == below.sum() == 12 and (above != below).all()
    assert len({sample.size for sample in coins.held_out}) > 40


@IMPORTS_FLAX
def test_training_follows_one_curve_on_both_implementations(coins):
    from examples import train_masks

    curves = []
    for name in ("ffi", "xla"):
        with jaxops.use_implementation(name):
            curves.append(train_masks.train(train_masks.Segmenter(1), coins.training, 12)[1])
    assert curves[0][-1] < 0.85 * curves[0][0]
    np.testing.assert_allclose(*curves, rtol=1e-3)


def test_the_example_segments_held_out_coins(tmp_path):
    output = python_output(
        "-m", "examples.train_masks", "--steps", 120, "--out", tmp_path / "a.png"
    )
    assert float(re.search(r"held-out segm AP (\S+),", output)[1]) >= 0.6


@pytest.fixture
def own_data(tmp_path):
    """The path of a COCO file, beside its images. Category 7 is bright and 90 is dark."""
    from PIL import Image

    images, annotations = [], []
    for index, mode in enumerate(["RGB", "L", "RGBA", "P", "LA"] * 2 + ["RGB"]):
        key, height, width = index or "first", 40 + 7 * index, 120 - 6 * index
        pixels = np.full((height, width), 128, np.uint8)
        shapes = [(7, 3 + index, 255), (90, width - 25, 0)] if index < 10 else []
        for category, x, shade in shapes:
            pixels[5:25, x : x + 22] = shade
            outline = [x, 5, x + 22, 5, x + 22, 25, x, 25]
            record = {"category_id": category, "bbox": [x, 5, 22, 20], "segmentation": [outline]}
            annotations.append({"image_id": key, **record})
        if index % 2:
            crowd = {"category_id": 7, "bbox": [0, 30, 30, 10], "iscrowd": 1}
            annotations.append({"image_id": key, **crowd})
        Image.fromarray(pixels).convert(mode).save(tmp_path / f"{index}.png")
        images.append({"id": key, "file_name": f"{index}.png", "height": height, "width": width})
    path = tmp_path / "instances.json"
    path.write_text(json.dumps({"images": images, "annotations": annotations}))
    return path


def test_a_turned_photograph_under_a_windows_path(own_data, tmp_path):
    from PIL import ExifTags, Image

    from examples import datasets

    def first_picture():
        data = datasets.from_coco(own_data, tmp_path)
        return next(s.pixels for s in data.training + data.held_out if s.id == "first")

    expected, tags = first_picture(), Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    (tmp_path / "phone").mkdir()
    with Image.open(tmp_path / "0.png") as upright:
        upright.rotate(90, expand=True).save(tmp_path / "phone/0.png", exif=tags)
    content = json.loads(own_data.read_text())
    content["images"][0]["file_name"] = "phone\\0.png"
    own_data.write_text(json.dumps(content))
    np.testing.assert_array_equal(first_picture(), expected)


@IMPORTS_FLAX
def test_an_annotation_with_no_outline_trains_no_mask(own_data, tmp_path):
    from examples import datasets, train_masks

    def prototypes_gradient():
        data = datasets.from_coco(own_data, tmp_path)
        batch = next(datasets.batches([s for s in data.training if len(s.boxes)], 1))
        cells = len(train_masks.CELLS)
        others = jnp.ones((cells, 1)), jnp.ones((cells, 4)), jnp.ones((cells, 2))
        labels = jax.tree.map(lambda x: jnp.asarray(x[0]), batch)
        gradient = jax.grad(lambda protos: train_masks.image_loss((protos, *others), labels))
        return jax.jit(gradient)(jnp.zeros((datasets.GRID, datasets.GRID, 1)))

    assert prototypes_gradient().any()
    content = json.loads(own_data.read_text())
    for annotation in content["annotations"]:
        annotation.pop("segmentation", None)
    own_data.write_text(json.dumps(content))
    assert not prototypes_gradient().any()
    flags = "--coco", own_data, "--images", tmp_path, "--steps", 1, "--out", tmp_path / "a.png"
    assert re.search(r"\b20$", python_output("-m", "examples.train", *flags), re.MULTILINE)


@IMPORTS_FLAX
def test_the_examples_show_a_model_that_has_diverged(coins):
    from examples import datasets, train_detr, train_masks

    labels = jax.tree.map(lambda x: jnp.asarray(x[0]), next(datasets.batches(coins.training, 1)))
    cells, protos = len(train_masks.CELLS), jnp.ones((datasets.GRID, datasets.GRID, 1))
    ones, boxes = jnp.ones((cells, 1)), jnp.full((cells, 4), jnp.nan)
    assert np.isnan(jax.jit(train_detr.image_loss)(ones, boxes, labels))
    assert np.isnan(jax.jit(train_masks.image_loss)((protos, ones, boxes, ones), labels))


def test_the_example_trains_on_a_coco_file(own_data, tmp_path):
    from examples import datasets

    flags = "--coco", own_data, "--images", tmp_path, "--out", tmp_path / "a.png"
    output = python_output(
        "-m", "examples.train_masks", *flags, "--steps", 60, "--implementation", "auto"
    )
    assert (tmp_path / "a.png").stat().st_size > 10_000
    assert float(re.search(r"held-out segm AP \S+, AP50 (\S+)", output)[1]) >= 0.5
    results = json.loads((tmp_path / "a_results.json").read_text())
    sizes = {s.id: list(s.size) for s in datasets.from_coco(own_data, tmp_path).held_out}
    assert len(sizes) == 3
    assert {result["category_id"] for result in results} == {7, 90}
    assert all(result["segmentation"]["size"] == sizes[result["image_id"]] for result in results)


def test_the_detr_learns_from_a_coco_file(own_data, tmp_path):
    flags = "--coco", own_data, "--images", tmp_path, "--out", tmp_path / "a.png"
    output = python_output("-m", "examples.train", "--model", "detr", *flags, "--steps", 80)
    first, last = map(float, re.search(r"loss (\S+) -> (\S+)", output).groups())
    assert last < first / 2 and (tmp_path / "a.png").stat().st_size > 10_000
    assert float(re.search(r"held-out bbox AP \S+, AP50 (\S+)", output)[1]) >= 0.3


def test_every_kind_of_image_is_read_and_scored(own_data, tmp_path):
    from examples import datasets, scoring

    data = datasets.from_coco(own_data, tmp_path)
    samples = data.training + data.held_out
    assert sorted(len(sample.boxes) for sample in samples) == [0] + [2] * 10
    assert sum((sample.ids == datasets.CROWD).any() for sample in samples) == 5
    for sample in samples:
        assert sample.pixels[60, 48].tolist() == [128] * 3
        batch = next(datasets.batches([sample], 4))  # in which some are mirrored
        assert batch.ids.max() == 0  # the polygons are drawn in the step
        greys, ids = batch.pixels[:, ::2, ::2, 0], jax.jit(datasets.Batch.target_ids)(batch)
        for key, category in enumerate(sample.classes, 1):
            shade = np.median(greys[ids == key])
            assert shade > 150 if category == 0 else shade == 0
    perfect = [
        {**a, "image_id": sample.id, "category_id": data.categories[a["category_id"]], "score": 1}
        for sample in data.held_out
        for a in sample.annotations
    ]
    for kind in ("bbox", "segm"):
        assert scoring.average_precision(perfect, data, kind) == pytest.approx((1, 1))
        assert scoring.average_precision([], data, kind) == (0, 0)


@IMPORTS_FLAX
def test_one_program_predicts_the_noisiest_masks_at_every_size(own_data, tmp_path):
    from examples import datasets, train_masks

    traces = []

    class Stripes:
        def apply(self, weights, pixels):
            traces.append(pixels.shape)
            protos = np.ones((datasets.GRID, datasets.GRID, 1), np.float32)
            protos[::2] = -1
            one = jnp.ones((1, 1))
            return protos, one, jnp.float32([[0, 0, datasets.SIDE, datasets.SIDE]]), one

    data = datasets.from_coco(own_data, tmp_path)
    data.held_out += data.training
    results = train_masks.detect(Stripes(), None, data)
    assert len(traces) == 1
    assert [r["bbox"] for r in results] == [[0, 0, *s.size[::-1]] for s in data.held_out]
    assert max(len(result["segmentation"]["counts"]) for result in results) > 2500


@IMPORTS_FLAX
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("missing", r"cannot read the image \S+3.png: .*No such file"),
        ("text", r"cannot read the image \S+3.png"),
        ("cut", r"cannot read the image \S+3.png"),
        ("size", r"3.png has height and width \(40, 120\) .* annotation says \(61, 102\)"),
        ("deep", r"3.png has more than 8 bits"),
        ("lone", "needs two images with an instance"),
        ("flag", "--coco and --images go together"),
    ],
)
def test_bad_training_data_gets_a_message(own_data, tmp_path, capsys, fault, message):
    from PIL import Image

    from examples import train_masks

    image, content = tmp_path / "3.png", json.loads(own_data.read_text())
    if fault == "missing":
        image.unlink()
    elif fault == "deep":
        Image.fromarray(np.full((61, 102), 4095, np.uint16)).save(image)
    elif fault == "lone":
        own_data.write_text(json.dumps({**content, "annotations": content["annotations"][:2]}))
    elif fault != "flag":
        other = (tmp_path / "0.png").read_bytes()
        image.write_bytes({"text": b"text", "cut": image.read_bytes()[:-60], "size": other}[fault])
    with pytest.raises(SystemExit, match="2"):
        train_masks.main(
            ["--coco", str(own_data), *["--images", str(tmp_path)] * (fault != "flag")]
        )
    assert re.search(message, capsys.readouterr().err)
