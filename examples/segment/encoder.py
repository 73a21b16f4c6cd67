"""The image encoder: a vision transformer whose layers attend within windows, or globally.

Each layer is a call of its own, so only one of each kind is compiled, and progress can be shown.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from examples.segment.checkpoint import Model, Weights
from examples.segment.layers import gelu, layer_norm, linear


def embed_image(model: Model, pixels: jax.Array) -> jax.Array:
    """Turns normalised pixels `[side, side, 3]` into features `[cells, cells, decoder_width]`."""
    config, weights = model.config, model.weights["vision_encoder"]
    x = _embed_patches(weights["patch_embed"]["projection"], weights["pos_embed"], pixels)
    for layer in tqdm(range(config.encoder_layers), desc="encoding", unit="layer"):
        x = _block(weights["layers"][str(layer)], x, config.encoder_heads, config.window_of(layer))
        x.block_until_ready()
    return _neck(weights["neck"], x)


def _convolve(x: jax.Array, kernel: jax.Array, stride: int = 1) -> jax.Array:
    axes = "NHWC", "OIHW", "NHWC"
    return jax.lax.conv_general_dilated(
        x[None], kernel, (stride, stride), "SAME", dimension_numbers=axes
    )[0]


@jax.jit
def _embed_patches(weights: Weights, positions: jax.Array, pixels: jax.Array) -> jax.Array:
    kernel = weights["weight"]
    return _convolve(pixels, kernel, stride=kernel.shape[-1]) + weights["bias"] + positions[0]


@jax.jit
def _neck(weights: Weights, x: jax.Array) -> jax.Array:
    x = layer_norm(weights["layer_norm1"], _convolve(x, weights["conv1"]["weight"]))
    return layer_norm(weights["layer_norm2"], _convolve(x, weights["conv2"]["weight"]))


@functools.partial(jax.jit, static_argnames=("heads", "window"))
def _block(weights: Weights, x: jax.Array, heads: int, window: int) -> jax.Array:
    x += _attention(weights["attn"], layer_norm(weights["layer_norm1"], x), heads, window)
    hidden = gelu(linear(weights["mlp"]["lin1"], layer_norm(weights["layer_norm2"], x)))
    return x + linear(weights["mlp"]["lin2"], hidden)


def _attention(weights: Weights, x: jax.Array, heads: int, window: int) -> jax.Array:
    cells, _, width = x.shape
    windows, depth = -(-cells // window), width // heads
    # The model pads the features with zeros, and attends to those too. They project to the bias.
    padding = (0, windows * window - cells)
    qkv = jnp.pad(x @ weights["qkv"]["weight"].T, (padding, padding, (0, 0)))
    qkv = (qkv + weights["qkv"]["bias"]).reshape(windows, window, windows, window, 3, heads, depth)
    qkv = qkv.transpose(4, 0, 2, 5, 1, 3, 6).reshape(3, -1, window, window, depth)

    offsets = np.subtract.outer(np.arange(window), np.arange(window)) + window - 1
    by_row, by_column = weights["rel_pos_h"][offsets], weights["rel_pos_w"][offsets]
    # One head of one window at a time, since all the heads' global scores would take 800 MB.
    mixed = jax.lax.map(lambda head: _attend(by_row, by_column, *head), tuple(qkv))

    mixed = mixed.reshape(windows, windows, heads, window, window, depth)
    mixed = mixed.transpose(0, 3, 1, 4, 2, 5).reshape(windows * window, windows * window, width)
    return linear(weights["proj"], mixed[:cells, :cells])


def _attend(
    by_row: jax.Array, by_column: jax.Array, queries: jax.Array, keys: jax.Array, values: jax.Array
) -> jax.Array:
    """A score is `q . (k / sqrt(depth) + by_row[y, key's y] + by_column[x, key's x])`."""
    side, _, depth = queries.shape
    row_scores = jnp.einsum("yxd,yjd->yxj", queries, by_row).reshape(-1, side, 1)
    column_scores = jnp.einsum("yxd,xid->yxi", queries, by_column).reshape(-1, 1, side)
    scores = queries.reshape(-1, depth) @ (keys.reshape(-1, depth) * depth**-0.5).T
    scores += (row_scores + column_scores).reshape(scores.shape)
    # Dividing after the product takes `depth` divisions for each query, and not one for each key.
    shares = jnp.exp(scores - scores.max(-1, keepdims=True))
    return shares @ values.reshape(-1, depth) / shares.sum(-1, keepdims=True)
