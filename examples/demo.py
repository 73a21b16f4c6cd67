"""Crops real masks to their boxes and takes a gradient through pad and slice, under `jax.jit`."""

import argparse
import pathlib
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from examples import coco, scenes

# YOLACT's sizes: prototypes of 138x138, and room for 100 instances in each of 8 images.
SIDE, INSTANCES, BATCH = 138, 100, 8
BORDER = [(0, 0), (3, 3), (3, 3), (0, 0)]


def announce(part: str) -> None:
    print(f"{part}...", flush=True)


def predictions(found: list[scenes.Scene]) -> tuple[np.ndarray, np.ndarray]:
    """Masks `[8, h, w, n]` that leak onto other objects as a model's do, and their boxes."""
    from skimage import filters

    masks = np.zeros((BATCH, SIDE, SIDE, INSTANCES), np.float32)
    boxes = np.full((BATCH, INSTANCES, 4), np.nan, np.float32)  # a NaN box keeps nothing
    for index, scene in enumerate(found):
        images = slice(index, None, len(found))  # scenes repeat to fill the batch
        true = scenes.resized(scene.masks, (SIDE, SIDE))
        leaky = filters.gaussian(np.maximum(true, 0.4 * true.max(0)), 0.7, channel_axis=0)
        masks[images, ..., : len(true)] = np.moveaxis(leaky, 0, -1)
        boxes[images, : len(true)] = scene.boxes
    return masks, boxes


def plain_crop(xp: Any, masks: Any, boxes: Any) -> Any:
    """YOLACT's crop, in NumPy or `jnp`."""
    x1, y1, x2, y2 = (boxes[:, None, None, :, i] * SIDE for i in range(4))
    x = xp.arange(SIDE, dtype="float32")[:, None]
    y = x[:, None]
    return xp.where((x >= x1 - 1) & (x < x2 + 1) & ((y >= y1 - 1) & (y < y2 + 1)), masks, 0)


def energy(masks: jax.Array) -> jax.Array:
    padded = jaxops.pad(masks, BORDER, "reflect")
    return (jaxops.strided_slice(padded, [1, 2], None, None, [2, -2]) ** 2).sum() / 2


def plain_energy(masks: jax.Array) -> jax.Array:
    return (jnp.pad(masks, BORDER, "reflect")[:, ::2, ::-2] ** 2).sum() / 2


def numpy_gradient(masks: np.ndarray) -> np.ndarray:
    """Each element, times the number of its copies that the slice picks."""
    sources = np.pad(np.arange(SIDE), BORDER[1], "reflect")
    rows, columns = (np.bincount(sources[::step], minlength=SIDE) for step in (2, -2))
    return masks * np.outer(rows, columns).astype(np.float32)[..., None]


def check(actual: np.ndarray, expected: np.ndarray, rtol: float = 0, atol: float = 0) -> None:
    """One image at a time, so that NumPy's temporaries stay small."""
    for ours, theirs in zip(actual, expected, strict=True):
        if not np.array_equal(ours, theirs):
            np.testing.assert_allclose(ours, theirs, rtol, atol)


def compare(
    name: str, ours: Callable[..., Any], plain: Callable[..., Any], *arguments: Any
) -> None:
    times: dict[Any, list[float]] = {jax.jit(ours): [], jax.jit(plain): []}
    placed = jax.device_put(arguments)
    for _ in range(6):
        for function, samples in times.items():
            start = time.perf_counter()
            result = function(*placed).block_until_ready()
            samples.append(time.perf_counter() - start)
            del result
    fast, slow = (1e3 * np.median(samples[1:]) for samples in times.values())
    print(
        f"{name}: equals NumPy. jaxops {fast:.1f} ms, plain JAX {slow:.1f} ms ({slow / fast:.1f}x)"
    )


def draw(scene: scenes.Scene, stages: dict[str, np.ndarray], path: pathlib.Path) -> None:
    # Imported here, so that the results come first.
    from matplotlib.figure import Figure
    from matplotlib.patches import Rectangle

    boxes = scene.boxes
    shown = int(np.argmax(np.prod(boxes[:, 2:] - boxes[:, :2], -1) * (boxes.max(-1) < 0.99)))
    figure = Figure(figsize=(13, 3.3), layout="constrained")
    first, *others = figure.subplots(1, 1 + len(stages))
    extent = (0, 1, 1, 0)
    backdrop = scene.masks.sum(0).clip(0, 2) if scene.photograph is None else scene.photograph
    first.imshow(backdrop, cmap="gray", extent=extent)
    first.set_title(f"{scene.title}: {len(boxes)} boxes")
    for index, (x1, y1, x2, y2) in enumerate(boxes):
        colour = "red" if index == shown else "deepskyblue"
        first.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color=colour))
    for axes, (title, masks) in zip(others, stages.items(), strict=True):
        axes.imshow(masks[0, ..., shown], vmin=0, vmax=1, extent=extent, interpolation="nearest")
        axes.set_title(title)
    for axes in (first, *others):
        axes.set(xticks=[], yticks=[], aspect=scene.aspect)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.demo", description=__doc__)
    parser.add_argument("--coco", type=pathlib.Path, help="take masks and boxes from this file")
    parser.add_argument("--out", type=pathlib.Path, default=pathlib.Path("build/demo.png"))
    options = parser.parse_args()
    announce(f"Reading {options.coco or 'the coins photograph'}")
    try:
        found = (
            scenes.coco(options.coco, BATCH, INSTANCES, SIDE) if options.coco else [scenes.coins()]
        )
    except coco.CocoError as error:
        parser.error(str(error))

    masks, boxes = predictions(found)
    count = np.isfinite(boxes[..., 0]).sum()
    print(f"{count} instances in masks of shape {masks.shape}, on {jax.devices()[0].device_kind}")
    with jaxops.use_implementation("ffi"):
        crop, gradient = jax.vmap(jaxops.crop), jax.grad(energy)
        announce("Checking and timing the crop")
        cropped = np.asarray(jax.jit(crop)(masks, boxes))
        check(cropped, plain_crop(np, masks, boxes))
        compare("vmapped crop", crop, lambda m, b: plain_crop(jnp, m, b), masks, boxes)
        announce("Checking and timing the gradient")
        pulled = np.asarray(jax.jit(gradient)(cropped))
        check(pulled, numpy_gradient(cropped), rtol=1e-6, atol=1e-30)
        compare("gradient through pad and slice", gradient, jax.grad(plain_energy), cropped)
    announce("Drawing the picture")
    stages = {
        "one leaky mask": masks,
        "cropped to its box": cropped,
        "gradient of pad, [::2, ::-2]": pulled,
    }
    draw(found[0], stages, options.out)
    print(f"picture: {options.out}")


if __name__ == "__main__":
    main()
