"""Draws the picture of docs/objects.md: scikit-image's coins, found and measured."""

import argparse
import pathlib

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from skimage import data, filters

import jaxops

MIN_AREA, MOST = 200, 64


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.objects", description=__doc__)
    parser.add_argument("--out", type=pathlib.Path, default=pathlib.Path("build/objects.png"))
    out = parser.parse_args().out

    photograph = data.coins()
    mask = photograph > filters.threshold_local(photograph, 151, offset=-10)
    solid = ~jaxops.remove_small_components(~mask, MIN_AREA, 4)
    coins = jaxops.remove_small_components(solid, MIN_AREA, 8)
    labels, count = jaxops.connected_components(coins, 8)
    measures = jaxops.measure_labels(labels, MOST)

    figure = Figure(figsize=(10, 2.3), layout="constrained")
    panels = [
        ("Photograph", photograph, "gray"),
        ("Thresholded", mask, "gray"),
        (f"Cleaned: {count} components", np.ma.masked_equal(labels, 0) % 20, "tab20"),
        ("Distance to the background", jaxops.distance_transform(coins), "magma"),
    ]
    # With this extent, the centre of the first pixel is at 0.5, as jaxops has it.
    extent = (0, photograph.shape[1], photograph.shape[0], 0)
    for axes, (title, image, colours) in zip(figure.subplots(1, 4), panels, strict=True):
        axes.imshow(image, colours, extent=extent, interpolation="nearest")
        axes.set(title=title, xticks=[], yticks=[])
    for x1, y1, x2, y2 in measures.windows[:count].tolist():
        figure.axes[2].add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, linewidth=0.6))
    figure.axes[2].plot(*measures.centroids[:count].T, "k+", markersize=4)
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out, dpi=90)
    print(f"{count} coins, drawn in {out}")


if __name__ == "__main__":
    main()
