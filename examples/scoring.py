"""COCO results, their AP by pycocotools, and a picture of them."""

import contextlib
import io
import pathlib
from typing import Any, NamedTuple

import jax
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import jaxops
from examples.datasets import SIDE, Dataset, Sample

Result = dict[str, Any]
SHOWN_SCORE = 0.3


class Detections(NamedTuple):
    boxes: jax.Array  # xywh, in pixels of the image
    scores: jax.Array
    classes: jax.Array
    masks: jaxops.RunLengths | None
    valid: jax.Array


def coco_results(found: Detections, sample: Sample, dataset: Dataset) -> list[Result]:
    boxes, scores, classes, masks, valid = jax.device_get(found)
    results = [
        {
            "image_id": sample.id,
            "category_id": dataset.categories[classes[index]],
            "bbox": boxes[index].tolist(),
            "score": float(scores[index]),
        }
        for index in np.flatnonzero(valid)
    ]
    if masks is None:
        return results
    pairs = zip(results, masks.to_coco(valid), strict=True)
    return [{**result, "segmentation": mask} for result, mask in pairs]


def average_precision(results: list[Result], dataset: Dataset, kind: str) -> tuple[float, float]:
    """AP over IoUs of 0.5 to 0.95, and at 0.5, on the held-out images. `kind` is bbox or segm."""
    if not results:  # pycocotools cannot load an empty list
        return 0.0, 0.0
    # Everything is renumbered, because pycocotools cannot sort ids that mix numbers and strings.
    images = {sample.id: place for place, sample in enumerate(dataset.held_out)}
    categories = {key: place for place, key in enumerate(dataset.categories)}
    labels = [{**a, "image_id": images[s.id]} for s in dataset.held_out for a in s.annotations]
    if kind == "segm":  # as a crowd, a filled box counts neither as a miss nor as a false alarm
        labels = [{**a, "iscrowd": a["iscrowd"] or not a["has_outline"]} for a in labels]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [
            {"id": images[s.id], "height": s.size[0], "width": s.size[1]} for s in dataset.held_out
        ],
        "categories": [{"id": place} for place in categories.values()],
        "annotations": [{**label, "id": key} for key, label in enumerate(labels, 1)],
    }
    renumbered = [
        {**r, "image_id": images[r["image_id"]], "category_id": categories[r["category_id"]]}
        for r in results
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(renumbered), kind)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return float(evaluation.stats[0]), float(evaluation.stats[1])


def draw(results: list[Result], dataset: Dataset, curve: list[float], path: pathlib.Path) -> None:
    """The loss, and the results for a few held-out images over what the network saw of each."""
    figure = Figure(figsize=(13, 6), layout="constrained")
    figure.suptitle(f"held-out images: category and score of detections over {SHOWN_SCORE}")
    plot, *panels = figure.subplots(2, 4).flat
    plot.semilogy(curve)
    plot.set(xlabel="step", ylabel="loss")
    for axes in panels:
        axes.set_axis_off()
    for axes, sample in zip(panels, dataset.held_out, strict=False):
        height, width = sample.size
        x1, y1, x2, y2 = np.asarray(jaxops.letterbox(sample.size, (SIDE, SIDE)))
        backdrop = Image.fromarray(sample.pixels[y1:y2, x1:x2]).resize((width, height))
        overlay = np.array(backdrop)
        shown = [r for r in results if r["image_id"] == sample.id and r["score"] > SHOWN_SCORE]
        for index, result in enumerate(shown):
            x, y, w, h = result["bbox"]
            outline = Rectangle((x, y), w, h, fill=False, color=f"C{index}")
            if "segmentation" in result:
                mask = rle.decode(result["segmentation"]) > 0
                overlay[mask] = 0.5 * overlay[mask] + 127 * np.array(outline.get_edgecolor()[:3])
            axes.add_patch(outline)
            text = f"{result['category_id']}: {result['score']:.2f}"
            axes.text(x, y, text, color="white", size=7, va="top", parse_math=False)
        axes.imshow(overlay, extent=(0, width, height, 0))
        axes.set_title(f"image {sample.id}, {height}x{width}", size=9, parse_math=False)
    figure.savefig(path, dpi=110)
