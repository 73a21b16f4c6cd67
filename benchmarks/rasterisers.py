"""Measures how far `draw_polygons` differs from pycocotools on the polygons of a COCO file."""

import argparse
import pathlib

import numpy as np

import jaxops
from examples import coco


def pixel_counts(path: pathlib.Path) -> np.ndarray:
    """For each instance with polygons: our area, their area, and the pixels of both."""
    counts = []
    for instance in (instance for image in coco.read(path) for instance in image.instances):
        if len(vertices := instance.vertices()):
            # Few lengths mean few compilations.
            padding = [(0, -len(vertices) % 256), (0, 0)]
            padded = np.pad(vertices, padding, constant_values=np.nan)
            ours = np.asarray(jaxops.draw_polygons(padded[None], instance.image.size))[0]
            theirs = instance.mask()
            counts.append([ours.sum(), theirs.sum(), (ours & theirs).sum()])
    return np.reshape(counts, (-1, 3))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rasterisers", description=__doc__)
    parser.add_argument("--coco", type=pathlib.Path, required=True, help="an annotation file")
    try:
        ours, theirs, shared = pixel_counts(parser.parse_args().coco).T
    except coco.CocoError as error:
        parser.error(str(error))
    if not theirs.any():
        parser.error("the file has no polygon that covers a pixel")
    union = ours + theirs - shared
    ious = np.where(union > 0, shared / np.maximum(union, 1), 1)
    print(f"instances: {len(ious)}")
    print(f"pixels that differ: {(union - shared).sum() / theirs.sum():.2%}")
    print(f"difference in the total area: {ours.sum() / theirs.sum() - 1:.3%}")
    print(f"median IoU: {np.median(ious):.3f}")
    print(f"least IoU from 32x32 pixels: {ious[theirs >= 32 * 32].min(initial=1):.3f}")
    print(f"least IoU: {ious.min():.3f}, of {theirs[ious.argmin()]} pixels")


if __name__ == "__main__":
    main()
