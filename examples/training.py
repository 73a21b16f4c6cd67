"""What the examples that train have in common: the optimiser's loop, the options and the report."""

import argparse
import json
import pathlib
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import optax
from tqdm import trange

import jaxops
from examples import coco, datasets, scoring

BATCH = 8

Trained = tuple[Any, list[float]]  # the weights, and the loss at each step


def fit(
    model: nn.Module,
    loss_of: Callable[[Any, datasets.Batch], jax.Array],
    rate: optax.Schedule,
    samples: list[datasets.Sample],
    steps: int,
) -> Trained:
    """`loss_of` takes the model's outputs for a batch, and the batch."""
    optimizer = optax.chain(optax.clip_by_global_norm(5), optax.adam(rate, b2=0.99))

    def loss(weights: Any, batch: datasets.Batch) -> jax.Array:
        return loss_of(model.apply(weights, batch.pixels), batch)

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


class Example(NamedTuple):
    name: str  # of its module
    description: str
    steps: int
    kinds: tuple[str, ...]  # of pycocotools' scores
    model: Callable[[int], Any]  # from the number of categories
    train: Callable[[Any, list[datasets.Sample], int], Trained]
    detect: Callable[[Any, Any, datasets.Dataset], list[scoring.Result]]


def run(example: Example, arguments: list[str] | None) -> None:
    parser = argparse.ArgumentParser(
        prog=f"python -m examples.{example.name}", description=example.description
    )
    parser.add_argument("--coco", type=pathlib.Path, metavar="FILE", help="your own annotations")
    parser.add_argument("--images", type=pathlib.Path, metavar="DIR", help="and their images")
    parser.add_argument("--steps", type=int, default=example.steps)
    parser.add_argument("--implementation", choices=["ffi", "xla", "auto"])
    parser.add_argument("--out", type=pathlib.Path, default=f"build/{example.name}.png")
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
    bare = sum((~sample.has_outline).sum() for sample in data.training + data.held_out)
    if bare and "segm" in example.kinds:
        print(f"annotations with no outline, which train and score no mask: {bare}", flush=True)

    model = example.model(len(data.categories))
    with jaxops.use_implementation(options.implementation):
        weights, curve = example.train(model, data.training, options.steps)
        results = example.detect(model, weights, data)
    path = options.out.with_name(f"{options.out.stem}_results.json")
    path.write_text(json.dumps(results))
    print(f"loss {curve[0]:.3f} -> {curve[-1]:.3f}\n{len(results)} detections: {path}")
    for kind in example.kinds:
        overall, at_half = scoring.average_precision(results, data, kind)
        print(f"held-out {kind} AP {overall:.3f}, AP50 {at_half:.3f}")
    scoring.draw(results, data, curve, options.out)
    print(f"picture: {options.out}")
