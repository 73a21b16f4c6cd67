"""Draws masks over the photograph, each in its own colour and with an outline."""

import colorsys
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from examples.segment.masks import Mask

OPACITY = 0.5


def draw(photograph: np.ndarray, masks: Sequence[Mask]) -> np.ndarray:
    """Smaller masks are drawn over larger ones, so that an object does not hide its parts."""
    labels = np.zeros(photograph.shape[:2], np.uint16)
    for label, mask in enumerate(sorted(masks, key=lambda mask: -mask.area), 1):
        labels = _paint(labels, mask.runs, label)
    # Steps of the golden ratio keep any few hues in a row far apart.
    hues = np.arange(len(masks) + 1) * 0.618034 % 1
    colours = 255 * np.array([colorsys.hsv_to_rgb(hue, 0.8, 1) for hue in hues], np.float32)
    return np.asarray(_blend(photograph, labels, colours))


@functools.partial(jax.jit, donate_argnames="labels")
def _paint(labels: jax.Array, runs: jaxops.RunLengths, label: int) -> jax.Array:
    return jnp.where(jaxops.decode_rle(runs, labels.shape)[0], label, labels)


@jax.jit
def _blend(photograph: jax.Array, labels: jax.Array, colours: jax.Array) -> jax.Array:
    reach = max(1, round(max(labels.shape) / 1000))  # the outline's width
    around = jaxops.pad(labels, reach, "replicate")
    beside = around[reach:-reach, : -2 * reach], around[reach:-reach, 2 * reach :]
    over = around[: -2 * reach, reach:-reach], around[2 * reach :, reach:-reach]
    is_outline = functools.reduce(jnp.minimum, beside + over) < labels
    opacity = jnp.where(is_outline, 1, OPACITY * (labels > 0))[..., None]
    return jnp.rint(photograph + opacity * (colours[labels] - photograph)).astype(jnp.uint8)
