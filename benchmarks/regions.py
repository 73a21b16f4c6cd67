"""`roi_align` on a feature pyramid, on masks and on images, forward and backward."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import torch
import torchvision

import jaxops
from benchmarks import plain_regions
from benchmarks.engines import channels_first, channels_last, engines
from benchmarks.peers import Settings, small_integers, torch_backward
from benchmarks.timing import Contender, Workload, as_variants, both_implementations, jitted

IMAGE, STRIDES = 800, (4, 8, 16, 32)
SCALES = [1 / stride for stride in STRIDES]


def pyramid(channels: int = 256, dtype: str = "float32") -> list[np.ndarray]:
    return [small_integers(IMAGE // s, IMAGE // s, channels, dtype=dtype) for s in STRIDES]


@dataclasses.dataclass
class Pooling:
    """`maps`, `boxes` and `levels` have one batch axis."""

    maps: list[np.ndarray]
    boxes: np.ndarray
    levels: np.ndarray
    bins: int
    ratio: int
    scales: list[float]

    def ours(self, maps: Any, boxes: Any, levels: Any) -> jax.Array:
        options: Any = {"spatial_scale": self.scales, "sampling_ratio": self.ratio}
        return jaxops.roi_align(maps, boxes, self.bins, levels=levels, **options)

    def sides(self) -> np.ndarray:
        return (self.boxes[..., 2:] - self.boxes[..., :2]) * np.take(self.scales, self.levels)[
            ..., None
        ]

    def careful(self, maps: Any, boxes: Any, levels: Any) -> jax.Array:
        # It is told the most samples that any bin needs, which a real program would not know.
        most = int(np.ceil(self.sides().max() / self.bins))
        form = functools.partial(
            plain_regions.roi_align, bins=self.bins, scales=self.scales, ratio=self.ratio, most=most
        )
        return jax.vmap(form)(maps, boxes, levels)

    def in_torch(self) -> Callable[..., Any]:
        """Channels first, with the boxes already split by level."""
        images = np.indices(self.levels.shape, np.float32)[0].reshape(-1, 1)
        rois = torch.tensor(np.concatenate([images, self.boxes.reshape(-1, 4)], -1))
        places = [torch.tensor(np.flatnonzero(self.levels == i)) for i in range(len(self.maps))]
        shape, bins, ratio, scales = self.levels.shape, self.bins, self.ratio, self.scales

        def pool(*maps: Any) -> Any:
            pooled = maps[0].new_empty(len(rois), maps[0].shape[1], bins, bins, dtype=torch.float32)
            for features, scale, chosen in zip(maps, scales, places, strict=True):
                own = rois[chosen].to(features.device)
                pooled[chosen] = torchvision.ops.roi_align(
                    features.float(), own, bins, scale, ratio, aligned=True
                )
            return pooled.unflatten(0, shape).movedim(2, -1)

        return pool

    def in_engines(self) -> dict[str, Contender]:
        """As for PyTorch. They are also spared putting the levels' results in order."""
        images = np.indices(self.levels.shape)[0]
        used = np.unique(self.levels)
        nodes, inputs = "", {}
        for i in used:
            sizes = f"output_height = {self.bins}, output_width = {self.bins}"
            options = f"sampling_ratio = {self.ratio}, spatial_scale = {float(self.scales[i])}"
            nodes += f"pooled{i} = RoiAlign <{sizes}, {options}> (map{i}, boxes{i}, images{i})\n"
            inputs[f"map{i}"] = channels_first(self.maps[i]).astype(np.float32)
            inputs[f"boxes{i}"] = self.boxes[self.levels == i]
            inputs[f"images{i}"] = images[self.levels == i]

        def as_ours(*parts: np.ndarray) -> np.ndarray:
            pooled = np.empty((*self.levels.shape, *channels_last(parts[0]).shape[1:]), np.float32)
            for i, part in zip(used, parts, strict=True):
                pooled[self.levels == i] = channels_last(part)
            return pooled

        return engines(nodes, inputs, as_ours=as_ours)

    def workloads(self, name: str, settings: Settings) -> Iterator[Workload]:
        operands, first = (self.boxes, self.levels), self.maps[0]
        result = jax.eval_shape(self.ours, self.maps, *operands)
        cotangent = small_integers(*result.shape, dtype=result.dtype.name)
        planar = [np.ascontiguousarray(np.moveaxis(features, -1, 1)) for features in self.maps]
        tolerance = 5e-2 if first.itemsize == 2 else 1e-3
        yield Workload(
            name,
            both_implementations(self.ours, self.maps, *operands)
            | {"hand-written": jitted(self.careful, self.maps, *operands)}
            | settings.torch(self.in_torch(), *planar)
            | self.in_engines(),
            tolerance=tolerance,
        )
        if first.itemsize == 1:
            return

        def backward(form: Callable[..., Any]) -> Callable[..., Any]:
            zeros = functools.partial(jax.tree.map, jax.numpy.zeros_like, self.maps)
            return lambda g, *rest: jax.vjp(lambda maps: form(maps, *rest), zeros())[1](g)

        pool = self.in_torch()
        eager, compiled = (
            lambda g, form=form: [x.movedim(1, -1) for x in form(g.float())]
            for form in torch_backward(pool, *(features.shape for features in planar))
        )
        yield Workload(
            f"gradient of {name}",
            both_implementations(backward(self.ours), cotangent, *operands)
            | {"hand-written": jitted(backward(self.careful), cotangent, *operands)}
            | settings.torch(eager, cotangent, compiled=compiled),
            tolerance=tolerance,
        )


def _on_a_pyramid(settings: Settings, n: int, bins: int, ratio: int, **maps: Any) -> Pooling:
    boxes = settings.boxes.sample(1, n) * IMAGE
    levels = np.asarray(jaxops.pyramid_levels(boxes))
    return Pooling([m[None] for m in pyramid(**maps)], boxes, levels, bins, ratio, SCALES)


def _clustered(settings: Settings) -> Pooling:
    """As in training, where the proposals crowd around a few objects: here, 8."""
    rng = np.random.default_rng(0)
    objects = (settings.boxes.sample(8) * IMAGE)[rng.integers(0, 8, (1, 512))]
    sides = np.tile(objects[..., 2:] - objects[..., :2], 2)
    boxes = (objects + rng.normal(0, 0.1, objects.shape) * sides).astype(np.float32)
    levels = np.asarray(jaxops.pyramid_levels(boxes))
    return Pooling([m[None] for m in pyramid()], boxes, levels, 7, 2, SCALES)


def _crops(images: np.ndarray, boxes: np.ndarray, bins: int) -> Pooling:
    corners = (boxes[:, None] * np.tile(images.shape[2:0:-1], 2)).astype(np.float32)
    return Pooling([images], corners, np.zeros((len(images), 1), np.int32), bins, 0, [1])


def workloads(settings: Settings) -> Iterator[Workload]:
    for n, bins in [(512, 7), (100, 14)]:
        name = f"roi_align, {n} boxes to {bins}x{bins}"
        yield from _on_a_pyramid(settings, n, bins, 2).workloads(name, settings)
    boxes, one_map = settings.boxes.sample(1, 512) * IMAGE, [pyramid()[1][None]]
    pooling = Pooling(one_map, boxes, np.zeros((1, 512), np.int32), 7, 2, SCALES[1:2])
    yield next(pooling.workloads("roi_align, 512 boxes to 7x7 from one map", settings))
    masks = small_integers(100, 160, 160, 1)
    for name, pooling in [
        ("512 clustered boxes to 7x7", _clustered(settings)),
        ("100 to 14x14, adaptive", _on_a_pyramid(settings, 100, 14, 0)),
        ("100 to 14x14, bfloat16", _on_a_pyramid(settings, 100, 14, 2, dtype="bfloat16")),
        ("100 of 1 channel to 28x28", _crops(masks, settings.boxes.sample(100), 28)),
    ]:
        yield from as_variants(pooling.workloads(f"roi_align, {name}", settings))
    rng = np.random.default_rng(0)
    sides = np.sqrt(rng.uniform(0.08, 1, (32, 1))).repeat(2, 1)
    corners = rng.random((32, 2)) * (1 - sides)
    images = small_integers(32, 375, 500, 3, dtype="uint8")
    crops = _crops(images, np.concatenate([corners, corners + sides], -1), 224)
    yield from crops.workloads("roi_align, 32 uint8 RGB images to 224x224", settings)
