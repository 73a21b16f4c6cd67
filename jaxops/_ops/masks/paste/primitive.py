"""Stretching small masks over their boxes. The operands are masks, boxes and image sizes."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core.arithmetic import divide
from jaxops._core.op import Op
from jaxops._ops.masks.bilinear import interpolate
from jaxops._ops.masks.canvas import Canvas, draw


def _taps(low: jax.Array, high: jax.Array, size: int, outputs: int) -> tuple[Any, Any, Any]:
    """Into an axis of `size` pixels that has gained a zero at either end."""
    position = divide(jnp.arange(outputs, dtype=low.dtype) + 0.5 - low, high - low) * size - 0.5
    position = jnp.clip(position, -1, size)
    below = jnp.floor(position)
    taps = below.astype("int32") + 1, jnp.ceil(position).astype("int32") + 1, position - below
    return lax.optimization_barrier(taps)


def _paste_one(
    mask: jax.Array, box: jax.Array, size: tuple[int, int], threshold: float
) -> jax.Array:
    values = jnp.pad(mask.astype(box.dtype), 1)
    values = interpolate(values, *_taps(box[0], box[2], mask.shape[1], size[1]), axis=1)
    values = interpolate(values, *_taps(box[1], box[3], mask.shape[0], size[0]), axis=0)
    sides = box[2:] - box[:2]
    return (values >= threshold) & (jnp.isfinite(sides) & (sides > 0)).all()


def _paste_lax(
    masks: jax.Array, boxes: jax.Array, image_size: jax.Array, *, canvas: Canvas, threshold: float
) -> list[jax.Array]:
    paste = jax.vmap(functools.partial(_paste_one, size=canvas.size, threshold=threshold))
    return draw(paste, canvas, (masks, boxes), image_size)


paste_masks = Op(
    "paste_masks",
    result=lambda masks, boxes, image_sizes, canvas, threshold: canvas.results(boxes.shape[:-1]),
    batch_rank=lambda masks, boxes, image_sizes, **params: boxes.ndim - 2,
    lax_form=_paste_lax,
    custom_call=lambda platform, masks, boxes, image_sizes, canvas, threshold: canvas.call(
        platform, "jaxops_paste_v1", boxes.shape[:-1], threshold=threshold
    ),
    multiple_results=True,
    keeps_weak_type=False,
    lax_form_is_unbatched=True,
)
paste_masks.def_constant()
