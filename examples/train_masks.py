"""Trains a small instance segmenter, and has pycocotools score it on held-out images.

By default the images are crops of the coins photograph. Its labels come from thresholding.
"""

import argparse
import functools
import json
import pathlib
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm import tqdm, trange

import jaxops
from examples import coco, datasets, scoring
from examples.datasets import CROWD, GRID, SIDE

STRIDE, PROTOTYPES, BATCH, DETECTIONS = 8, 8, 8, 100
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
        coarse = jax.image.resize(nn.Dense(12)(x), fine.shape, "bilinear")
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

    iou = jaxops.box_iou(boxes[:, None], true[:, None])[:, 0, 0]
    box_loss = is_matched * (1 - iou + abs(boxes - true).mean(-1) / STRIDE)

    # A score learns its box's IoU, so that `nms` keeps the best of the four.
    quality = is_matched * jax.lax.stop_gradient(iou)
    wanted = quality[:, None] * nn.one_hot(labels.classes[owner], logits.shape[-1])
    step = STRIDE * GRID // SIDE
    counts = is_matched | (labels.ids[step // 2 :: step, step // 2 :: step].ravel() != CROWD)
    score_loss = counts * optax.sigmoid_binary_cross_entropy(logits, wanted).sum(-1)

    # The other cells get empty windows, which `mask_bce` skips.
    windows = is_matched[:, None] * jaxops.box_windows(true * GRID / SIDE, (GRID, GRID), padding=2)
    areas = jnp.prod(windows[:, 2:] - windows[:, :2], -1)
    sums = jaxops.mask_bce(protos, coeffs, windows, labels.ids, owner + 1)
    mask_loss = 4 * sums / jnp.maximum(areas, 1)
    return (box_loss + score_loss + mask_loss).sum() / jnp.maximum(is_matched.sum(), 4)


def train(model: Segmenter, samples: list[datasets.Sample], steps: int) -> tuple[Any, list[float]]:
    """The trained weights, and the loss at each step."""
    adam = optax.adam(optax.cosine_decay_schedule(6e-3, steps), b2=0.99)
    optimizer = optax.chain(optax.clip_by_global_norm(5), adam)

    def loss(weights: Any, batch: datasets.Batch) -> jax.Array:
        outputs: Any = model.apply(weights, batch.pixels)
        return jax.vmap(image_loss)(outputs, batch).mean()

    @jax.jit
    def step(weights: Any, state: Any, batch: datasets.Batch) -> tuple[Any, Any, jax.Array]:
        value, gradients = jax.value_and_grad(loss)(weights, batch)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(weights, updates), state, value

    weights = jax.jit(model.init)(jax.random.key(0, impl="rbg"), samples[0].pixels)
    state, batches, curve = jax.jit(optimizer.init)(weights), datasets.batches(samples, BATCH), []
    for _ in (progress := trange(steps, desc="training", mininterval=1)):
        weights, state, value = step(weights, state, next(batches))
        curve.append(float(value))
        progress.set_postfix(loss=f"{curve[-1]:.3f}", refresh=False)
    return weights, curve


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
    parser = argparse.ArgumentParser(prog="python -m examples.train_masks", description=__doc__)
    parser.add_argument("--coco", type=pathlib.Path, metavar="FILE", help="your own annotations")
    parser.add_argument("--images", type=pathlib.Path, metavar="DIR", help="and their images")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--implementation", choices=["ffi", "xla", "auto"])
    parser.add_argument("--out", type=pathlib.Path, default=pathlib.Path("build/train_masks.png"))
    options = parser.parse_args(arguments)
    if options.steps < 1:
        parser.error(f"--steps must be at least 1, got {options.steps}")
    if (options.coco is None) != (options.images is None):
        parser.error("--coco and --images go together")
    try:
        data = (
            datasets.from_coco(options.coco, options.images) if options.coco else datasets.coins()
        )
        options.out.parent.mkdir(parents=True, exist_ok=True)
    except (coco.CocoError, OSError) as error:
        parser.error(str(error))
    source = options.coco or "crops of the coins photograph, labelled by thresholding"
    print(f"{source}: {len(data.training)} to train on, {len(data.held_out)} held out", flush=True)

    model = Segmenter(len(data.categories))
    with jaxops.use_implementation(options.implementation):
        weights, curve = train(model, data.training, options.steps)
        results = detect(model, weights, data)
    path = options.out.with_name(f"{options.out.stem}_results.json")
    path.write_text(json.dumps(results))
    print(f"loss {curve[0]:.3f} -> {curve[-1]:.3f}\n{len(results)} detections: {path}")
    for kind in ("bbox", "segm"):
        overall, at_half = scoring.average_precision(results, data, kind)
        print(f"held-out {kind} AP {overall:.3f}, AP50 {at_half:.3f}")
    scoring.draw(results, data, curve, options.out)
    print(f"picture: {options.out}")


if __name__ == "__main__":
    main()
