"""`deformable_attention` and `grid_sample`, alone and with all their gradients."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch.nn import functional

import jaxops
from benchmarks import plain_sampling, sampling_peers
from benchmarks.engines import channels_first
from benchmarks.peers import Settings, small_integers
from benchmarks.plain_sampling import Sizes
from benchmarks.timing import Contender, Workload, all_implementations, both_implementations, jitted

ENCODER, DECODER = ((100, 134), (50, 67), (25, 34), (13, 17)), ((80, 80), (40, 40), (20, 20))

Form = Callable[..., Any]


def with_gradients(form: Form) -> Form:
    def run(cotangent: jax.Array, *floats: jax.Array) -> Any:
        result, pull_back = jax.vjp(form, *floats)
        return result, *pull_back(cotangent)

    return run


def _with_torch_gradients(form: Form) -> Form:
    def run(cotangent: Any, *floats: Any) -> Any:
        leaves = [x.detach().requires_grad_() for x in floats]
        result = form(*leaves)
        return result, *torch.autograd.grad(result, leaves, cotangent)

    return run


def _off_the_edges(positions: np.ndarray) -> np.ndarray:
    """On the edge of a cell, rounding would decide the slope, and contenders would disagree."""
    return np.floor(positions) + 0.01 + 0.98 * (positions % 1)


def pixel_centres(sizes: Sizes) -> np.ndarray:
    """`(x, y)` from 0 to 1 for each pixel of each level."""
    grids = [(np.indices(size)[::-1].reshape(2, -1).T + 0.5) / size[::-1] for size in sizes]
    return np.concatenate(grids)


def attention_operands(sizes: Sizes, references: np.ndarray, points: int = 4) -> list[np.ndarray]:
    """8 heads of 32. Points lie a few pixels from their query's own place."""
    rng, sides = np.random.default_rng(0), np.array(sizes)[:, None, ::-1]
    offsets = rng.normal(0, 2, (len(references), 8, len(sizes), points, 2))
    positions = _off_the_edges(references[:, None, None, None] * sides + offsets)
    weights = rng.random(offsets.shape[:-1], np.float32)
    value = small_integers(sum(h * w for h, w in sizes), 8, 32)
    return [value, ((positions + 0.5) / sides).astype(np.float32), weights]


def attending(form: Form, sizes: Sizes) -> Form:
    return lambda value, locations, weights: form(value, sizes, locations, weights)


def _attention(
    settings: Settings, name: str, sizes: Sizes, references: np.ndarray
) -> Iterator[Workload]:
    operands, cotangent = (
        attention_operands(sizes, references),
        small_integers(len(references), 8, 32),
    )
    ours = attending(jaxops.deformable_attention, sizes)
    careful = attending(plain_sampling.unrolled_attention, sizes)
    usual = attending(plain_sampling.attention_by_levels, sizes)
    peer = attending(plain_sampling.torch_attention, sizes)
    yield Workload(
        f"deformable_attention, {name}",
        both_implementations(ours, *operands)
        | {"jnp": jitted(usual, *operands), "hand-written": jitted(careful, *operands)}
        | settings.torch(peer, *operands)
        | sampling_peers.attention(sizes, *operands),
        tolerance=1e-3,
    )
    operands = [cotangent, *operands]
    compiled = _with_torch_gradients(torch.compile(peer, dynamic=False))
    yield Workload(
        f"deformable_attention, {name}, with gradients",
        both_implementations(with_gradients(ours), *operands)
        | {"jnp": jitted(with_gradients(usual), *operands)}
        | {"hand-written": jitted(with_gradients(careful), *operands)}
        | settings.torch(_with_torch_gradients(peer), *operands, compiled=compiled),
        tolerance=1e-3,
    )


def as_grid(positions: np.ndarray, image: np.ndarray) -> np.ndarray:
    return ((2 * _off_the_edges(positions) + 1) / image.shape[2:0:-1] - 1).astype(np.float32)


def _grid_sample(
    settings: Settings, name: str, image: np.ndarray, positions: np.ndarray
) -> Iterator[Workload]:
    """PyTorch gets its channels first, and its results are only viewed with them last."""
    grid = as_grid(positions, image)
    cotangent = small_integers(*grid.shape[:-1], image.shape[-1])
    planes, planar_cotangent = (np.moveaxis(x, -1, 1).copy() for x in (image, cotangent))
    peer = functools.partial(functional.grid_sample, align_corners=False)
    rivals = {"jnp": plain_sampling.map_coordinates, "hand-written": plain_sampling.grid_sample}

    def backward_too(form: Form) -> Form:
        def run(*tensors: Any) -> Any:
            result, of_image, of_grid = _with_torch_gradients(form)(*tensors)
            return result.movedim(1, -1), of_image.movedim(1, -1), of_grid

        return run

    yield Workload(
        f"grid_sample, {name}",
        both_implementations(jaxops.grid_sample, image, grid)
        | {rival: jitted(form, image, grid) for rival, form in rivals.items()}
        | settings.torch(lambda *tensors: peer(*tensors).movedim(1, -1), planes, grid)
        | sampling_peers.grid_sample(image, grid, "bilinear"),
        tolerance=1e-3,
    )
    operands = cotangent, image, grid
    compiled = backward_too(torch.compile(peer, dynamic=False))
    yield Workload(
        f"grid_sample, {name}, with gradients",
        both_implementations(with_gradients(jaxops.grid_sample), *operands)
        | {rival: jitted(with_gradients(form), *operands) for rival, form in rivals.items()}
        | settings.torch(backward_too(peer), planar_cotangent, planes, grid, compiled=compiled),
        tolerance=1e-3,
    )


def _flowed(count: int, side: int) -> np.ndarray:
    """Each pixel's own position, moved by a smooth flow of some pixels."""
    coarse = np.random.default_rng(0).normal(0, 6, (count, 8, 8, 2))
    flow = np.asarray(jax.image.resize(coarse, (count, side, side, 2), "linear"))
    return np.moveaxis(np.indices((side, side))[::-1], 0, -1) + flow


def _turned(count: int, side: int) -> np.ndarray:
    """Grids that turn and enlarge an image. No point is halfway between two pixels."""
    turns = 0.9 * np.exp(1j * np.random.default_rng(0).uniform(-0.3, 0.3, (count, 1, 1)))
    y, x = np.indices((side, side)) - side / 2
    moved = (x + 1j * y) * turns
    from_the_edge = _off_the_edges(np.stack([moved.real, moved.imag], -1) + side / 2)
    return (2 * from_the_edge / side - 1).astype(np.float32)


def _nearest(settings: Settings, name: str, masks: np.ndarray, grid: np.ndarray) -> Workload:
    """A grid with no batch axis serves all the masks, which the peers then get as channels."""
    is_shared = grid.ndim == 3
    in_axes = (0, None if is_shared else 0)
    ours = jax.vmap(functools.partial(jaxops.grid_sample, mode="nearest"), in_axes)
    images, grids = (masks.swapaxes(0, -1), grid[None]) if is_shared else (masks, grid)

    def in_torch(planes: Any, grids: Any) -> Any:
        return functional.grid_sample(planes, grids, "nearest", align_corners=False).movedim(1, -1)

    def checked(peer: Contender) -> Contender:
        run = peer.exact_run or peer.run
        return Contender(peer.run, exact_run=lambda: run().swapaxes(0, -1)) if is_shared else peer

    peers = settings.torch(in_torch, np.ascontiguousarray(channels_first(images), "f"), grids)
    peers |= sampling_peers.grid_sample(images, grids, "nearest")
    return Workload(
        f"grid_sample, nearest, 48 bool masks of 640x640, {name}",
        both_implementations(ours, masks, grid)
        | {"jnp": jitted(jax.vmap(plain_sampling.nearest, in_axes), masks, grid)}
        | {label: checked(peer) for label, peer in peers.items()},
    )


def workloads(settings: Settings) -> Iterator[Workload]:
    rng = np.random.default_rng(0)
    yield from _attention(settings, "encoder", ENCODER, pixel_centres(ENCODER))
    yield from _attention(settings, "decoder", DECODER, rng.random((300, 2)))
    window = np.moveaxis(np.indices((9, 9)), 0, -1) - 4
    for name, shape, positions in [
        ("a warp of 8 images of 512x512x3", (8, 512, 512, 3), _flowed(8, 512)),
        ("a warp of 8 images of 512x512x1", (8, 512, 512, 1), _flowed(8, 512)),
        ("a warp of 4 maps of 128x128x64", (4, 128, 128, 64), _flowed(4, 128)),
        (
            "12,544 points on each of 100 masks",
            (100, 256, 256, 1),
            255 * rng.random((100, 1, 12544, 2)),
        ),
        ("RAFT's lookup", (2852, 46, 62, 1), rng.random((2852, 1, 1, 2)) * [61, 45] + window),
    ]:
        yield from _grid_sample(settings, name, small_integers(*shape), positions)
    masks, grids = small_integers(48, 640, 640, 1, dtype="uint8") > 7, _turned(48, 640)
    yield _nearest(settings, "each with its grid", masks, grids)
    yield _nearest(settings, "as channels", masks.swapaxes(0, -1).copy(), grids[:1])
    yield _nearest(settings, "one grid under vmap", masks, grids[0])


def transformer_step(settings: Settings) -> Iterator[Workload]:
    """A training step of two encoder layers and two decoder layers of width 128, on one image."""
    sizes, width, heads, points, queries = ((40, 40), (20, 20), (10, 10)), 128, 4, 4, 100
    rng, sides = np.random.default_rng(0), np.array(sizes, np.float32)[:, None, ::-1]
    shapes = {
        "value": (width, heads, width // heads),
        "offsets": (width, heads, len(sizes), points, 2),
        "logits": (width, heads, len(sizes), points),
        "out": (width, width),
        "up": (width, 4 * width),
        "down": (4 * width, width),
    }
    layers = [
        {name: rng.standard_normal(shape, "f") / shape[0] ** 0.5 for name, shape in shapes.items()}
        for _ in range(4)
    ]
    centres, places = pixel_centres(sizes).astype(np.float32), rng.random((queries, 2), np.float32)
    features, slots = (rng.standard_normal((len(x), width), "f") for x in (centres, places))

    def step(form: Form) -> Form:
        def layer(weights: Any, x: jax.Array, references: np.ndarray, memory: jax.Array) -> Any:
            value = jnp.tensordot(memory, weights["value"], 1)
            offsets, logits = (jnp.tensordot(x, weights[name], 1) for name in ("offsets", "logits"))
            locations = references[:, None, None, None] + offsets / sides
            found = form(value, sizes, locations, jax.nn.softmax(logits, (-2, -1)))
            x = jax.nn.standardize(x + found.reshape(x.shape) @ weights["out"])
            return jax.nn.standardize(x + jax.nn.relu(x @ weights["up"]) @ weights["down"])

        def loss(layers: Any, memory: jax.Array, x: jax.Array) -> jax.Array:
            for weights in layers[:2]:
                memory = layer(weights, memory, centres, memory)
            for weights in layers[2:]:
                x = layer(weights, x, places, memory)
            return ((x[:, :2] - places) ** 2).mean()

        def update(layers: Any, *inputs: jax.Array) -> Any:
            return jax.tree.map(lambda w, g: w - 0.1 * g, layers, jax.grad(loss)(layers, *inputs))

        return update

    operands = layers, features, slots
    yield Workload(
        "a training step of a small deformable transformer",
        all_implementations(step(jaxops.deformable_attention), *operands)
        | {"jnp": jitted(step(plain_sampling.attention_by_levels), *operands)}
        | {"hand-written": jitted(step(plain_sampling.unrolled_attention), *operands)},
        tolerance=1e-2,
    )
