"""Training and held-out images for `train_masks`: crops of the coins, or a COCO data set."""

import dataclasses
import pathlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image
from pycocotools import mask as rle
from tqdm import tqdm

import jaxops
from examples import coco, photographs, scenes

SIDE, GRID = 96, 48  # of the network's input, and of its prototypes
CROWD = -1  # in a map of ids
DIVIDE = 150  # a row of the coins photograph that no coin touches


class Label(NamedTuple):
    category: int  # a place in `Dataset.categories`
    box: np.ndarray  # xyxy in pixels
    mask: np.ndarray  # bool [height, width]
    is_crowd: bool
    has_outline: bool = True  # otherwise the mask is only the filled box
    vertices: np.ndarray = np.zeros((0, 2))  # of its polygons, if it has them


@dataclasses.dataclass
class Sample:
    """An image and its labels, with no array at the image's own size."""

    id: int | str
    size: tuple[int, int]  # height, width
    pixels: np.ndarray  # uint8 [SIDE, SIDE, 3], letterboxed
    boxes: np.ndarray  # [n, 4], xyxy in `pixels`, from the smallest mask up, without crowds
    classes: np.ndarray  # [n]
    has_outline: np.ndarray  # [n]
    vertices: list[np.ndarray]  # [v, 2] for each instance, in `pixels`
    # [GRID, GRID]: 0, CROWD, or 1 + the place in `boxes` of an instance that has no polygons
    ids: np.ndarray
    annotations: list[dict[str, Any]]  # at the image's own size, for pycocotools


@dataclasses.dataclass
class Dataset:
    categories: list[int | str]
    training: list[Sample]
    held_out: list[Sample]


class Batch(NamedTuple):
    pixels: np.ndarray
    boxes: np.ndarray
    classes: np.ndarray  # -1 in padding
    has_outline: np.ndarray
    vertices: np.ndarray
    ids: np.ndarray

    def target_ids(self) -> jax.Array:
        """`ids` with the polygons drawn in. It runs in the training step."""
        drawn = jaxops.draw_polygons(self.vertices * GRID / SIDE, (GRID, GRID), output="labels")
        return jnp.where((drawn > 0) & ((self.ids <= 0) | (drawn < self.ids)), drawn, self.ids)


class _Instance(NamedTuple):
    area: int
    box: np.ndarray
    category: int
    has_outline: bool
    vertices: np.ndarray
    cells: np.ndarray  # bool [GRID, GRID], which is empty unless its only outline is a mask


def _sample(key: int | str, image: Image.Image, labels: Iterable[Label]) -> Sample:
    """Takes the labels one at a time, so that their masks are never all in memory."""
    size = image.height, image.width
    x1, y1, x2, y2 = np.asarray(jaxops.letterbox(size, (SIDE, SIDE))).tolist()

    def letterboxed(planes: np.ndarray) -> np.ndarray:
        how: dict[str, Any] = {"mode": "bilinear", "antialias": True, "target": (x1, y1, x2, y2)}
        return np.asarray(jaxops.interpolate(planes, (SIDE, SIDE), **how))

    def placed(points: np.ndarray) -> np.ndarray:
        return points / image.size * [x2 - x1, y2 - y1] + [x1, y1]

    def shrunk(mask: np.ndarray) -> np.ndarray:
        cover = letterboxed(mask[..., None])
        return cover.reshape(GRID, SIDE // GRID, GRID, -1).mean((1, 3)) >= 0.5

    ids, instances, annotations = np.zeros((GRID, GRID), np.int32), [], []
    for category, box, mask, is_crowd, has_outline, vertices in labels:
        runs = rle.encode(np.asfortranarray(mask, np.uint8))
        bbox, area = [*box[:2], *(box[2:] - box[:2])], rle.area(runs)
        record = {"bbox": bbox, "segmentation": runs, "area": area, "iscrowd": is_crowd}
        annotations.append({"category_id": category, "has_outline": has_outline, **record})
        if is_crowd:
            ids[shrunk(mask)] = CROWD
            continue
        corners = placed(box.reshape(2, 2).clip(0, image.size)).ravel()
        cells = shrunk(mask) if has_outline and not len(vertices) else np.zeros_like(ids, bool)
        instances.append(_Instance(area, corners, category, has_outline, placed(vertices), cells))
    # Where masks overlap, the smaller is usually in front, so it gets the lower id and wins.
    instances.sort(key=lambda instance: instance.area)
    for place in reversed(range(len(instances))):
        ids[instances[place].cells] = place + 1
    return Sample(
        key,
        size,
        letterboxed(np.asarray(image)).round().astype(np.uint8),
        np.reshape([instance.box for instance in instances], (-1, 4)),
        np.array([instance.category for instance in instances]),
        np.array([instance.has_outline for instance in instances], bool),
        [instance.vertices for instance in instances],
        ids,
        annotations,
    )


def coins() -> Dataset:
    """Crops from above `DIVIDE` to train on and from below it to score, so no coin is in both.

    The masks come from thresholding the photograph. Nobody labelled them.
    """
    scene, random = scenes.coins(), np.random.default_rng(0)
    assert scene.photograph is not None
    photograph = np.rint(255 * scene.photograph).astype(np.uint8)
    areas = scene.masks.sum((1, 2))

    def crop(key: int, top: int, bottom: int, turns: int) -> Sample:
        height, width = random.integers(90, 151), random.integers(80, 221)
        y = random.integers(top, bottom - height + 1)
        x = random.integers(photograph.shape[1] - width + 1)
        region = np.s_[..., y : y + height, x : x + width]
        labels = []
        for mask, area in zip(np.rot90(scene.masks[region], turns, (1, 2)), areas, strict=True):
            if mask.any():
                rows, columns = mask.nonzero()
                box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
                # As a crowd, a sliver at the edge counts neither as a miss nor as a false alarm.
                labels.append(Label(0, box, mask, bool(mask.sum() < area / 4)))
        image = Image.fromarray(np.rot90(photograph[region], turns)).convert("RGB")
        return _sample(key, image, labels)

    held_out = [crop(key, DIVIDE, len(photograph), 0) for key in range(48)]
    return Dataset([1], [crop(key, 0, DIVIDE, key % 4) for key in range(48, 448)], held_out)


def _open(record: coco.Image, folder: pathlib.Path) -> Image.Image:
    if not record.file_name:
        raise coco.CocoError(f"image {record.id!r} has no file_name")
    path = folder / pathlib.PureWindowsPath(record.file_name).as_posix()  # either kind of slash
    try:
        image = photographs.upright(path)
    except photographs.UnreadableImage as error:
        raise coco.CocoError(error) from None
    if image.size[::-1] != record.size:
        raise coco.CocoError(
            f"{path} has height and width {image.size[::-1]} when it is turned as its orientation "
            f"tag says, and its annotation says {record.size}"
        )
    if photographs.is_deep(image):
        raise coco.CocoError(f"{path} has more than 8 bits for a grey. Convert it to 8 bits")
    return photographs.as_rgb(image)


def from_coco(path: pathlib.Path, folder: pathlib.Path) -> Dataset:
    """Holds out a fifth of the images, the same on every run. Faults raise `coco.CocoError`."""
    records = coco.read(path)
    categories = list(dict.fromkeys(i.category_id for record in records for i in record.instances))
    places = {category: place for place, category in enumerate(categories)}
    samples = []
    with tqdm(records, desc="reading", mininterval=1) as progress:
        for record in progress:
            labels = (
                Label(
                    places[i.category_id], i.box, i.mask(), i.iscrowd, i.has_outline, i.vertices()
                )
                for i in record.instances
            )
            samples.append(_sample(record.id, _open(record, folder), labels))
    if sum(len(sample.boxes) > 0 for sample in samples) < 2:
        raise coco.CocoError(
            f"{path} needs two images with an instance that is not a crowd: one to train on, "
            "and one to hold out"
        )
    samples = [samples[i] for i in np.random.default_rng(0).permutation(len(samples))]
    samples.sort(key=lambda sample: len(sample.boxes) == 0)  # so that both parts get instances
    return Dataset(categories, [s for i, s in enumerate(samples) if i % 5], samples[::5])


def batches(samples: list[Sample], count: int) -> Iterator[Batch]:
    """Endless batches of one shape, mirrored and brightened at random."""
    random, most = np.random.default_rng(0), max(len(sample.boxes) for sample in samples)
    longest = max((len(own) for sample in samples for own in sample.vertices), default=0)

    def varied(sample: Sample) -> tuple[np.ndarray, ...]:
        pixels = (sample.pixels * np.float32(random.uniform(0.6, 1.3))).clip(0, 255)
        boxes, classes = np.zeros((most, 4), np.float32), np.full(most, -1, np.int32)
        boxes[: len(sample.boxes)], classes[: len(sample.boxes)] = sample.boxes, sample.classes
        has_outline = np.pad(sample.has_outline, (0, most - len(sample.boxes)))
        vertices = np.full((most, longest, 2), np.nan, np.float32)
        for slot, own in enumerate(sample.vertices):
            vertices[slot, : len(own)] = own
        if random.random() < 0.5:
            return pixels, boxes, classes, has_outline, vertices, sample.ids
        boxes[:, ::2], vertices[..., 0] = SIDE - boxes[:, 2::-2], SIDE - vertices[..., 0]
        return pixels[:, ::-1], boxes, classes, has_outline, vertices, sample.ids[:, ::-1]

    while True:
        chosen = [varied(samples[i]) for i in random.integers(len(samples), size=count)]
        yield Batch(*map(np.stack, zip(*chosen, strict=True)))
