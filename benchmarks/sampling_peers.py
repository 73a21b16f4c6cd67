"""Sampling in ONNX Runtime, OpenVINO and OpenCV, each with its inputs laid out as it prefers."""

import functools

import numpy as np

from benchmarks.engines import channels_first, channels_last, engines
from benchmarks.peers import on_cpu
from benchmarks.plain_sampling import Sizes
from benchmarks.timing import Contender
from jaxops.typing import SampleMode


def _opencv(images: np.ndarray, grids: np.ndarray, mode: SampleMode) -> Contender:
    """It gets positions in pixels, with x apart from y. Masks stay bytes, and so do its results."""
    images = np.ascontiguousarray(images, np.uint8 if images.dtype == bool else None)

    @functools.cache
    def positions() -> np.ndarray:
        in_pixels = ((grids + 1.0) * images.shape[2:0:-1] - 1) / 2
        return np.ascontiguousarray(channels_first(in_pixels), np.float32)

    def run() -> np.ndarray:
        import cv2

        flag = cv2.INTER_LINEAR if mode == "bilinear" else cv2.INTER_NEAREST
        samples = np.empty((*grids.shape[:-1], images.shape[-1]), images.dtype)
        for image, (x, y), into in zip(images, positions(), samples, strict=True):
            cv2.remap(image, x, y, flag, into)
        return samples

    return Contender(run)


def grid_sample(images: np.ndarray, grids: np.ndarray, mode: SampleMode) -> dict[str, Contender]:
    """To blend more than four channels, OpenCV rounds positions to a 32nd of a pixel."""
    node = f'samples = GridSample <mode = "{mode}"> (planes, grids)'
    inputs = {"planes": channels_first(images).astype(np.float32), "grids": grids}
    found = engines(node, inputs, as_ours=channels_last)
    if images.shape[-1] <= 4 or mode == "nearest":
        found |= on_cpu("cv2", {"OpenCV": _opencv(images, grids, mode)})
    return found


def attention(
    sizes: Sizes, value: np.ndarray, locations: np.ndarray, weights: np.ndarray
) -> dict[str, Contender]:
    """A `GridSample` for each level, with the heads as its batch."""
    nodes, inputs = "", {}
    levels = np.split(value, np.cumsum([h * w for h, w in sizes])[:-1])
    for i, (pixels, size) in enumerate(zip(levels, sizes, strict=True)):
        inputs[f"planes{i}"] = np.moveaxis(pixels, 0, -1).reshape(*value.shape[1:], *size)
        inputs[f"grid{i}"] = 2 * locations[:, :, i].transpose(1, 2, 0, 3) - 1
        inputs[f"weights{i}"] = weights[:, :, i].transpose(1, 2, 0)[:, None]
        nodes += f"""
            samples{i} = GridSample(planes{i}, grid{i})
            terms{i} = Mul(samples{i}, weights{i})
            level{i} = ReduceSum <keepdims = 0> (terms{i}, points)
        """
    nodes += f"total = Sum({', '.join(f'level{i}' for i in range(len(sizes)))})"
    return engines(nodes, inputs, {"points": [2]}, lambda total: np.moveaxis(total, -1, 0))
