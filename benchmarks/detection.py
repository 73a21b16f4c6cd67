"""From a detector's raw output to masks and to COCO's strings."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

import jaxops
from benchmarks import plain_detection as plain
from benchmarks import suppression
from benchmarks.peers import TORCH_DEVICE, Settings, if_installed
from benchmarks.timing import Contender, Workload, both_implementations, jitted

INSTANCES, INPUT, IMAGE, GRID = 100, 640, (480, 640), 160


def _blobs(side: int) -> np.ndarray:
    """Smooth probabilities, highest in the middle, as a mask head's are."""
    coarse = np.random.default_rng(0).normal(0, 1.5, (INSTANCES, 5, 5))
    radii = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, side)] * 2))
    return np.asarray(
        jax.nn.sigmoid(jax.image.resize(coarse, (INSTANCES, side, side), "cubic") + 5 - 6 * radii)
    )


def _torch_paste(masks: Any, boxes: np.ndarray) -> Any:
    """As detectron2 does on a CPU: `grid_sample` for each mask, around its box only."""
    pasted = torch.zeros(len(masks), INPUT, INPUT, dtype=torch.bool, device=masks.device)
    for i, (x1, y1, x2, y2) in enumerate(boxes.tolist()):
        columns, rows = (
            slice(max(int(a) - 1, 0), min(int(b) + 2, INPUT)) for a, b in [(x1, x2), (y1, y2)]
        )
        x, y = (
            (torch.arange(at.start, at.stop, device=masks.device) + 0.5 - a) / (b - a) * 2 - 1
            for at, a, b in [(columns, x1, x2), (rows, y1, y2)]
        )
        grid = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)[None]
        values = torch.nn.functional.grid_sample(masks[i, None, None], grid, align_corners=False)
        pasted[i, rows, columns] = values[0, 0] >= 0.5
    return pasted


def _torch_paste_at_once(masks: Any, boxes: Any) -> Any:
    """As detectron2 does on a GPU: one `grid_sample` of all the masks, over the whole image."""
    centres = torch.arange(INPUT, device=masks.device) + 0.5
    x, y = (
        (centres - boxes[:, a, None]) / (boxes[:, a + 2, None] - boxes[:, a, None]) * 2 - 1
        for a in (0, 1)
    )
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), -1)
    return torch.nn.functional.grid_sample(masks[:, None], grid, align_corners=False)[:, 0] >= 0.5


def workloads(settings: Settings) -> Iterator[Workload]:
    yield from suppression.workloads(settings)
    operands, size = (_blobs(28), settings.boxes.sample(INSTANCES) * INPUT), (INPUT, INPUT)
    if TORCH_DEVICE == "cuda":
        in_torch = settings.torch(_torch_paste_at_once, *operands)
    else:
        eager = Settings(settings.boxes, compile_torch=False)  # each box would be compiled anew
        in_torch = eager.torch(lambda masks: _torch_paste(masks, operands[1]), operands[0])
    yield Workload(
        "paste_masks, 100 of 28x28 to 640x640",
        both_implementations(functools.partial(jaxops.paste_masks, size=size), *operands)
        | {"hand-written": jitted(functools.partial(plain.paste, size=size), *operands)}
        | in_torch,
        tolerance=1e-4,
    )


def _then(first: Contender, finish: Callable[[Any], Any]) -> Contender:
    return dataclasses.replace(first, run=lambda: finish(first.run()))


def _to_strings(function: Callable[..., Any], *operands: Any) -> dict[str, Contender]:
    return {
        name: _then(contender, lambda encoded: [mask["counts"] for mask in encoded.to_coco()])
        for name, contender in both_implementations(function, *operands).items()
    }


def _pycocotools(masks: Any) -> list[str]:
    from pycocotools import mask as rle

    columns_first = np.asfortranarray(np.moveaxis(np.asarray(masks).view(np.uint8), 0, -1))
    return [mask["counts"].decode() for mask in rle.encode(columns_first)]


def _recipe(suppress: Any, decode: Any, raw: jax.Array, protos: jax.Array) -> Any:
    boxes, chances, coeffs = (
        jaxops.convert_boxes(raw[:, :4], "cxcywh", "xyxy"),
        raw[:, 4:84],
        raw[:, 84:],
    )
    kept = suppress(boxes, chances.max(-1), chances.argmax(-1))
    boxes = jaxops.transform_boxes(
        boxes[kept], jaxops.letterbox(IMAGE, (INPUT, INPUT)), [0, 0, *IMAGE[::-1]]
    )
    return decode(
        protos, coeffs[kept], jnp.where(kept[:, None] >= 0, jaxops.box_windows(boxes, IMAGE), 0)
    )


def coco_workloads(settings: Settings) -> Iterator[Workload]:
    """Each ends with the strings on the host."""
    boxes = settings.boxes.sample(INSTANCES)
    masks = jaxops.paste_masks(_blobs(28), boxes * INPUT, (INPUT, INPUT))
    contenders = _to_strings(jaxops.encode_rle, masks) | if_installed(
        "pycocotools", {"pycocotools": Contender(lambda: _pycocotools(masks))}
    )
    yield Workload("encode_rle, 100 of 640x640", contenders)

    # Smooth prototypes, in 64ths so that rounding decides no pixel.
    rng = np.random.default_rng(0)
    protos = (
        np.round(jax.image.resize(rng.normal(size=(16, 16, 32)), (GRID, GRID, 32), "cubic") * 64)
        / 64
    )
    coeffs = rng.integers(-8, 9, (8400, 32)).astype("float32") / 8
    head = protos, coeffs[:INSTANCES], jaxops.box_windows(boxes, IMAGE, normalized=True)
    decode: Any = functools.partial(jaxops.decode_masks, size=IMAGE, source=[0, 20, GRID, 140])
    to_runs = functools.partial(decode, output="rle")
    contenders = _to_strings(to_runs, *head) | if_installed(
        "pycocotools", {"pycocotools": _then(jitted(decode, *head), _pycocotools)}
    )
    yield Workload("decode_masks to run lengths, 100 of 480x640", contenders)

    corners, scores, classes = suppression.clusters(settings, 8400, 5250, 0.07)
    centred = jaxops.convert_boxes(corners, "xyxy", "cxcywh")
    raw = np.concatenate(
        [centred, np.eye(80, dtype="float32")[classes] * scores[:, None], coeffs], -1
    )

    def suppress(boxes: Any, scores: Any, classes: Any) -> jax.Array:
        return jaxops.nms(
            boxes, scores, INSTANCES, iou_threshold=0.7, score_threshold=0.25, classes=classes
        ).indices

    by_hand = functools.partial(
        _recipe,
        functools.partial(plain.nms_by_tiles, max_output=INSTANCES),
        lambda protos, coeffs, windows: plain.decode(protos[20:140], coeffs, windows, IMAGE),
    )
    yield Workload(
        "YOLO-seg's post-processing, without the network",
        _to_strings(functools.partial(_recipe, suppress, to_runs), raw, protos)
        | if_installed(
            "pycocotools", {"hand-written": _then(jitted(by_hand, raw, protos), _pycocotools)}
        ),
    )
