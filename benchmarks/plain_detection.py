"""The best forms of suppression, pasting and decoding that we can write without a kernel."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.mask_head import two_taps
from benchmarks.movement import inside
from jaxops import box_iou

IOU_THRESHOLD, SCORE_THRESHOLD, TILE = 0.7, 0.25, 256


def _strikes(boxes: Any, classes: Any, others: Any, other_classes: Any) -> jax.Array:
    return (box_iou(boxes, others) > IOU_THRESHOLD) & (classes[:, None] == other_classes)


def nms_by_loop(boxes: Any, scores: Any, classes: Any, max_output: int) -> jax.Array:
    """Takes the best box and strikes out its neighbours."""

    def step(state: Any) -> Any:
        place, left, kept = state
        best = left.argmax()
        struck = _strikes(boxes[best, None], classes[best, None], boxes, classes)[0]
        return place + 1, jnp.where(struck, 0, left).at[best].set(0), kept.at[place].set(best)

    start = 0, scores, jnp.full(max_output, -1)
    return lax.while_loop(
        lambda s: (s[0] < max_output) & (s[1].max() > SCORE_THRESHOLD), step, start
    )[2]


def nms_by_tiles(boxes: Any, scores: Any, classes: Any, max_output: int) -> jax.Array:
    """Sorts, and tests each tile against the kept boxes, and against itself until it settles."""
    candidates = (scores > SCORE_THRESHOLD).sum()
    order = jnp.pad(jnp.argsort(-scores), (0, TILE))

    def step(state: Any) -> Any:
        first, count, kept = state
        tile = lax.dynamic_slice(order, [first], [TILE])
        own = boxes[tile], classes[tile]
        struck = (_strikes(boxes[kept], classes[kept], *own) & (kept >= 0)[:, None]).any(0)
        free = ~struck & (first + jnp.arange(TILE) < candidates)
        among = jnp.triu(_strikes(*own, *own), 1)
        alive, _ = lax.while_loop(
            lambda pair: (pair[0] != pair[1]).any(),
            lambda pair: (free & ~(among & pair[0][:, None]).any(0), pair[0]),
            (free, ~free),
        )
        places = jnp.where(alive, count + alive.cumsum() - 1, max_output)
        return first + TILE, count + alive.sum(), kept.at[places].set(tile, mode="drop")

    start = 0, 0, jnp.full(max_output, -1)
    return lax.while_loop(lambda s: (s[0] < candidates) & (s[1] < max_output), step, start)[2]


def paste(masks: Any, boxes: Any, size: tuple[int, int]) -> jax.Array:
    """Two-tap gathers on each axis."""

    def paste_one(mask: Any, box: Any) -> jax.Array:
        values = jnp.pad(mask, 1)
        for axis, low, high in ((1, box[0], box[2]), (0, box[1], box[3])):
            at = (jnp.arange(size[axis]) + 0.5 - low) / (high - low) * mask.shape[axis] + 0.5
            at = lax.optimization_barrier(jnp.clip(at, 0, mask.shape[axis] + 1))
            near, far = (values.take(at.astype(int) + i, axis, mode="clip") for i in (0, 1))
            values = near + jnp.expand_dims(at - jnp.floor(at), 1 - axis) * (far - near)
        return values >= 0.5

    return jax.vmap(paste_one)(masks, boxes)


def decode(protos: Any, coeffs: Any, windows: Any, size: tuple[int, int]) -> jax.Array:
    logits = jnp.einsum("nk,hwk->nhw", coeffs, protos, precision="highest")
    return (two_taps(two_taps(logits, 2, size[1]), 1, size[0]) > 0) & inside(jnp, windows, *size)
