"""Connected components, their measures and distance transforms, on blobs and on hard patterns."""

import functools
import importlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

import jaxops
from benchmarks.patterns import PATTERNS
from benchmarks.peers import Settings, on_cpu
from benchmarks.timing import Contender, Workload, both_implementations, jitted

THREADS = len(os.sched_getaffinity(0))

# The batch comes first.
SHAPES = {
    "64 of 256x256": (64, 256, 256),
    "2048x2048": (1, 2048, 2048),
    "192x192x192": (1, 192, 192, 192),
}


def blobs(shape: tuple[int, ...], grain: int = 16) -> np.ndarray:
    """Smooth noise above zero, whose independent values lie `grain` pixels apart."""
    coarse = np.random.default_rng(0).normal(size=(shape[0], *(n // grain for n in shape[1:]), 1))
    return np.asarray(jaxops.interpolate(coarse, shape[1:], mode="bicubic"))[..., 0] > 0


def _peer(
    name: str,
    package: str,
    function: Callable[[Any, np.ndarray], np.ndarray],
    masks: np.ndarray,
    tidy: Callable[[np.ndarray], np.ndarray] = lambda result: result,
) -> dict[str, Contender]:
    """It takes one image at a time, and is spared stacking its results and `tidy`."""
    images = masks.view(np.uint8)

    def run() -> list[np.ndarray]:
        module = importlib.import_module(package)
        return [function(module, image) for image in images]

    contender = Contender(run, exact_run=lambda: np.stack([tidy(result) for result in run()]))
    return on_cpu(package.split(".")[0], {name: contender})


def _in_row_major_order(labels: np.ndarray) -> np.ndarray:
    """OpenCV numbers components in the order of its blocks of two rows."""
    _, firsts, inverse = np.unique(np.append(0, labels), return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[inverse[1:]].reshape(labels.shape)


def _labels(masks: np.ndarray, connectivity: int) -> dict[str, Contender]:
    def with_opencv(cv2: Any, image: np.ndarray) -> np.ndarray:
        return cv2.connectedComponents(image, connectivity=connectivity)[1]

    def with_cc3d(cc3d: Any, image: np.ndarray) -> np.ndarray:
        return cc3d.connected_components(image.view(bool), connectivity=connectivity)

    def ours(masks: jax.Array) -> jax.Array:
        return jaxops.connected_components(masks, connectivity).labels

    contenders = both_implementations(ours, masks)
    if masks.ndim == 3:
        contenders |= _peer("OpenCV", "cv2", with_opencv, masks, _in_row_major_order)
    return contenders | _peer("cc3d", "cc3d", with_cc3d, masks, _in_row_major_order)


def _distances(masks: np.ndarray) -> dict[str, Contender]:
    def with_opencv(cv2: Any, image: np.ndarray) -> np.ndarray:
        return cv2.distanceTransform(image, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)

    def with_edt(edt: Any, image: np.ndarray) -> np.ndarray:
        return edt.edt(image.view(bool), parallel=THREADS)

    ours = functools.partial(jaxops.distance_transform, rank=masks.ndim - 1)
    contenders = both_implementations(ours, masks)
    if masks.all():  # each peer has its own stand-in for infinity
        return contenders
    if masks.ndim == 3:
        contenders |= _peer("OpenCV", "cv2", with_opencv, masks)
    return contenders | _peer("edt", "edt", with_edt, masks)


def workloads(settings: Settings) -> Iterator[Workload]:
    for name, shape in SHAPES.items():
        masks = blobs(shape)
        yield Workload(
            f"connected_components, {name}", _labels(masks, 8 if len(shape) == 3 else 26)
        )
        yield Workload(f"distance_transform, {name}", _distances(masks), 1e-5)

    # In these, many pixels lie further from a zero than the CPU kernel's quick search reaches.
    large = blobs(SHAPES["2048x2048"], grain=256)
    yield Workload("distance_transform, 2048x2048 of large blobs", _distances(large), 1e-5)

    mask = blobs(SHAPES["2048x2048"])[0]
    labels, count = jaxops.connected_components(mask, 8)
    measure = functools.partial(jaxops.measure_labels, max_label=int(count))
    yield Workload("measure_labels, 2048x2048", both_implementations(measure, labels), 1e-5)

    def on_top(mask: jax.Array) -> jax.Array:
        labels = jaxops.connected_components(mask, 8).labels
        return mask & (jax.numpy.bincount(labels.ravel(), length=mask.size + 1)[labels] >= 100)

    remove = functools.partial(jaxops.remove_small_components, min_area=100, connectivity=8)
    yield Workload(
        "remove_small_components, 2048x2048",
        both_implementations(remove, mask) | {"hand-written": jitted(on_top, mask)},
    )


def pattern_workloads(settings: Settings) -> Iterator[Workload]:
    """The second size has ten times the pixels. The slow `lax` forms are left out."""
    for name, make in PATTERNS.items():
        for side in (1024, 3238):
            masks = make(side)[None]
            for operation, contenders, tolerance in [
                ("connected_components", _labels(masks, 4), 0),
                ("distance_transform", _distances(masks), 0 if masks.all() else 1e-5),
            ]:
                del contenders["lax form"]
                yield Workload(f"{operation} of {name}", contenders, tolerance, f"{side}x{side}")
