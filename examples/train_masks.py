"""Trains a small prototype network on the coins photograph, with `mask_bce` and `decode_masks`.

The labels come from thresholding the photograph, and the network is scored on the image that it
was trained on. This shows the functions at work, and says nothing of how well it generalises.
"""

import argparse
import pathlib
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure
from skimage import color
from tqdm import trange

import jaxops
from examples import scenes

PROTOTYPES = 8


class Segmenter(nn.Module):
    """Prototypes at half resolution, and coefficients from the features at each box's centre."""

    @nn.compact
    def __call__(self, photograph: jax.Array, boxes: jax.Array) -> tuple[jax.Array, jax.Array]:
        x = nn.gelu(nn.Conv(12, (4, 4), 2)(4 * photograph[..., None] - 2))
        for dilation in (1, 2, 4):
            padded = jaxops.pad(x, {0: (dilation, dilation), 1: (dilation, dilation)}, "reflect")
            x += nn.gelu(nn.Conv(12, (3, 3), padding="VALID", kernel_dilation=dilation)(padded))
        centres = ((boxes[:, 1::-1] + boxes[:, :1:-1]) / 2 * jnp.array(x.shape[:2])).astype(int)
        patches = jax.vmap(lambda at: jaxops.padded_slice(x, at - 4, (8, 8), (0, 1)))(centres)
        return nn.Dense(PROTOTYPES)(x), nn.Dense(PROTOTYPES)(patches.mean((1, 2)))


def train(scene: scenes.Scene, steps: int) -> tuple[Any, list[float]]:
    """The trained prototypes and coefficients, and the loss at each step."""
    model: Any = Segmenter()
    inputs = scene.photograph, scene.boxes
    weights = jax.jit(model.init)(jax.random.key(0), *inputs)
    size = jax.eval_shape(model.apply, weights, *inputs)[0].shape[:2]
    targets = scenes.resized(scene.masks, size)
    windows = jaxops.box_windows(scene.boxes, size, normalized=True, padding=1)
    areas = jnp.prod(windows[:, 2:] - windows[:, :2], -1)
    optimizer = optax.adam(optax.cosine_decay_schedule(3e-3, steps))

    def loss(weights: Any) -> jax.Array:
        protos, coeffs = model.apply(weights, *inputs)
        return (jaxops.mask_bce(protos, coeffs, windows, targets) / jnp.maximum(areas, 1)).mean()

    @jax.jit
    def step(weights: Any, state: Any) -> tuple[Any, Any, jax.Array]:
        value, gradients = jax.value_and_grad(loss)(weights)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(weights, updates), state, value

    state, curve = optimizer.init(weights), []
    for _ in (progress := trange(steps, desc="training", mininterval=1)):
        weights, state, value = step(weights, state)
        curve.append(float(value))
        progress.set_postfix(loss=f"{curve[-1]:.4f}", refresh=False)
    return jax.jit(model.apply)(weights, *inputs), curve


def mean_iou(masks: np.ndarray, truth: np.ndarray) -> float:
    return float(np.mean((masks & truth).sum((1, 2)) / (masks | truth).sum((1, 2))))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.train_masks", description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--implementation", choices=["ffi", "xla"])
    parser.add_argument("--out", type=pathlib.Path, default=pathlib.Path("build/train_masks.png"))
    options = parser.parse_args()
    if options.steps < 1:
        parser.error(f"--steps must be at least 1, got {options.steps}")

    scene = scenes.coins()
    size = scene.masks.shape[1:]
    windows = jaxops.box_windows(scene.boxes, size, normalized=True, padding=2)
    with jaxops.use_implementation(options.implementation):
        (protos, coeffs), curve = train(scene, options.steps)
        masks = np.asarray(jaxops.decode_masks(protos, coeffs, windows, size))
        labels = np.asarray(jaxops.decode_masks(protos, coeffs, windows, size, output="labels"))
    score = mean_iou(masks, scene.masks)
    print(f"loss {curve[0]:.4f} -> {curve[-1]:.4f}")
    print(f"mean IoU {score:.3f} over {len(masks)} coins, against labels made by thresholding")

    figure = Figure(figsize=(10, 4), layout="constrained")
    overlay, plot = figure.subplots(1, 2)
    overlay.imshow(color.label2rgb(labels, scene.photograph, alpha=0.4))
    overlay.set(title=f"decoded masks, mean IoU {score:.3f}", xticks=[], yticks=[])
    plot.semilogy(curve)
    plot.set(xlabel="step", ylabel="loss for each pixel in a box")
    options.out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.out, dpi=110)
    print(f"picture: {options.out}")


if __name__ == "__main__":
    main()
