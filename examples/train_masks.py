"""Trains a small instance segmenter, and has pycocotools score it on held-out images.

By default the images are crops of the coins photograph. Its labels come from thresholding.
"""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm import tqdm

import jaxops
from examples import datasets, scoring, training
from examples.datasets import CROWD, GRID, SIDE

STRIDE, PROTOTYPES, DETECTIONS = 8, 8, 100
# The (x, y) of the middle of each cell of the detector, in pixels of the input.
CELLS = (np.indices((SIDE // STRIDE,) * 2, np.float32)[::-1].reshape(2, -1).T + 0.5) * STRIDE


class Segmenter(nn.Module):
    """Prototypes at half resolution, and a box, class logits and coefficients for each cell."""

    categories: int

    @nn.compact
    def __call__(self, pixels: jax.Array) -> tuple[jax.Array, ...]:
        def layer(x: jax.Array, width: int, side: int, stride: int = 1) -> jax.Array:
            return nn.silu(nn.LayerNorm()(nn.Conv(width, (side, side), stride)(x)))

        fine = nn.silu(nn.Conv(12, (4, 4), 2)(pixels / 64 - 2))
        x = layer(layer(fine, 24, 4, 2), 32, 4, 2)
        for _ in range(3):
            x += layer(x, 32, 3)
        coarse = jaxops.interpolate(nn.Dense(12)(x), fine.shape[-3:-1], mode="bilinear")
        protos = nn.Dense(PROTOTYPES)(nn.silu(nn.Dense(12)(fine) + coarse))
        head = nn.Dense(4 + PROTOTYPES + self.categories, kernel_init=nn.initializers.normal(0.01))
        cells = head(x).reshape(*pixels.shape[:-3], len(CELLS), -1)
        shifts, sides, coeffs, logits = jnp.split(cells, [2, 4, 4 + PROTOTYPES], -1)
        boxes = jnp.concatenate([CELLS + STRIDE * shifts, 4 * STRIDE * nn.softplus(sides)], -1)
        # Most cells are background, so scores start low.
        return protos, coeffs, jaxops.convert_boxes(boxes, "cxcywh", "xyxy"), logits - 3


def image_loss(outputs: tuple[jax.Array, ...], labels: datasets.Batch) -> jax.Array:
    """The four cells around an instance's centre learn it. The nearest centre wins a cell."""
    protos, coeffs, boxes, logits = outputs
    centres = jaxops.convert_boxes(labels.boxes, "xyxy", "cxcywh")[:, :2]
    distances = jnp.where(labels.classes >= 0, abs(centres - CELLS[:, None]).max(-1), jnp.inf)
    owner, is_matched = distances.argmin(1), distances.min(1) < STRIDE
    true = jnp.asarray(labels.boxes)[owner]

    iou = jaxops.box_iou(boxes, true, paired=True)
    box_loss = is_matched * (1 - iou + abs(boxes - true).mean(-1) / STRIDE)

    # A score learns its box's IoU, so that `nms` keeps the best of the four.
    quality = is_matched * jax.lax.stop_gradient(iou)
    wanted = quality[:, None] * nn.one_hot(labels.classes[owner], logits.shape[-1])
    ids, step = labels.target_ids(), STRIDE * GRID // SIDE
    counts = is_matched | (ids[step // 2 :: step, step // 2 :: step].ravel() != CROWD)
    score_loss = counts * optax.sigmoid_binary_cross_entropy(logits, wanted).sum(-1)

    # The other cells, and instances with no outline, get empty windows, which `mask_bce` skips.
    has_mask = is_matched & jnp.asarray(labels.has_outline)[owner]
    windows = has_mask[:, None] * jaxops.box_windows(true * GRID / SIDE, (GRID, GRID), padding=2)
    areas = jnp.prod(windows[:, 2:] - windows[:, :2], -1)
    sums = jaxops.mask_bce(protos, coeffs, windows, ids, owner + 1)
    mask_loss = 4 * sums / jnp.maximum(areas, 1)
    return (box_loss + score_loss + mask_loss).sum() / jnp.maximum(is_matched.sum(), 4)


def train(model: Segmenter, samples: list[datasets.Sample], steps: int) -> training.Trained:
    def loss(outputs: tuple[jax.Array, ...], batch: datasets.Batch) -> jax.Array:
        return jax.vmap(image_loss)(outputs, batch).mean()

    return training.fit(model, loss, optax.cosine_decay_schedule(6e-3, steps), samples, steps)


@functools.partial(jax.jit, static_argnames=("model", "largest"))
def predict(
    model: Segmenter, weights: Any, pixels: jax.Array, size: jax.Array, largest: tuple[int, int]
) -> scoring.Detections:
    """From a letterboxed image to results at its own `size`. Compiles once for all to `largest`."""
    outputs: Any = model.apply(weights, pixels)
    protos, coeffs, boxes, logits = outputs
    scores, classes = nn.sigmoid(logits.max(-1)), logits.argmax(-1)
    kept, valid = jaxops.nms(boxes, scores, DETECTIONS, score_threshold=0.05, classes=classes)

    content, frame = jaxops.letterbox(size, (SIDE, SIDE)), jnp.array([0, 0, size[1], size[0]])
    boxes = jaxops.transform_boxes(boxes[kept], content, frame).clip(0, jnp.tile(size[::-1], 2))
    masks = jaxops.decode_masks(
        protos,
        coeffs[kept],
        valid[:, None] * jaxops.box_windows(boxes, largest, padding=1),
        largest,
        source=content * GRID / SIDE,
        image_size=size,
        output="rle",
        # However noisy a mask is, a column interpolated from GRID values has no more edges.
        max_runs=GRID * largest[1] + 1,
    )
    boxes = jaxops.convert_boxes(boxes, "xyxy", "xywh")
    return scoring.Detections(boxes, scores[kept], classes[kept], masks, valid)


def detect(model: Segmenter, weights: Any, dataset: datasets.Dataset) -> list[scoring.Result]:
    largest = tuple(np.max([sample.size for sample in dataset.held_out], 0).tolist())
    results = []
    for sample in tqdm(dataset.held_out, desc="predicting", mininterval=1):
        found = predict(model, weights, sample.pixels, np.array(sample.size), largest)
        results += scoring.coco_results(found, sample, dataset)
    return results


def main(arguments: list[str] | None = None) -> None:
    kinds = "bbox", "segm"
    training.run(
        training.Example("train_masks", __doc__, 1000, kinds, Segmenter, train, detect), arguments
    )


if __name__ == "__main__":
    main()
