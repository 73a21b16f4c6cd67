"""Crop, pad and slice on the shapes of real models."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

import jaxops
from benchmarks.engines import engines
from benchmarks.peers import Settings, small_integers, torch_backward
from benchmarks.timing import (
    VARIANTS,
    Contender,
    Workload,
    all_implementations,
    as_variants,
    both_implementations,
    jitted,
)
from jaxops.typing import PadMode

NUMPY_MODES = {"replicate": "edge", "circular": "wrap"}


def transposed(function: Callable[..., Any], like: Any) -> Callable[..., Any]:
    """The backward pass alone."""
    shape = jax.ShapeDtypeStruct(like.shape, like.dtype)
    return lambda cotangent: jax.vjp(function, jnp.zeros_like(shape))[1](cotangent)[0]


def inside(xp: Any, windows: Any, height: int, width: int, **placement: Any) -> Any:
    """`[..., n, h, w]`, in any array library."""
    x1, y1, x2, y2 = (windows[..., i, None, None] for i in range(4))
    x, y = xp.arange(width, **placement), xp.arange(height, **placement)[:, None]
    return (x >= x1) & (x < x2) & (y >= y1) & (y < y2)


def yolact_crop(xp: Any, masks: Any, windows: Any, **placement: Any) -> Any:
    x1, y1, x2, y2 = (windows[..., None, None, :, i] for i in range(4))
    x = xp.arange(masks.shape[-2], **placement)[:, None]
    y = xp.arange(masks.shape[-3], **placement)[:, None, None]
    return masks * (((x >= x1) & (x < x2)) & ((y >= y1) & (y < y2)))


def careful_crop(masks: Any, windows: Any) -> jax.Array:
    """The product makes XLA store the corners in rows, and not compute them at every pixel."""
    corners = jnp.einsum("ij,...nj->i...n", jnp.eye(4), windows, precision="highest")
    x1, y1, x2, y2 = corners[..., None, None, :]
    y, x = (jnp.arange(side, dtype=corners.dtype)[:, None] for side in masks.shape[-3:-1])
    return jnp.where((x >= x1) & (x < x2) & (y[:, None] >= y1) & (y[:, None] < y2), masks, 0)


def _numpy_crop(masks: np.ndarray, windows: np.ndarray, instances_last: bool) -> np.ndarray:
    """Copying each window into zeros is NumPy's fastest way."""
    result = np.zeros(masks.shape, masks.dtype)
    for *image, i in np.ndindex(windows.shape[:-1]):
        x1, y1, x2, y2 = windows[(*image, i)]
        box = (slice(y1, y2), slice(x1, x2))
        at = (*image, *box, i) if instances_last else (*image, i, *box)
        result[at] = masks[at]
    return result


def _interleaved_crop(settings: Settings, batch: tuple[int, ...]) -> Workload:
    to_windows = functools.partial(
        jaxops.box_windows, size=(138, 138), normalized=True, padding=1, sort=True
    )
    masks, boxes = small_integers(*batch, 138, 138, 100), settings.boxes.sample(*batch, 100)
    windows = np.asarray(to_windows(boxes))
    return Workload(
        f"crop{', vmapped' * len(batch)} {list(masks.shape)}",
        both_implementations(jax.vmap(jaxops.crop) if batch else jaxops.crop, masks, boxes)
        | {"jnp": jitted(lambda m, b: yolact_crop(jnp, m, to_windows(b)), masks, boxes)}
        | {"hand-written": jitted(lambda m, b: careful_crop(m, to_windows(b)), masks, boxes)}
        | settings.torch(lambda m, w: yolact_crop(torch, m, w, device=m.device), masks, windows)
        | settings.numpy(lambda m, w: _numpy_crop(m, w, True), masks, windows),
        group="" if batch else VARIANTS,
    )


def _planar_crop(settings: Settings, count: int) -> Workload:
    masks = small_integers(count, 640, 640)
    windows = np.asarray(
        jaxops.box_windows(settings.boxes.sample(count), (640, 640), normalized=True)
    )
    return Workload(
        f"crop_windows {list(masks.shape)}",
        both_implementations(jaxops.crop_windows, masks, windows)
        | {"jnp": jitted(lambda m, w: m * inside(jnp, w, 640, 640), masks, windows)}
        | settings.torch(
            lambda m, w: m * inside(torch, w, 640, 640, device=m.device), masks, windows
        )
        | settings.numpy(lambda m, w: _numpy_crop(m, w, False), masks, windows),
    )


def _forward_and_backward(
    settings: Settings,
    name: str,
    x: np.ndarray,
    forms: dict[str, Callable[..., Any]],
    in_engines: dict[str, Contender] | None = None,
) -> Iterator[Workload]:
    """`forms` has the same linear map for jaxops, jnp and torch."""
    cotangent = small_integers(*jax.eval_shape(forms["jnp"], x).shape)
    yield Workload(
        f"{name} {list(x.shape)}",
        both_implementations(forms["jaxops"], x)
        | {"jnp": jitted(forms["jnp"], x)}
        | settings.torch(forms["torch"], x)
        | (in_engines or {}),
    )
    eager, compiled = torch_backward(forms["torch"], x.shape)
    yield Workload(
        f"gradient of {name}",
        both_implementations(transposed(forms["jaxops"], x), cotangent)
        | {"jnp": jitted(transposed(forms["jnp"], x), cotangent)}
        | settings.torch(eager, cotangent, compiled=compiled),
    )


def _pad_forms(mode: PadMode, channels_last: bool) -> dict[str, Callable[..., Any]]:
    pairs = [(0, 0), *[(1, 1)] * 3]
    pairs.insert(4 if channels_last else 0, (0, 0))
    numpy_mode: Any = NUMPY_MODES.get(mode, mode)

    def in_torch(x: torch.Tensor) -> torch.Tensor:
        if not channels_last:
            return torch.nn.functional.pad(x, [1] * 6, mode)
        return torch.nn.functional.pad(x.movedim(-1, 1), [1] * 6, mode).movedim(1, -1)

    return {
        "jaxops": lambda x: jaxops.pad(x, pairs, mode),
        "jnp": lambda x: jnp.pad(x, pairs, numpy_mode),
        "torch": in_torch,
    }


def _pads(settings: Settings) -> Iterator[Workload]:
    def workloads_of(name: str, x: np.ndarray, mode: PadMode, last: bool) -> Iterator[Workload]:
        widths = [0, 1, 1, 1, 0] if last else [0, 0, 1, 1, 1]
        node = f'padded = Pad <mode = "{NUMPY_MODES.get(mode, mode)}"> (x, widths)'
        in_engines = engines(node, {"x": x}, {"widths": np.array(2 * widths)})
        if mode == "circular":  # which OpenVINO lacks
            in_engines.pop("OpenVINO", None)
        return _forward_and_backward(settings, name, x, _pad_forms(mode, last), in_engines)

    x = small_integers(2, 16, 32, 64, 64)
    yield from workloads_of("constant pad", x, "constant", False)
    yield from workloads_of("reflect pad", x, "reflect", False)
    yield from as_variants(workloads_of("replicate pad", x, "replicate", False))
    yield from as_variants(workloads_of("circular pad", x, "circular", False))
    x = small_integers(2, 32, 64, 64, 16)
    yield from as_variants(workloads_of("reflect pad, channels last", x, "reflect", True))


def _slice_forms(step: int) -> dict[str, Callable[..., Any]]:
    def in_torch(x: torch.Tensor) -> torch.Tensor:
        return x[..., ::2, ::2].contiguous() if step > 0 else x[..., 1::2, 1::2].flip(2, 3)

    return {
        "jaxops": lambda x: jaxops.strided_slice(x, [2, 3], None, None, [step, step]),
        "jnp": lambda x: x[..., ::step, ::step],
        "torch": in_torch,
    }


def _slices(settings: Settings) -> Iterator[Workload]:
    x = small_integers(4, 3, 640, 640)

    def workloads_of(start: int, stop: int, step: int) -> Iterator[Workload]:
        bounds = {"starts": [start] * 2, "stops": [stop] * 2, "axes": [2, 3], "steps": [step] * 2}
        in_engines = engines("part = Slice(x, starts, stops, axes, steps)", {"x": x}, bounds)
        name = f"slice ::{step}, ::{step}"
        return _forward_and_backward(settings, name, x, _slice_forms(step), in_engines)

    yield from workloads_of(0, 640, 2)
    yield from as_variants(workloads_of(-1, -641, -2))


def pad_then_slice(image: jax.Array, start: jax.Array) -> jax.Array:
    padded = jnp.pad(image, [(16, 16), (16, 16), (0, 0)])
    return jax.lax.dynamic_slice(padded, (start[0] + 16, start[1] + 16, 0), (224, 224, 3))


def _copy_crops(zeros: Callable[..., Any], images: Any, starts: list[list[int]]) -> Any:
    crops = zeros((len(images), 224, 224, 3), dtype=images.dtype)
    for i, (top, left) in enumerate(starts):
        part = images[i, max(top, 0) : top + 224, max(left, 0) : left + 224]
        y, x = max(-top, 0), max(-left, 0)
        crops[i, y : y + part.shape[0], x : x + part.shape[1]] = part
    return crops


def _random_crops(settings: Settings, count: int) -> Workload:
    images = small_integers(count, 256, 256, 3, dtype="uint8")
    starts = np.random.default_rng(0).integers(-16, 49, (count, 2), np.int32)
    corners = starts.tolist()

    def ours(image: jax.Array, start: jax.Array) -> jax.Array:
        return jaxops.padded_slice(image, start, (224, 224), (0, 1))

    return Workload(
        f"padded_slice, {count} crops of 224x224x3 uint8",
        both_implementations(jax.vmap(ours), images, starts)
        | {"hand-written": jitted(jax.vmap(pad_then_slice), images, starts)}
        | settings.torch(lambda x: _copy_crops(x.new_zeros, x, corners), images)
        | settings.numpy(lambda x: _copy_crops(np.zeros, x, corners), images),
    )


def _shared_patches(settings: Settings, side: int, count: int) -> Workload:
    starts = np.random.default_rng(0).integers(-1, side - 1, (count, 2), np.int32)

    def gradient(cotangent: jax.Array, starts: jax.Array) -> jax.Array:
        patch = functools.partial(jaxops.padded_slice, sizes=(3, 3), axes=(0, 1))
        image = jnp.zeros((side, side, 3))
        return jax.vjp(lambda x: jax.vmap(patch, (None, 0))(x, starts), image)[1](cotangent)[0]

    def in_torch(cotangent: Any, starts: Any) -> Any:
        rows, columns = (
            starts[:, a, None] + 1 + torch.arange(3, device=starts.device) for a in (0, 1)
        )
        places = (rows[:, :, None] * (side + 2) + columns[:, None]).flatten()
        padded = cotangent.new_zeros((side + 2) ** 2, 3).index_add_(
            0, places, cotangent.view(-1, 3)
        )
        return padded.view(side + 2, side + 2, 3)[1:-1, 1:-1]

    cotangent = small_integers(count, 3, 3, 3)
    return Workload(
        f"gradient of {count} 3x3 patches of [{side}, {side}, 3]",
        both_implementations(gradient, cotangent, starts)
        | settings.torch(in_torch, cotangent, starts),
        group=VARIANTS,
    )


def _between_elementwise(settings: Settings) -> Workload:
    x, forms = small_integers(2, 16, 32, 64, 64), _pad_forms("constant", False)
    return Workload(
        f"relu(constant pad(2 * x)) {list(x.shape)}",
        all_implementations(lambda x: jax.nn.relu(forms["jaxops"](2 * x)), x)
        | {"jnp": jitted(lambda x: jax.nn.relu(forms["jnp"](2 * x)), x)}
        | settings.torch(lambda x: forms["torch"](2 * x).relu(), x),
        group=VARIANTS,
    )


def workloads(settings: Settings) -> Iterator[Workload]:
    yield _interleaved_crop(settings, (8,))
    yield _interleaved_crop(settings, ())
    yield _planar_crop(settings, 100)
    yield from _pads(settings)
    yield from _slices(settings)
    yield _random_crops(settings, 64)
    yield _shared_patches(settings, 2048, 40_000)
    yield _shared_patches(settings, 8192, 640_000)
    yield _between_elementwise(settings)


def large_workloads(settings: Settings) -> Iterator[Workload]:
    """Arrays of over 256 MB. A GPU's cache holds those of the other workloads."""
    yield _interleaved_crop(settings, (36,))
    yield _planar_crop(settings, 160)
    x = small_integers(32, 16, 32, 64, 64)
    yield from _forward_and_backward(settings, "constant pad", x, _pad_forms("constant", False))
    yield from _forward_and_backward(settings, "reflect pad", x, _pad_forms("reflect", False))
    x = x.reshape(32, 32, 64, 64, 16)
    forms = _pad_forms("reflect", True)
    yield from _forward_and_backward(settings, "reflect pad, channels last", x, forms)
    x = small_integers(56, 3, 640, 640)
    yield from _forward_and_backward(settings, "slice ::2, ::2", x, _slice_forms(2))
    yield _random_crops(settings, 1800)
