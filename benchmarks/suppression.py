"""`nms` on a detector's crowded boxes, and on small boxes that seldom touch."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import torch
import torchvision

import jaxops
from benchmarks import plain_detection as plain
from benchmarks.engines import engines
from benchmarks.peers import Settings, on_cpu
from benchmarks.plain_detection import IOU_THRESHOLD, SCORE_THRESHOLD
from benchmarks.timing import Contender, Workload, as_variants, both_implementations, jitted

INPUT = 640

Operands = tuple[np.ndarray, np.ndarray, np.ndarray]  # boxes, scores and classes


def clusters(settings: Settings, count: int, candidates: int, jitter: float) -> Operands:
    """Boxes around 30 objects, scores of which so many exceed 0.25, and the objects' classes."""
    rng = np.random.default_rng(0)
    objects, of = settings.boxes.sample(30) * INPUT, rng.integers(0, 30, count)
    sides = np.tile(objects[:, 2:] - objects[:, :2], 2)
    boxes = objects[of] + rng.normal(0, jitter, (count, 4)) * sides[of]
    scores = (rng.permutation(count) + 0.5 - (count - candidates)) / count / 4 + 0.25
    classes = rng.integers(0, 80, 30, np.int32)[of]
    return boxes.astype(np.float32), scores.astype(np.float32), classes


def _of_one_class(boxes: np.ndarray, scores: np.ndarray) -> Operands:
    return boxes.astype(np.float32), scores.astype(np.float32), np.zeros(len(boxes), np.int32)


def _proposals(settings: Settings) -> Operands:
    """A region proposal network's 2,000 best boxes on each of 5 levels, which are the classes."""
    boxes, scores, _ = clusters(settings, 10_000, 10_000, 0.1)
    return boxes, scores, np.arange(10_000, dtype=np.int32) // 2000


def _cells(count: int, side: int) -> Operands:
    """Boxes of 10 to 30 pixels all over an image, as the cells on a slide are."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, side, (count, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(10, 30, (count, 2))], -1)
    return _of_one_class(boxes, 0.5 + rng.permutation(count) / count / 2)


def _torch_nms_by_class(boxes: Any, scores: Any, classes: Any, threshold: float) -> Any:
    """`batched_nms` may shift the classes apart, which can round an IoU past the threshold."""
    members = [(classes == label).nonzero()[:, 0] for label in classes.unique()]
    kept = torch.cat([at[torchvision.ops.nms(boxes[at], scores[at], threshold)] for at in members])
    return kept[scores[kept].argsort(descending=True)]


def _pytorch(settings: Settings, operands: Operands, max_output: int) -> dict[str, Contender]:
    def in_torch(suppress: Callable[..., Any], boxes: Any, scores: Any, classes: Any) -> Any:
        (at,) = (scores > SCORE_THRESHOLD).nonzero(as_tuple=True)
        kept = at[suppress(boxes[at], scores[at], classes[at], IOU_THRESHOLD)[:max_output]]
        return torch.nn.functional.pad(kept, (0, max_output - len(kept)), value=-1)

    def batched(*tensors: Any) -> Any:
        return in_torch(torchvision.ops.batched_nms, *tensors)

    def by_class() -> Any:
        return in_torch(_torch_nms_by_class, *map(torch.tensor, operands))

    peers = settings.torch(batched, *operands, compiled=torch.compile(batched, dynamic=True))
    return {name: dataclasses.replace(peer, exact_run=by_class) for name, peer in peers.items()}


def _padded(kept: np.ndarray, max_output: int) -> np.ndarray:
    return np.pad(kept[:max_output], (0, max(max_output - len(kept), 0)), constant_values=-1)


def _engines(operands: Operands, max_output: int) -> dict[str, Contender]:
    """Each class is one image of a batch, so they are spared sorting the boxes into classes."""
    boxes, scores, classes = operands
    members = [np.flatnonzero(classes == label) for label in np.unique(classes)]
    places = np.stack([_padded(at, max(map(len, members))) for at in members])

    def as_ours(found: np.ndarray) -> np.ndarray:
        kept = places[found[:, 0], found[:, 2]]
        return _padded(kept[np.argsort(-scores[kept])], max_output)

    return engines(
        "kept = NonMaxSuppression(boxes, scores, most, overlap, least)",
        {"boxes": boxes[places], "scores": np.where(places < 0, 0, scores[places])[:, None]},
        {
            "most": np.array([max_output]),
            "overlap": np.array([IOU_THRESHOLD], np.float32),
            "least": np.array([SCORE_THRESHOLD], np.float32),
        },
        as_ours,
    )


def _opencv(operands: Operands, max_output: int) -> dict[str, Contender]:
    boxes, scores, classes = operands
    sized = np.asarray(boxes, float)
    sized[:, 2:] -= sized[:, :2]
    arguments: Any = sized, scores, classes, SCORE_THRESHOLD, IOU_THRESHOLD

    def run() -> np.ndarray:
        import cv2

        return _padded(np.asarray(cv2.dnn.NMSBoxesBatched(*arguments)), max_output)

    return on_cpu("cv2", {"OpenCV": Contender(run)})


def _workload(settings: Settings, name: str, operands: Operands, max_output: int) -> Workload:
    def ours(boxes: Any, scores: Any, classes: Any) -> jax.Array:
        options: Any = {"iou_threshold": IOU_THRESHOLD, "score_threshold": SCORE_THRESHOLD}
        return jaxops.nms(boxes, scores, max_output, classes=classes, **options).indices

    contenders = both_implementations(ours, *operands)
    forms = {"hand-written": plain.nms_by_tiles}
    if max_output <= 2000:  # the loop makes a pass over all the boxes for each that it keeps
        forms["jnp"] = plain.nms_by_loop
    for label, form in forms.items():
        contenders[label] = jitted(functools.partial(form, max_output=max_output), *operands)
    contenders |= _pytorch(settings, operands, max_output)
    contenders |= _engines(operands, max_output) | _opencv(operands, max_output)
    kept = int((contenders["jaxops"].run() >= 0).sum())
    return Workload(f"nms, {name}", contenders, detail=f"{kept} kept")


def workloads(settings: Settings) -> Iterator[Workload]:
    crowd = clusters(settings, 8400, 5250, 0.07)
    yield _workload(settings, "5,250 of 8,400 boxes", crowd, 300)
    yield _workload(settings, "5,250 of 8,400 boxes of one class", _of_one_class(*crowd[:2]), 300)
    yield _workload(settings, "30,000 small boxes on 4000x4000", _cells(30_000, 4000), 30_000)
    yield from as_variants(
        _workload(settings, *case)
        for case in [
            ("366 of 8,400 boxes", clusters(settings, 8400, 366, 0.02), 300),
            ("4,000 boxes", clusters(settings, 4000, 4000, 0.15), 1000),
            ("10,000 proposals", _proposals(settings), 2000),
        ]
    )
