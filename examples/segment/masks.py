"""Everything around the network: the resizing, and the steps from logits to COCO's run lengths.

Masks are judged and cleaned at the working size, which is the photograph's, or that of the
photograph in the network's input if this is smaller. They reach a large photograph's own size only
as run lengths, so their memory does not grow with its pixels.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxops

MEAN, DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)  # of ImageNet's colours
DUPLICATE_IOU = 0.7  # between boxes

Size = tuple[int, int]  # height, width


@dataclasses.dataclass(frozen=True)
class Frame:
    """A photograph of `size`, in the top-left corner of a square input of `side` pixels."""

    size: Size
    side: int

    @property
    def fitted(self) -> Size:
        height, width = (max(1, int(n * self.side / max(self.size) + 0.5)) for n in self.size)
        return height, width

    @property
    def working(self) -> Size:
        return self.size if max(self.size) <= self.side else self.fitted

    def to_input(self, prompts: np.ndarray) -> np.ndarray:
        """Moves points `[n, 2]` or boxes `[n, 4]` from the photograph to the network's input."""
        scale = np.divide(self.fitted, self.size)[::-1]
        return (prompts.reshape(-1, 2) * scale).reshape(prompts.shape).astype(np.float32)


class Mask(NamedTuple):
    runs: jaxops.RunLengths  # of this one mask, at the photograph's size
    window: np.ndarray  # xyxy
    area: int
    score: float


@functools.partial(jax.jit, static_argnames="frame")
def network_input(frame: Frame, photograph: np.ndarray) -> jax.Array:
    """The model was trained on Pillow's resize, which rounds to bytes after each axis."""
    pixels = jnp.asarray(photograph)
    for size in ((frame.size[0], frame.fitted[1]), frame.fitted):
        pixels = jnp.floor(jaxops.interpolate(pixels, size, mode="bilinear", antialias=True) + 0.5)
    pixels = (pixels - jnp.array(MEAN)) / jnp.array(DEVIATION)
    return jaxops.pad(pixels, {axis: (0, frame.side - frame.fitted[axis]) for axis in (0, 1)})


def _above(logits: jax.Array, size: Size, window: Any = None, **options: Any) -> Any:
    """Resizes one mask's logits `[h, w, 1]` and thresholds them, with no resized floats stored."""
    window = (0, 0, size[1], size[0]) if window is None else window
    return jaxops.decode_masks(logits, jnp.ones((1, 1)), [window], size, **options)


@functools.partial(jax.jit, static_argnames="frame")
def judge(
    frame: Frame, logits: jax.Array, scores: jax.Array, least_score: float, least_stability: float
) -> tuple[jax.Array, jax.Array]:
    """The boxes `[n, 4]` of logits `[n, h, w]`, and their scores, which are -inf if they fail.

    A mask's stability is the share of its pixels above -1 that are also above 1.
    """
    corner = np.tile(frame.fitted[::-1], 2) * logits.shape[-1] / frame.side
    source = (0, 0, *corner[2:].tolist())
    stretch = np.float32(np.tile(frame.working[::-1], 2) / corner)

    def fail(*_: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jnp.zeros(4, jnp.int32), jnp.float32(-jnp.inf)

    def judge_one(plane: jax.Array, score: jax.Array) -> tuple[jax.Array, jax.Array]:
        # A resized logit exceeds -1 only within a cell of one that does, so the rest is skipped.
        reach = (jaxops.mask_windows(plane[None] > -1)[0] + jnp.array([-1, -1, 1, 1])) * stretch
        window = jnp.concatenate([jnp.floor(reach[:2]), jnp.ceil(reach[2:])]).astype(jnp.int32)
        above = functools.partial(_above, plane[..., None], frame.working, window, source=source)
        inner, outer = (
            jax.lax.population_count(above(threshold=level, output="packed")).sum(dtype=jnp.int32)
            for level in (1, -1)
        )
        is_stable = inner > least_stability * outer
        return jax.lax.cond(is_stable, lambda: (jaxops.mask_windows(above())[0], score), fail)

    return jax.lax.map(
        lambda mask: jax.lax.cond(mask[1] > least_score, judge_one, fail, *mask), (logits, scores)
    )


@jax.jit
def _suppress(boxes: jax.Array, scores: jax.Array) -> jaxops.Kept:
    return jaxops.nms(boxes, scores, len(scores), iou_threshold=DUPLICATE_IOU)


def distinct(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The indices of the boxes that repeat no better one, best first. There is a slot for each."""
    indices, valid = jax.device_get(_suppress(boxes, scores))
    return indices[valid]


@functools.partial(jax.jit, static_argnames=("frame", "max_runs"))
def _encode(
    frame: Frame, logits: jax.Array, min_area: float, max_runs: int
) -> tuple[jaxops.RunLengths, jax.Array, jax.Array]:
    # The model defines its masks by two resizes, with the padding cut off between them.
    field = jaxops.interpolate(logits[..., None], (frame.side, frame.side), mode="bilinear")
    if frame.working == frame.fitted:
        field = field[: frame.fitted[0], : frame.fitted[1]]
    else:
        field = jaxops.interpolate(field, frame.working, mode="bilinear", image_size=frame.fitted)

    mask = field[..., 0] > 0
    # Holes have 4 neighbours and islands have 8, so that a diagonal outline encloses its hole.
    solid = ~jaxops.remove_small_components(~mask, min_area, 4)
    cleaned = jaxops.remove_small_components(solid, min_area, 8)
    # Changing the sign of what was removed leaves the other outlines smooth when they are enlarged.
    field = jnp.where(cleaned, 1, -1)[..., None] * jnp.maximum(jnp.abs(field), 1e-6)

    runs = _above(field, frame.size, output="rle", max_runs=max_runs)
    return runs, runs.windows()[0], runs.areas()[0]


def finish(frame: Frame, logits: np.ndarray, score: float, min_area: float) -> Mask:
    """Removes the holes and islands of under `min_area` pixels of the photograph, and encodes."""
    min_area = float(min_area * np.prod(frame.working) / np.prod(frame.size))
    max_runs = 16 * frame.size[1]
    while True:
        runs, window, area = jax.device_get(_encode(frame, logits, min_area, max_runs))
        if runs.runs[0] <= max_runs:
            return Mask(runs, window, int(area), float(score))
        max_runs *= 4  # in large steps, since each capacity is compiled


class Candidates:
    """Gathers the decoder's masks batch by batch, and holds the logits of only those that pass."""

    def __init__(self, frame: Frame, least_score: float, least_stability: float) -> None:
        self.frame, self.thresholds = frame, (least_score, least_stability)
        self.logits: dict[int, np.ndarray] = {}
        self.boxes, self.scores = np.zeros((0, 4), np.int32), np.zeros(0, np.float32)

    def add(self, logits: np.ndarray, scores: np.ndarray) -> None:
        """`logits` is `[..., h, w]`, and `scores` is `[...]`."""
        logits, scores = logits.reshape(-1, *logits.shape[-2:]), scores.ravel()
        boxes, scores = jax.device_get(judge(self.frame, logits, scores, *self.thresholds))
        for index in np.flatnonzero(scores > -np.inf).tolist():
            self.logits[len(self.scores) + index] = logits[index].copy()  # a view holds the batch
        self.boxes, self.scores = np.vstack([self.boxes, boxes]), np.hstack([self.scores, scores])

    def finish(self, min_area: float) -> list[Mask]:
        """The distinct masks, cleaned and encoded, from the best score down."""
        masks = {
            index: finish(self.frame, self.logits[index], self.scores.item(index), min_area)
            for index in distinct(self.boxes, self.scores)
        }
        # A stray island can hide that two masks are one, so the cleaned masks are compared again.
        boxes, scores = np.zeros_like(self.boxes), np.full_like(self.scores, -np.inf)
        for index, mask in masks.items():
            if mask.area:
                boxes[index], scores[index] = mask.window, mask.score
        return [masks[index] for index in distinct(boxes, scores)]


def coco_results(masks: Sequence[Mask], image_id: int) -> list[dict[str, Any]]:
    """The model knows no classes, so every object has the category 1."""
    return [
        {
            "image_id": image_id,
            "category_id": 1,
            "score": mask.score,
            "bbox": [*mask.window[:2].tolist(), *(mask.window[2:] - mask.window[:2]).tolist()],
            "area": mask.area,
            "segmentation": mask.runs.to_coco()[0],
        }
        for mask in masks
    ]
