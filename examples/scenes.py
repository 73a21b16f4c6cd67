"""Real masks and boxes: the coins photograph, or a COCO annotation file."""

import dataclasses
import json
import pathlib
from typing import Any

import numpy as np
from skimage import data, filters, measure, morphology, transform


@dataclasses.dataclass
class Scene:
    title: str
    masks: np.ndarray  # bool [n, h, w]
    boxes: np.ndarray  # float32 [n, 4], xyxy as shares of the image
    photograph: np.ndarray | None = None  # [h, w], from 0 to 1


def coins() -> Scene:
    """Greek coins from Pompeii (Brooklyn Museum), which scikit-image bundles.

    The masks come from thresholding the photograph. Nobody labelled them.
    """
    photograph = data.coins() / 255
    background = filters.gaussian(morphology.opening(photograph, np.ones((71, 71))), 10)
    contrast = filters.gaussian(photograph - background, 1)
    bright = morphology.closing(
        contrast > 0.7 * filters.threshold_otsu(contrast), morphology.disk(2)
    )
    regions = measure.regionprops(measure.label(bright))
    regions = [region for region in regions if region.area > 400 and region.eccentricity < 0.7]
    masks = np.zeros((len(regions), *photograph.shape), bool)
    for mask, region in zip(masks, regions, strict=True):
        mask[region.slice] = region.image_filled
    corners = np.array([region.bbox for region in regions])[:, [1, 0, 3, 2]]
    boxes = (corners / np.tile(photograph.shape[::-1], 2)).astype(np.float32)
    return Scene("coins", masks, boxes, photograph.astype(np.float32))


def _coco_mask(annotation: dict[str, Any], height: int, width: int) -> np.ndarray:
    from pycocotools import mask as rle

    shape = annotation.get("segmentation")
    if isinstance(shape, list):
        # pycocotools would read a polygon of two points as a box.
        shape = [polygon for polygon in shape if len(polygon) >= 6]
    if not shape:
        x, y, w, h = annotation["bbox"]
        shape = [[x, y, x + w, y, x + w, y + h, x, y + h]]
    if isinstance(shape, list):
        return rle.decode(rle.merge(rle.frPyObjects(shape, height, width))).astype(bool)
    if isinstance(shape["counts"], list):
        shape = rle.frPyObjects(shape, *shape["size"])
    return rle.decode(shape).astype(bool)


def coco(path: pathlib.Path, count: int) -> list[Scene]:
    """The `count` images with the most instances. An instance with no outline fills its box."""
    content = json.loads(path.read_bytes())
    by_image: dict[Any, list[Any]] = {image["id"]: [] for image in content["images"]}
    for annotation in content["annotations"]:
        by_image[annotation["image_id"]].append(annotation)
    busiest = sorted(content["images"], key=lambda image: -len(by_image[image["id"]]))[:count]
    scenes = []
    for image in busiest:
        if not (annotations := by_image[image["id"]]):
            break
        height, width = int(image["height"]), int(image["width"])
        boxes = np.array([a["bbox"] for a in annotations], np.float32) / np.array(
            [width, height] * 2, np.float32
        )
        boxes[:, 2:] += boxes[:, :2]
        masks = np.stack([_coco_mask(a, height, width) for a in annotations])
        scenes.append(Scene(f"image {image['id']}", masks, boxes))
    if not scenes:
        raise ValueError("it has no annotations")
    return scenes


def resized(planes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resizes the last two axes, averaging over each new pixel."""
    moved = np.moveaxis(planes.astype(np.float32), 0, -1)
    return np.moveaxis(transform.resize_local_mean(moved, size, channel_axis=-1), -1, 0)
