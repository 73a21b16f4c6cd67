"""Measures how far `draw_polygons` differs from pycocotools on the polygons of a COCO file."""

import argparse
import json
import pathlib

import numpy as np

import jaxops
from benchmarks import publish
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
    parser.add_argument("--store", action="store_true", help="in docs/results.json, to publish")
    options = parser.parse_args()
    try:
        ours, theirs, shared = pixel_counts(options.coco).T
    except coco.CocoError as error:
        parser.error(str(error))
    if not theirs.any():
        parser.error("the file has no polygon that covers a pixel")
    union = ours + theirs - shared
    ious = np.where(union > 0, shared / np.maximum(union, 1), 1)
    figures = {
        "Instances with polygons": f"{len(ious):,}",
        "Pixels that differ, as a share of all the masks' area": (
            f"{(union - shared).sum() / theirs.sum():.2%}"
        ),
        "Difference in the total area": f"{ours.sum() / theirs.sum() - 1:.3%}",
        "Median IoU between the two drawings of an instance": f"{np.median(ious):.3f}",
        "Least IoU among instances of 32x32 pixels or more": (
            f"{ious[theirs >= 32 * 32].min(initial=1):.3f}"
        ),
        "Least IoU of all": f"{ious.min():.3f}, for {theirs[ious.argmin()]} pixels",
    }
    for measure, value in figures.items():
        print(f"{measure}: {value}")
    if options.store:
        stored = json.loads(publish.STORED.read_text())
        publish.STORED.write_text(publish.dumped(stored | {"rasterisers": figures}))


if __name__ == "__main__":
    main()
