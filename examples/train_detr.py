"""Trains a small deformable DETR, and has pycocotools score its boxes on held-out images.

It has no `nms`. Matching each object to one query teaches the others to stay silent. By default the
images are crops of the coins photograph, whose labels come from thresholding.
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
from examples.datasets import SIDE

WIDTH, HEADS, POINTS, DECODER_LAYERS = 48, 4, 4, 2
LEVELS = ((SIDE // 8, SIDE // 8), (SIDE // 16, SIDE // 16))


def anchors(side: int) -> np.ndarray:
    """A box around each cell of a square grid. Boxes are centres and sides, from 0 to 1."""
    centres = (np.indices((side, side), np.float32)[::-1].reshape(2, -1).T + 0.5) / side
    return np.hstack([centres, np.full_like(centres, 1.5 / side)])


PIXEL_BOXES, QUERY_BOXES = np.concatenate([anchors(side) for side, _ in LEVELS]), anchors(6)


def _star(key: jax.Array, shape: tuple[int, ...], dtype: Any) -> jax.Array:
    """At first each head looks in a direction of its own, out to the edge of the box."""
    angles = 2 * np.pi * np.arange(HEADS) / HEADS
    directions = np.stack([np.cos(angles), np.sin(angles)], -1)[:, None, None]
    return jnp.broadcast_to(directions * np.arange(1, POINTS + 1)[:, None], shape).astype(dtype)


class Attention(nn.Module):
    """Each query looks at a few points in and around its box, and then passes through an MLP."""

    @nn.compact
    def __call__(self, x: jax.Array, boxes: jax.Array, memory: jax.Array) -> jax.Array:
        taps, zeros = (HEADS, len(LEVELS), POINTS), nn.initializers.zeros
        value = nn.DenseGeneral((HEADS, WIDTH // HEADS))(memory)
        offsets = nn.DenseGeneral((*taps, 2), kernel_init=zeros, use_bias=False)(x)
        offsets += self.param("star", _star, (*taps, 2), x.dtype)
        centres, sides = jnp.split(boxes[..., None, None, None, :], 2, -1)
        locations = centres + offsets * sides / (2 * POINTS)
        weights = nn.softmax(nn.DenseGeneral(taps, kernel_init=zeros)(x), (-2, -1))
        heads = jaxops.deformable_attention(value, LEVELS, locations, weights)
        x = nn.LayerNorm()(x + nn.DenseGeneral(WIDTH, (-2, -1))(heads))
        return nn.LayerNorm()(x + nn.Dense(WIDTH)(nn.silu(nn.Dense(2 * WIDTH)(x))))


class Detr(nn.Module):
    """Gives class logits and boxes, `[layers, ..., queries, categories or 4]`."""

    categories: int

    @nn.compact
    def __call__(self, pixels: jax.Array) -> tuple[jax.Array, jax.Array]:
        def layer(x: jax.Array, width: int, side: int, stride: int = 1) -> jax.Array:
            return nn.silu(nn.LayerNorm()(nn.Conv(width, (side, side), stride)(x)))

        batch = pixels.shape[:-3]
        fine = layer(layer(pixels / 64 - 2, 24, 4, 4), WIDTH, 4, 2)
        fine += layer(fine, WIDTH, 3)
        levels = fine, layer(fine, WIDTH, 3, 2)
        memory = jnp.concatenate([level.reshape(*batch, -1, WIDTH) for level in levels], -2)
        memory = Attention()(memory, jnp.asarray(PIXEL_BOXES), memory)

        # A query starts from the features at its anchor.
        boxes = jnp.broadcast_to(QUERY_BOXES, (*batch, *QUERY_BOXES.shape))
        encoded = memory[..., : LEVELS[0][0] * LEVELS[0][1], :].reshape(fine.shape)
        x, outputs = jaxops.grid_sample(encoded, 2 * boxes[..., :2] - 1), []
        for _ in range(DECODER_LAYERS):
            x = Attention()(x, boxes, memory)
            # Queries compare their boxes, so that only one of them claims an object.
            placed = x + nn.Dense(WIDTH)(jnp.sin(nn.Dense(WIDTH)(8 * boxes)))
            x = nn.LayerNorm()(x + nn.MultiHeadAttention(HEADS)(placed))
            head = nn.Dense(4 + self.categories, kernel_init=nn.initializers.normal(0.01))
            steps, logits = jnp.split(head(nn.silu(nn.Dense(WIDTH)(x))), [4], -1)
            centres = boxes[..., :2] + steps[..., :2] * boxes[..., 2:]
            refined = jnp.concatenate([centres, boxes[..., 2:] * jnp.exp(steps[..., 2:])], -1)
            outputs.append((logits - 2, refined))  # most queries find nothing, so scores start low
            boxes = jax.lax.stop_gradient(refined)
        return jax.tree.map(lambda *layers: jnp.stack(layers), *outputs)


def box_error(a: jax.Array, b: jax.Array) -> jax.Array:
    corners = [jaxops.convert_boxes(boxes, "cxcywh", "xyxy") for boxes in (a, b)]
    giou = jaxops.box_iou(corners[0], corners[1], kind="giou", paired=True)
    return 5 * abs(a - b).sum(-1) + 2 * (1 - giou)


def image_loss(logits: jax.Array, boxes: jax.Array, labels: datasets.Batch) -> jax.Array:
    """For one layer and one image. `vmap` makes all their matchings one call."""
    true = jaxops.convert_boxes(labels.boxes / SIDE, "xyxy", "cxcywh")
    cost = box_error(boxes[:, None], true) - 2 * nn.sigmoid(logits)[:, labels.classes]
    # A cost of NaN would forbid its pair, and so hide a model that has diverged.
    cost = jnp.where(jnp.isfinite(cost), cost, -1e6)
    target = jaxops.linear_assignment(cost, valid_columns=labels.classes >= 0).column_of_row
    wanted = nn.one_hot(jnp.where(target >= 0, labels.classes[target], -1), logits.shape[-1])
    class_loss = optax.sigmoid_focal_loss(logits, wanted, alpha=0.5).sum(-1)
    return (4 * class_loss + jnp.where(target >= 0, box_error(boxes, true[target]), 0)).sum()


def train(model: Detr, samples: list[datasets.Sample], steps: int) -> training.Trained:
    def loss(outputs: tuple[jax.Array, jax.Array], batch: datasets.Batch) -> jax.Array:
        losses = jax.vmap(jax.vmap(image_loss), (0, 0, None))(*outputs, batch)
        return losses.sum() / jnp.maximum((batch.classes >= 0).sum(), 1)

    rate = optax.warmup_cosine_decay_schedule(3e-4, 3e-3, steps // 20, steps)
    return training.fit(model, loss, rate, samples, steps)


@functools.partial(jax.jit, static_argnames="model")
def predict(model: Detr, weights: Any, pixels: jax.Array, size: jax.Array) -> scoring.Detections:
    """From a letterboxed image to the last layer's boxes at the image's own `size`."""
    outputs: Any = model.apply(weights, pixels)
    logits, boxes = outputs[0][-1], jaxops.convert_boxes(SIDE * outputs[1][-1], "cxcywh", "xyxy")
    content, frame = jaxops.letterbox(size, (SIDE, SIDE)), jnp.array([0, 0, size[1], size[0]])
    boxes = jaxops.transform_boxes(boxes, content, frame).clip(0, jnp.tile(size[::-1], 2))
    scores = nn.sigmoid(logits.max(-1))
    boxes = jaxops.convert_boxes(boxes, "xyxy", "xywh")
    return scoring.Detections(boxes, scores, logits.argmax(-1), None, scores > 0.05)


def detect(model: Detr, weights: Any, dataset: datasets.Dataset) -> list[scoring.Result]:
    results = []
    for sample in tqdm(dataset.held_out, desc="predicting", mininterval=1):
        found = predict(model, weights, sample.pixels, np.array(sample.size))
        results += scoring.coco_results(found, sample, dataset)
    return results


def main(arguments: list[str] | None = None) -> None:
    training.run(
        training.Example("train_detr", __doc__, 1500, ("bbox",), Detr, train, detect), arguments
    )


if __name__ == "__main__":
    main()
