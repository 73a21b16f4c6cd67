"""Real masks and boxes: the coins photograph, or a COCO annotation file."""

import dataclasses
import pathlib

import numpy as np

import jaxops
from examples.coco import read


@dataclasses.dataclass
class Scene:
    title: str
    masks: np.ndarray  # [n, h, w]: bool, or the share of each pixel that is covered
    boxes: np.ndarray  # float32 [n, 4], xyxy as shares of the image
    aspect: float  # the image's height over its width
    photograph: np.ndarray | None = None  # [h, w], from 0 to 1


def coins() -> Scene:
    """Greek coins from Pompeii (Brooklyn Museum), which scikit-image bundles.

    The masks come from thresholding the photograph. Nobody labelled them.
    """
    from skimage import data, filters, measure, morphology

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
    height, width = photograph.shape
    return Scene("coins", masks, boxes, height / width, photograph.astype(np.float32))


def coco(path: pathlib.Path, count: int, instances: int = 100, side: int = 138) -> list[Scene]:
    """The first `instances` of each of the `count` images that have the most.

    Each mask shrinks to at most `side` on each axis before the next is decoded.
    """
    images = [image for image in read(path) if image.instances]
    scenes = []
    for image in sorted(images, key=lambda image: -len(image.instances))[:count]:
        (height, width), chosen = image.size, image.instances[:instances]
        size = min(height, side), min(width, side)
        masks = np.concatenate([resized(instance.mask()[None], size) for instance in chosen])
        boxes = np.array([instance.normalized_box for instance in chosen], np.float32)
        scenes.append(Scene(f"image {image.id}", masks, boxes, height / width))
    return scenes


def resized(masks: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resizes `[n, h, w]` masks to float32, with the share of each new pixel that is covered."""
    smooth = jaxops.interpolate(masks[..., None], size, mode="bilinear", antialias=True)
    return np.asarray(smooth)[..., 0]
