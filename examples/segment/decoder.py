"""The prompt encoder and the mask decoder.

A prompt is seven tokens, and the image is 4,096. So the attention between the two never projects
the image. It moves each projection to the tokens' side, since `q . (W x) = (W^T q) . x`, which
takes less than half the arithmetic. In the first layer the image is still the same for every
prompt, and `prepare` projects it once.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from examples.segment.checkpoint import MASK_TOKENS, Config, Weights
from examples.segment.layers import gelu, layer_norm, linear


class Prepared(NamedTuple):
    """What the prompts on one image share. Each array has a row for each cell."""

    features: jax.Array
    positions: jax.Array
    # The first layer's projections of the image, as [heads, cells * cells, depth].
    keys: jax.Array
    values: jax.Array
    queries: jax.Array


@functools.partial(jax.jit, static_argnames="config")
def prepare(config: Config, weights: Weights, embedding: jax.Array) -> Prepared:
    centres = (jnp.arange(config.cells) + 0.5) / config.cells
    grid = jnp.stack(jnp.meshgrid(centres, centres), -1).reshape(-1, 2)
    positions = _encode_positions(weights, grid)
    features = embedding.reshape(positions.shape)
    features += weights["prompt_encoder"]["no_mask_embed"]["weight"]
    layer = weights["mask_decoder"]["transformer"]["layers"]["0"]
    reading, writing = layer["cross_attn_token_to_image"], layer["cross_attn_image_to_token"]
    heads = config.decoder_heads
    return Prepared(
        features,
        positions,
        keys=_project(reading["k_proj"], features + positions, heads),
        values=_project(reading["v_proj"], features, heads),
        queries=_project(writing["q_proj"], features + positions, heads),
    )


@functools.partial(jax.jit, static_argnames="config")
def decode(
    config: Config, weights: Weights, image: Prepared, prompts: jax.Array, least_score: float
) -> tuple[jax.Array, jax.Array]:
    """The logits `[n, masks, 4 * cells, 4 * cells]` and the predicted IoUs `[n, masks]`.

    `prompts` are points `[n, 2]` or xyxy boxes `[n, 4]`, in pixels of the network's input. A point
    is ambiguous and gets three masks, and a box gets one. If none of a prompt's masks scores more
    than `least_score`, they are not worked out, and their logits are zeros.
    """
    decoder = weights["mask_decoder"]
    chosen = range(1, MASK_TOKENS) if prompts.shape[1] == 2 else range(1)
    shape = len(chosen), 4 * config.cells, 4 * config.cells

    def decode_one(prompt: jax.Array) -> tuple[jax.Array, jax.Array]:
        tokens = _tokens(config, weights, prompt)
        tokens, features = _transformer(config, decoder["transformer"], image, tokens)
        scores = _head(decoder["iou_prediction_head"], tokens[0])[chosen.start : chosen.stop]

        def draw() -> jax.Array:
            heads = decoder["output_hypernetworks_mlps"]
            coefficients = jnp.stack([_head(heads[str(i)], tokens[1 + i]) for i in chosen])
            return _upscaled_logits(decoder, features, coefficients, config.cells)

        return jax.lax.cond(scores.max() > least_score, draw, lambda: jnp.zeros(shape)), scores

    return jax.lax.map(decode_one, prompts)


def _encode_positions(weights: Weights, points: jax.Array) -> jax.Array:
    """Random Fourier features of `(x, y)` points, which are shares of the input's side."""
    frequencies = weights["shared_image_embedding"]["positional_embedding"]
    angles = 2 * jnp.pi * ((2 * points - 1) @ frequencies)
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1)


def _tokens(config: Config, weights: Weights, prompt: jax.Array) -> jax.Array:
    """The token of the scores, those of the masks, and two for the prompt."""
    learned, decoder = weights["prompt_encoder"], weights["mask_decoder"]
    kinds = {number: kind["weight"] for number, kind in learned["point_embed"].items()}
    # The model takes coordinates as the indices of pixels, and moves them to the pixels' centres.
    places = _encode_positions(weights, (prompt.reshape(-1, 2) + 0.5) / config.side)
    if len(places) == 1:
        own = [places + kinds["1"], learned["not_a_point_embed"]["weight"]]
    else:
        own = [places[:1] + kinds["2"], places[1:] + kinds["3"]]
    return jnp.concatenate([decoder["iou_token"]["weight"], decoder["mask_tokens"]["weight"], *own])


def _transformer(
    config: Config, weights: Weights, image: Prepared, prompt: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """In each layer the tokens attend to each other, read the image, and write to it."""
    heads, tokens, features = config.decoder_heads, prompt, image.features
    for number in range(config.decoder_layers):
        layer, is_first = weights["layers"][str(number)], number == 0
        reading, writing = layer["cross_attn_token_to_image"], layer["cross_attn_image_to_token"]
        placed = features + image.positions

        if is_first:
            tokens = _self_attention(layer["self_attn"], tokens, tokens, heads)
        else:
            tokens += _self_attention(layer["self_attn"], tokens + prompt, tokens, heads)
        tokens = layer_norm(layer["layer_norm1"], tokens)

        if is_first:
            tokens += _attention(reading, tokens + prompt, image.keys, image.values)
        else:
            tokens += _read_image(reading, tokens + prompt, placed, features, heads)
        tokens = layer_norm(layer["layer_norm2"], tokens)

        tokens += linear(layer["mlp"]["lin2"], jax.nn.relu(linear(layer["mlp"]["lin1"], tokens)))
        tokens = layer_norm(layer["layer_norm3"], tokens)

        keys = _scaled(_project(writing["k_proj"], tokens + prompt, heads))
        if is_first:
            scores = keys @ image.queries.mT
        else:
            scores = _scores_with_image(keys, writing["q_proj"], placed)
        features = layer_norm(layer["layer_norm4"], features + _written(writing, scores, tokens))

    last = weights["final_attn_token_to_image"]
    tokens += _read_image(last, tokens + prompt, features + image.positions, features, heads)
    return layer_norm(weights["layer_norm_final_attn"], tokens), features


def _project(weights: Weights, x: jax.Array, heads: int) -> jax.Array:
    """From `[n, width]` to `[heads, n, depth]`."""
    return linear(weights, x).reshape(len(x), heads, -1).swapaxes(0, 1)


def _scaled(x: jax.Array) -> jax.Array:
    return x * x.shape[-1] ** -0.5


def _attention(
    weights: Weights, tokens: jax.Array, keys: jax.Array, values: jax.Array
) -> jax.Array:
    """`keys` and `values` are already projected."""
    queries = _scaled(_project(weights["q_proj"], tokens, len(keys)))
    mixed = jax.nn.softmax(queries @ keys.mT) @ values
    return linear(weights["out_proj"], mixed.swapaxes(0, 1).reshape(len(tokens), -1))


def _self_attention(
    weights: Weights, placed: jax.Array, tokens: jax.Array, heads: int
) -> jax.Array:
    keys = _project(weights["k_proj"], placed, heads)
    return _attention(weights, placed, keys, _project(weights["v_proj"], tokens, heads))


def _scores_with_image(tokens: jax.Array, projection: Weights, image: jax.Array) -> jax.Array:
    """`tokens @ _project(projection, image, heads).mT`, without projecting the image."""
    heads, count, depth = tokens.shape
    pulled_back = tokens @ projection["weight"].reshape(heads, depth, -1)
    scores = pulled_back.reshape(heads * count, -1) @ image.T
    return scores.reshape(heads, count, -1) + tokens @ projection["bias"].reshape(heads, depth, 1)


def _read_image(
    weights: Weights, tokens: jax.Array, placed: jax.Array, features: jax.Array, heads: int
) -> jax.Array:
    """The tokens attend to the image. Their shares sum to 1, so it may be mixed, then projected."""
    queries = _scaled(_project(weights["q_proj"], tokens, heads))
    shares = jax.nn.softmax(_scores_with_image(queries, weights["k_proj"], placed))
    mixed = (shares.reshape(-1, len(features)) @ features).reshape(heads, len(tokens), -1)
    values = mixed @ weights["v_proj"]["weight"].reshape(heads, -1, mixed.shape[-1]).mT
    values = values.swapaxes(0, 1).reshape(len(tokens), -1) + weights["v_proj"]["bias"]
    return linear(weights["out_proj"], values)


def _written(weights: Weights, scores: jax.Array, tokens: jax.Array) -> jax.Array:
    """The image attends to the tokens, whose values pass through the output's projection first."""
    heads, (count, width) = len(scores), tokens.shape
    out = weights["out_proj"]["weight"].T.reshape(heads, -1, width)
    values = (_project(weights["v_proj"], tokens, heads) @ out).reshape(heads * count, width)
    shares = jax.nn.softmax(scores, axis=1).reshape(heads * count, -1)
    return shares.T @ values + weights["out_proj"]["bias"]


def _head(weights: Weights, token: jax.Array) -> jax.Array:
    for layer in (weights["proj_in"], weights["layers"]["0"]):
        token = jax.nn.relu(linear(layer, token))
    return linear(weights["proj_out"], token)


def _upscaled_logits(
    weights: Weights, features: jax.Array, coefficients: jax.Array, cells: int
) -> jax.Array:
    """A 2x2 transposed convolution of stride 2 is a product that makes four rows out of each.

    The rows are put in their places last, when they hold a few logits and not many channels.
    """

    def doubled(layer: Weights, x: jax.Array) -> jax.Array:
        kernel = layer["weight"].transpose(0, 2, 3, 1).reshape(x.shape[-1], -1)
        return (x @ kernel).reshape(4 * len(x), -1) + layer["bias"]

    x = gelu(layer_norm(weights["upscale_layer_norm"], doubled(weights["upscale_conv1"], features)))
    logits = coefficients @ gelu(doubled(weights["upscale_conv2"], x)).T
    logits = logits.reshape(-1, cells, cells, 2, 2, 2, 2).transpose(0, 1, 3, 5, 2, 4, 6)
    return logits.reshape(-1, 4 * cells, 4 * cells)
