"""Runs the network and the steps around it, for a grid of points or for one prompt."""

import contextlib
import time
from collections.abc import Iterator

import jax
import numpy as np
from tqdm import tqdm

from examples.segment import decoder, encoder, masks
from examples.segment.checkpoint import Model

BATCH = 16  # points in each call of the decoder


class Segmenter:
    """Encodes one photograph, uint8 `[height, width, 3]`, and then answers prompts on it."""

    def __init__(self, model: Model, photograph: np.ndarray) -> None:
        self.model, self.network_seconds = model, 0.0
        self.frame = masks.Frame((photograph.shape[0], photograph.shape[1]), model.config.side)
        pixels = masks.network_input(self.frame, photograph).block_until_ready()
        with self._timing_network():
            embedding = encoder.embed_image(model, pixels)
            self.image = jax.block_until_ready(decoder.prepare(*model, embedding))

    def one_object(self, prompt: list[float], min_area: float) -> list[masks.Mask]:
        """The best mask for a point or an xyxy box, or none if that mask is empty."""
        (logits,), (scores,) = self.decode(np.array([prompt]), -np.inf)
        mask = masks.finish(self.frame, logits[scores.argmax()], scores.max(), min_area)
        return [mask] if mask.area else []

    def every_object(
        self, grid: int, least_score: float, least_stability: float, min_area: float
    ) -> list[masks.Mask]:
        """Prompts with `grid` by `grid` points. The masks come from the best score down."""
        points = grid_points(self.frame.size, grid)
        candidates = masks.Candidates(self.frame, least_score, least_stability)
        with tqdm(total=len(points), desc="decoding", unit="point") as progress:
            for start in range(0, len(points), BATCH):
                batch = points[start : start + BATCH]
                # A short last batch is padded, since a second shape would be compiled again.
                padded = np.resize(batch, (min(BATCH, len(points)), 2))
                logits, scores = self.decode(padded, least_score)
                is_real = np.arange(len(padded))[:, None] < len(batch)
                candidates.add(logits, np.where(is_real, scores, -np.inf))
                progress.update(len(batch))
        return candidates.finish(min_area)

    def decode(self, prompts: np.ndarray, least_score: float) -> tuple[np.ndarray, np.ndarray]:
        """`decoder.decode`, for prompts in pixels of the photograph."""
        with self._timing_network():
            placed = self.frame.to_input(prompts)
            return jax.device_get(decoder.decode(*self.model, self.image, placed, least_score))

    @contextlib.contextmanager
    def _timing_network(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.network_seconds += time.perf_counter() - start


def grid_points(size: masks.Size, grid: int) -> np.ndarray:
    """The `(x, y)` of the centres of `grid` by `grid` equal cells, row by row."""
    centres = (np.arange(grid) + 0.5) / grid
    return np.stack(np.meshgrid(centres * size[1], centres * size[0]), -1).reshape(-1, 2)
