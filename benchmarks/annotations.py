"""Drawing polygons and comparing masks, with the boxes of COCO's instances."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from benchmarks.peers import Settings, on_cpu
from benchmarks.timing import Contender, Workload, both_implementations, jitted

SIDE, MASKS, SLOTS, VERTICES = 640, 200, 48, 128
SIZE = SIDE, SIDE


def outlines(boxes: np.ndarray) -> np.ndarray:
    """A lobed outline in each box, padded with NaN. As in COCO, a larger one has more vertices."""
    rng, vertices = np.random.default_rng(0), np.full((len(boxes), VERTICES, 2), np.nan, "float32")
    for own, (low, high) in zip(vertices, boxes.reshape(-1, 2, 2) * SIDE, strict=True):
        count = int(np.clip(8 + (high - low).sum() / 8, 8, VERTICES))
        turn = np.linspace(0, 2 * np.pi, count, endpoint=False)
        radius = 0.85 + 0.15 * np.sin(rng.integers(2, 7) * turn + rng.uniform(0, 7))
        around = (radius * [np.cos(turn), np.sin(turn)]).T
        own[:count] = ((low + high + around * (high - low)) / 2).round(2)
    return vertices


def _iou_by_product(masks: jax.Array) -> jax.Array:
    flat = masks.reshape(len(masks), -1).astype("float32")
    shared = flat @ flat.T
    return shared / jnp.maximum(shared.diagonal()[:, None] + shared.diagonal() - shared, 1)


def _fill_by_running_sum(vertices: jax.Array) -> jax.Array:
    """For one outline. Each crossing marks a pixel, and the parity of their running sum fills."""
    ends = jnp.roll(vertices, -1, 0)
    ends = jnp.where(jnp.isnan(ends), vertices[0], ends)
    (x0, y0), (x1, y1) = vertices.T[..., None], ends.T[..., None]
    y = jnp.arange(SIDE) + 0.5
    x = jnp.ceil(x0 + (y - y0) * (x1 - x0) / (y1 - y0) - 0.5).clip(0)
    x = jnp.where(((y0 <= y) != (y1 <= y)) & ~jnp.isnan(x0), x, SIDE).astype("int32")
    marks = jnp.zeros(SIZE, "uint8").at[jnp.arange(SIDE), x].add(1, mode="drop")
    return marks.cumsum(1, dtype="uint8") % 2 == 1


def _overlap_workloads(settings: Settings) -> Iterator[Workload]:
    masks = np.asarray(jaxops.draw_polygons(outlines(settings.boxes.sample(MASKS)), SIZE))
    records = jaxops.encode_rle(masks).to_coco()
    # Each peer is given the layout and the type of string that it takes.
    columns = np.asfortranarray(masks.transpose(1, 2, 0)).view(np.uint8)
    strings = [{**record, "counts": record["counts"].encode()} for record in records]

    def with_pycocotools(is_dense: bool) -> np.ndarray:
        from pycocotools import mask

        encoded = mask.encode(columns) if is_dense else strings
        return mask.iou(encoded, encoded, [0] * MASKS)

    def peer(is_dense: bool) -> dict[str, Contender]:
        return on_cpu("pycocotools", {"pycocotools": Contender(lambda: with_pycocotools(is_dense))})

    def with_itself(masks: Any) -> jax.Array:
        return jaxops.mask_iou(masks, masks)

    runs = jaxops.RunLengths.from_coco(records)
    name = f"mask_iou, {MASKS} of {SIDE}x{SIDE}"
    contenders = both_implementations(with_itself, masks) | peer(True)
    contenders["hand-written"] = jitted(_iou_by_product, masks)
    yield Workload(f"{name} with themselves, dense", contenders, 1e-6)
    contenders = both_implementations(with_itself, runs) | peer(False)
    yield Workload(f"{name} with themselves, as run lengths", contenders, 1e-6)
    contenders = both_implementations(jaxops.mask_iou, runs, jax.tree.map(np.copy, runs))
    yield Workload(f"{name} with a copy, as run lengths", contenders | peer(False), 1e-6)
    contenders = both_implementations(jaxops.mask_iou, masks, runs) | peer(True)
    yield Workload(f"{name}, dense with run lengths", contenders, 1e-6)


def _polygon_workloads(settings: Settings) -> Iterator[Workload]:
    vertices = outlines(settings.boxes.sample(SLOTS))
    polygons = [own[~np.isnan(own[:, 0])] for own in vertices]
    # OpenCV takes sixteenths of a pixel, counted from the first centre.
    fixed = [np.round((polygon - 0.5) * 16).astype("int32") for polygon in polygons]
    lists = [polygon.ravel().tolist() for polygon in polygons]

    def with_opencv() -> np.ndarray:
        import cv2

        masks = np.zeros((SLOTS, *SIZE), np.uint8)
        for mask, polygon in zip(masks, fixed, strict=True):
            cv2.fillPoly(mask, [polygon], 1, shift=4)
        return masks

    def with_pycocotools() -> np.ndarray:
        from pycocotools import mask

        return mask.decode(mask.frPyObjects(lists, *SIZE)).transpose(2, 0, 1)

    draw: Any = functools.partial(jaxops.draw_polygons, size=SIZE)
    contenders = both_implementations(draw, vertices)
    contenders["hand-written"] = jitted(jax.vmap(_fill_by_running_sum), vertices)
    contenders |= on_cpu("cv2", {"OpenCV": Contender(with_opencv)})
    contenders |= on_cpu("pycocotools", {"pycocotools": Contender(with_pycocotools)})
    name = f"draw_polygons, {SLOTS} of {SIDE}x{SIDE}"
    yield Workload(name, contenders, 0.03)  # OpenCV also draws the outline itself
    for output in ("packed", "labels", "rle"):
        contenders = both_implementations(functools.partial(draw, output=output), vertices)
        yield Workload(f"{name}, as {output}", contenders)


def workloads(settings: Settings) -> Iterator[Workload]:
    yield from _overlap_workloads(settings)
    yield from _polygon_workloads(settings)
