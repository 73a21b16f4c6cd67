"""Both passes of small networks, where a custom call also costs the fusion that it blocks."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from benchmarks import plain_regions, regions
from benchmarks.mask_head import careful_loss
from benchmarks.movement import careful_crop, pad_then_slice
from benchmarks.peers import Settings
from benchmarks.timing import Workload, all_implementations, jitted


def _normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def _kernel(*shape: int) -> np.ndarray:
    return _normal(*shape) / np.float32(np.sqrt(np.prod(shape[:-1])))


def _convolve(
    x: jax.Array, kernel: jax.Array, stride: int = 1, padding: str = "VALID"
) -> jax.Array:
    space = "DHW"[5 - x.ndim :]
    layout = (f"N{space}C", f"{space}IO", f"N{space}C")
    return jax.lax.conv_general_dilated(
        x, kernel, [stride] * len(space), padding, dimension_numbers=layout
    )


def _causal_block(ours: bool, kernels: Any, video: jax.Array) -> jax.Array:
    pairs = [(0, 0), (2, 0), (1, 1), (1, 1), (0, 0)]
    x = video
    for kernel in kernels:
        x = jax.nn.silu(x)
        x = _convolve(jaxops.pad(x, pairs, "edge") if ours else jnp.pad(x, pairs, "edge"), kernel)
    return ((x + video) ** 2).mean()


def _unet_level(ours: bool, kernels: Any, images: jax.Array) -> jax.Array:
    skip = jax.nn.relu(_convolve(images, kernels[0]))
    pairs = [(0, 0), (1, 0), (1, 0), (0, 0)]
    low = jax.nn.relu(_convolve((jaxops.pad if ours else jnp.pad)(skip, pairs), kernels[1], 2))
    up = low[:, 1:-1, 1:-1].repeat(2, 1).repeat(2, 2)
    centre = jaxops.strided_slice(skip, [1, 2], [2, 2], [-2, -2]) if ours else skip[:, 2:-2, 2:-2]
    return (_convolve(jnp.concatenate([centre, up], -1), kernels[2]) ** 2).mean()


def _stem(ours: bool, kernels: Any, images: jax.Array) -> jax.Array:
    """YOLOv5's Focus layer, and a split into two branches."""
    x = images * kernels[0]
    phases = [
        jaxops.strided_slice(x, [1, 2], [top, left], None, [2, 2])
        if ours
        else x[:, top::2, left::2]
        for top in (0, 1)
        for left in (0, 1)
    ]
    features = jax.nn.silu(_convolve(jnp.concatenate(phases, -1), kernels[1]))
    a, b = jaxops.chunk(features, 2, -1) if ours else jnp.split(features, 2, -1)
    return ((a * b) ** 2).mean()


def _scan_over_slices(ours: bool, weights: Any, signal: jax.Array) -> jax.Array:
    def step(state: jax.Array, frame: jax.Array) -> tuple[jax.Array, None]:
        both = jnp.concatenate([state, frame], -1) @ weights
        halves = [
            jaxops.strided_slice(both, 1, i, None, 2) if ours else both[:, i::2] for i in (0, 1)
        ]
        return jnp.tanh(halves[0]) * jax.nn.sigmoid(halves[1]), None

    return (jax.lax.scan(step, jnp.zeros_like(signal[0]), signal)[0] ** 2).mean()


def _prototypes(kernels: Any, images: jax.Array) -> jax.Array:
    x = images
    for kernel, stride in zip(kernels, (2, 1), strict=True):
        x = jax.nn.silu(_convolve(x, kernel, stride, "SAME"))
    return x


def _segmenter(ours: bool, weights: Any, images: jax.Array, *labels: jax.Array) -> jax.Array:
    *kernels, coeffs = weights
    x = _prototypes(kernels, images)
    return (
        jaxops.mask_bce(x, coeffs, *labels).sum() if ours else careful_loss(x, coeffs, *labels)
    ) / 1e5


def _cropped_loss(ours: bool, weights: Any, images: Any, windows: Any, targets: Any) -> jax.Array:
    """YOLACT's mask loss as it is first ported: dense masks, their crop, and a cross-entropy."""
    *kernels, coeffs = weights
    masks = jax.nn.sigmoid(jnp.einsum("bhwk,bnk->bhwn", _prototypes(kernels, images), coeffs))
    cropped = (
        jaxops.crop_windows(masks, windows, layout="HWN") if ours else careful_crop(masks, windows)
    )
    return -jnp.log(jnp.where(targets, cropped, 1 - cropped) + 1e-6).mean()


def _augmented_patches(ours: bool, kernel: Any, images: jax.Array, starts: jax.Array) -> jax.Array:
    """Random crops of stored uint8 images, normalised and cut into a transformer's patches."""
    crop = functools.partial(jaxops.padded_slice, sizes=(224, 224), axes=(0, 1))
    x = jax.vmap(crop if ours else pad_then_slice)(images, starts) / 255 - 0.5
    return (_convolve(x, kernel, 16) ** 2).mean()


def _mask_rcnn_head(ours: bool, trained: Any, boxes: Any, truth: Any, matched: Any) -> jax.Array:
    """The box branch on every box and the mask branch on a quarter, with the pyramid's gradient."""
    maps, (dense, classifier, *kernels) = trained
    levels, positives = jaxops.pyramid_levels(boxes), len(matched)

    def pool(maps: Any, count: int, bins: int, scales: Any, levels: Any) -> jax.Array:
        options: Any = {"spatial_scale": scales, "sampling_ratio": 2, "levels": levels[:count]}
        if ours:
            return jaxops.roi_align(maps, boxes[:count], bins, **options)
        return plain_regions.roi_align(maps, boxes[:count], levels[:count], bins, scales, 2)

    pooled = pool(maps, len(boxes), 7, regions.SCALES, levels).reshape(len(boxes), -1)
    box_loss = -jax.nn.log_softmax(jax.nn.relu(pooled @ dense) @ classifier)[:, 0].mean()
    x = jax.nn.relu(pool(maps, positives, 14, regions.SCALES, levels) @ kernels[0])
    x = jax.nn.relu(_convolve(x, kernels[1], padding="SAME")) @ kernels[2]
    logits = x.reshape(-1, 14, 14, 2, 2).swapaxes(2, 3).reshape(-1, 28, 28)
    crops = pool([truth], positives, 28, [1], 0 * levels)
    # Soft targets, since rounding would put some on each side of a threshold.
    targets = jnp.take_along_axis(crops, matched[:, None, None, None], -1)[..., 0]
    return box_loss + (jax.nn.softplus(logits) - targets * logits).mean()


def _workload(name: str, model: Callable[..., jax.Array], *arguments: Any) -> Workload:
    def step(ours: bool) -> Callable[..., Any]:
        return jax.value_and_grad(functools.partial(model, ours))

    contenders = all_implementations(step(True), *arguments) | {
        "hand-written": jitted(step(False), *arguments)
    }
    return Workload(name, contenders, tolerance=1e-2)


def workloads(settings: Settings) -> Iterator[Workload]:
    kernels = [_kernel(3, 3, 3, 8, 8)] * 2
    yield _workload(
        "causal 3-D block, replicate pad", _causal_block, kernels, _normal(1, 16, 48, 48, 8)
    )
    kernels = [_kernel(3, 3, 3, 16), _kernel(3, 3, 16, 16), _kernel(3, 3, 32, 16)]
    yield _workload(
        "U-Net level, pad and centre crop", _unet_level, kernels, _normal(4, 130, 130, 3)
    )
    kernels = [_normal(3), _kernel(1, 1, 12, 16)]
    yield _workload("stem, strided slices and chunk", _stem, kernels, _normal(4, 320, 320, 3))
    yield _workload(
        "scan over small slices", _scan_over_slices, _kernel(64, 64), _normal(256, 8, 32)
    )
    rng = np.random.default_rng(0)
    images = (
        rng.integers(0, 256, (16, 256, 256, 3), np.uint8),
        rng.integers(-16, 49, (16, 2), np.int32),
    )
    yield _workload(
        "random crops into a patch embedding", _augmented_patches, _kernel(16, 16, 3, 16), *images
    )
    windows = jaxops.box_windows(settings.boxes.sample(4, 100), (138, 138), normalized=True)
    backbone = [_kernel(3, 3, 3, 16), _kernel(1, 1, 16, 32)]
    yield _workload(
        "two layers and a dense mask loss with crop",
        _cropped_loss,
        [*backbone, _normal(4, 100, 32) / 8],
        _normal(4, 276, 276, 3),
        windows,
        rng.random((4, 138, 138, 100)) < 0.5,
    )
    windows = jaxops.box_windows(settings.boxes.sample(4, 100), (160, 160), normalized=True)
    ids = np.random.default_rng(0).integers(0, 100, (4, 160, 160), np.int32)
    labels = windows, ids, np.tile(np.arange(100, dtype=np.int32), (4, 1))
    weights = [*backbone, _normal(4, 100, 32)]
    yield _workload(
        "two layers and mask_bce", _segmenter, weights, _normal(4, 320, 320, 3), *labels
    )
    # Mask R-CNN's box branch is whole but for one layer. Its mask branch is narrower, and shorter.
    weights = [_kernel(7 * 7 * 256, 1024), _kernel(1024, 81)]
    weights += [_kernel(256, 64), _kernel(3, 3, 64, 64), _kernel(64, 4)]
    boxes, truth = settings.boxes.sample(512) * regions.IMAGE, rng.random((800, 800, 8)) < 0.5
    trained = [_normal(*features.shape) for features in regions.pyramid()], weights
    yield _workload(
        "Mask R-CNN head", _mask_rcnn_head, trained, boxes, truth, rng.integers(0, 8, 128, np.int32)
    )
