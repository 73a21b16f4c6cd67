"""Normalised xyxy boxes, from a COCO annotation file or drawn to resemble COCO's."""

import math
import pathlib

import numpy as np

from examples import coco


def _coco_like(count: int) -> np.ndarray:
    """Areas with COCO's shares of the image: median 0.73%, mean 6.9%, 90th percentile 21%."""
    rng = np.random.default_rng(0)
    quantiles, shares = (
        [0, 0.1, 0.5, 0.75, 0.9, 0.97, 1],
        [5e-5, 6e-4, 0.0073, 0.052, 0.209, 0.6, 1],
    )
    area = np.exp(np.interp(rng.permutation(count) / count, quantiles, np.log(shares)))
    width = np.clip(np.sqrt(area) * np.exp(rng.normal(-0.1, 0.35, count)), area, 1)
    sides = np.stack([width, area / width], -1)
    corner = rng.random((count, 2)) * (1 - sides)
    return np.concatenate([corner, corner + sides], -1)


def _from_coco(path: pathlib.Path) -> np.ndarray:
    instances = [instance for image in coco.read(path) for instance in image.instances]
    # The file's order decides which of two boxes of equal area a sample takes.
    instances.sort(key=lambda instance: instance.index)
    return np.array([instance.normalized_box for instance in instances])


class Boxes:
    def __init__(self, path: pathlib.Path | None) -> None:
        self._pool = (_from_coco(path) if path else _coco_like(1000)).astype(np.float32)

    def sample(self, *shape: int) -> np.ndarray:
        """Evenly spaced by area and then shuffled, so that a small sample has the pool's mean."""
        count, pool = math.prod(shape), self._pool
        by_area = np.argsort(np.prod(pool[:, 2:] - pool[:, :2], -1))
        picked = by_area[((np.arange(count) + 0.5) * len(pool) / count).astype(int)]
        return pool[np.random.default_rng(0).permutation(picked)].reshape(*shape, 4)
