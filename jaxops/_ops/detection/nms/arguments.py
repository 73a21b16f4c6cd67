"""The arguments that both kinds of suppression share."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxops import _arguments
from jaxops._arguments import Operand
from jaxops._core.elements import is_whole_bytes
from jaxops._ops.detection.nms.scores import with_threshold

# Kernels count in int32, in steps of up to 1,024 that may pass the end.
_MAX_COUNT = _arguments.INT32_MAX - 1024


class Items(NamedTuple):
    scores: Operand
    score_threshold: Operand
    classes: list[Operand]  # one array, or none
    slots: int

    def operands(self, overlap_threshold: Operand) -> list[Operand]:
        """The scores, each image's two thresholds, and any classes."""
        thresholds = [overlap_threshold, self.score_threshold]
        if batch := self.scores.shape[:-1]:
            thresholds = [jnp.broadcast_to(threshold, batch) for threshold in thresholds]
        return [self.scores, *thresholds, *self.classes]


def _labels(caller: str, classes: object) -> Operand:
    labels = _arguments.whole_numbers(caller, "classes", classes)
    if isinstance(labels, np.ndarray) and labels.itemsize > 4:
        # Classes are only compared, and JAX would narrow these to 32 bits unchecked.
        return np.unique(labels, return_inverse=True)[1].reshape(labels.shape).astype("int32")
    return labels if is_whole_bytes(labels.dtype) else labels.astype("int8")


def checked(
    caller: str,
    noun: str,
    shape: tuple[int, ...],
    scores: object,
    score_threshold: object,
    classes: object,
    max_output: object,
) -> Items:
    """`shape` is `[..., n]`, and `noun` is what messages call one item."""

    def for_each(name: str, values: Operand) -> Operand:
        if values.shape != shape:
            raise ValueError(
                f"{caller}: {name} must have shape {shape}, one for each {noun}, got {values.shape}"
            )
        return values

    ranks, floor = with_threshold(caller, scores, score_threshold)
    ranks = for_each("scores", ranks)
    labels = [] if classes is None else [for_each("classes", _labels(caller, classes))]
    slots, n = _arguments.integer(caller, "max_output", max_output), shape[-1]
    if not 0 <= slots <= _MAX_COUNT or (isinstance(n, int) and n > _MAX_COUNT):
        raise ValueError(
            f"{caller}: max_output and n must be from 0 to {_MAX_COUNT}, got {slots} and {n}"
        )
    return Items(ranks, floor, labels, slots)
