"""Reads COCO instance annotations. Drawing a polygon or a box at full size needs pycocotools.

`read` checks the images and the boxes. Other fields are checked when they are asked for, so a
program that wants boxes alone takes a file whatever its outlines are.
"""

import contextlib
import dataclasses
import json
import math
import pathlib
import re
import reprlib
from collections.abc import Iterator
from typing import Any

import numpy as np

# pycocotools leaves 30 signed bits for a run, and takes 80 bytes for each pixel of an outline.
MAX_PIXELS, MAX_OUTLINE = 2**29 - 1, 4_000_000


class CocoError(ValueError):
    """Names the file, and the record and field at fault."""


@dataclasses.dataclass
class Image:
    id: int | str
    file_name: str | None
    size: tuple[int, int]  # height, width
    instances: list["Instance"] = dataclasses.field(default_factory=list, compare=False, repr=False)


@dataclasses.dataclass
class Instance:
    image: Image
    index: int  # its place among the file's annotations
    bbox: tuple[float, float, float, float]  # x, y, width, height in pixels
    _path: pathlib.Path = dataclasses.field(repr=False)
    _record: dict[str, Any] = dataclasses.field(repr=False)

    @property
    def box(self) -> np.ndarray:
        """xyxy in pixels."""
        return _corners(np.array(self.bbox))

    @property
    def normalized_box(self) -> np.ndarray:
        """xyxy as shares of the image."""
        return _corners(np.divide(self.bbox, self.image.size[::-1] * 2))

    @property
    def category_id(self) -> int | str:
        with _blame(self._path, "annotations", self.index, self._record):
            return _id(self._record, "category_id")

    @property
    def iscrowd(self) -> bool:
        flag = self._record.get("iscrowd") or 0
        word = str(flag).strip().lower()
        if word in ("true", "false"):
            return word == "true"
        with _blame(self._path, "annotations", self.index, self._record):
            if (number := _number("iscrowd", flag)) not in (0, 1):
                raise _wrong("iscrowd", "0 or 1", flag)
        return number == 1

    @property
    def has_outline(self) -> bool:
        shape = self._record.get("segmentation") or []
        with _blame(self._path, "annotations", self.index, self._record):
            return isinstance(shape, dict) or bool(_polygons(shape))

    def vertices(self) -> np.ndarray:
        """`[v, 2]` for `jaxops.draw_polygons`, which has no rows if the outline is not polygons."""
        shape = self._record.get("segmentation") or []
        with _blame(self._path, "annotations", self.index, self._record):
            polygons = [] if isinstance(shape, dict) else _polygons(shape)
        return np.reshape([x for part in polygons for x in (*part, math.nan, math.nan)], (-1, 2))

    def mask(self) -> np.ndarray:
        """bool `[height, width]`, decoded at each call. With no outline, it is the filled box."""
        shape, size = self._record.get("segmentation") or [], self.image.size
        with _blame(self._path, "annotations", self.index, self._record):
            if math.prod(size) > MAX_PIXELS:
                raise _wrong("its image's height and width", f"at most {MAX_PIXELS} pixels", size)
            if not isinstance(shape, dict):
                x1, y1, x2, y2 = self.box.clip(0, size[::-1] * 2)
                shape = _draw(_polygons(shape) or [[x1, y1, x2, y1, x2, y2, x1, y2]], size)
            return _decode(shape, size)


def read(path: pathlib.Path) -> list[Image]:
    """The images in the file's order, less any that has neither annotations nor a usable size."""
    content = _load(path)
    images: dict[int | str, Image] = {}
    unusable: dict[int | str, CocoError] = {}
    for index, record in enumerate(content["images"]):
        with _blame(path, "images", index, record):
            key = _id(record, "id")
        try:
            with _blame(path, "images", index, record):
                size = _side(record, "height"), _side(record, "width")
        except CocoError as error:
            unusable[key] = error
            continue
        name = record.get("file_name")
        image = Image(key, None if name is None else str(name), size)
        with _blame(path, "images", index, record):
            if images.setdefault(key, image) != image:
                raise CocoError("id is already that of a different image")
    for index, record in enumerate(content["annotations"]):
        with _blame(path, "annotations", index, record):
            key, bbox = _id(record, "image_id"), _bbox(record)
            if key not in images and key not in unusable:
                raise _wrong("image_id", "the id of one of the images", key)
        if key in unusable:
            raise unusable[key]
        images[key].instances.append(Instance(images[key], index, bbox, path, record))
    return list(images.values())


def _load(path: pathlib.Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise CocoError(f"cannot read {path} as JSON: {error}") from None
    for name in ("images", "annotations"):
        if not (
            isinstance(content, dict) and isinstance(content.get(name), list) and content[name]
        ):
            raise CocoError(f'{path} is not a COCO annotation file: it lists no "{name}"')
    return content


@contextlib.contextmanager
def _blame(path: pathlib.Path, table: str, index: int, record: Any) -> Iterator[None]:
    """Adds the record's place to an error. Its id may be missing, or repeat."""
    try:
        yield
    except CocoError as error:
        known = isinstance(record, dict) and "id" in record
        label = f" (id {reprlib.repr(record['id'])})" if known else ""
        raise CocoError(f"{path}: {table}[{index}]{label}: {error}") from None


def _wrong(name: str, requirement: str, value: Any) -> CocoError:
    return CocoError(f"{name} must be {requirement}, got {reprlib.repr(value)}")


def _field(record: Any, name: str) -> Any:
    if not isinstance(record, dict):
        raise _wrong("it", "an object", record)
    if name not in record:
        raise CocoError(f"{name} is missing")
    return record[name]


def _id(record: Any, name: str) -> int | str:
    """7, 7.0 and "7" are one id. "007" and "2008_01" are names, which `int` would confuse."""
    value = _field(record, name)
    if type(value) not in (int, float, str):
        raise _wrong(name, "a number or a string", value)
    whole = re.fullmatch(r"\s*(0|-?[1-9][0-9]{0,99})(\.0+)?\s*", str(value))
    return int(whole[1]) if whole else str(value)


def _number(name: str, value: Any) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) < 2**31:
        raise _wrong(name, "a finite number of size under 2**31", value)
    return number


def _numbers(name: str, values: Any) -> list[float]:
    if not isinstance(values, list):
        raise _wrong(name, "a list of numbers", values)
    return [_number(f"{name}[{index}]", value) for index, value in enumerate(values)]


def _side(record: Any, name: str) -> int:
    side = _number(name, _field(record, name))
    if side < 1 or side % 1:
        raise _wrong(name, "a positive whole number", record[name])
    return int(side)


def _bbox(record: Any) -> tuple[float, float, float, float]:
    numbers = _numbers("bbox", _field(record, "bbox"))
    if len(numbers) != 4:
        raise _wrong("bbox", "[x, y, width, height]", record["bbox"])
    x, y, width, height = numbers
    # Some labelling tools give negative sides to a box that was dragged up or to the left.
    return x + min(width, 0), y + min(height, 0), abs(width), abs(height)


def _corners(bbox: np.ndarray) -> np.ndarray:
    return np.concatenate([bbox[:2], bbox[:2] + bbox[2:]])


def _polygons(shape: Any) -> list[list[float]]:
    """Those that enclose something: pycocotools would read one of two points as a box."""
    requirement = "run lengths or a list of polygons, [[x1, y1, x2, y2, ...], ...]"
    if not isinstance(shape, list):
        raise _wrong("segmentation", requirement, shape)
    if not any(isinstance(part, list) for part in shape):  # one polygon, as some tools write it
        shape = [shape]
    parts = [_numbers(f"segmentation[{index}]", part) for index, part in enumerate(shape)]
    if len(parts) > 2 and all(len(part) == 2 for part in parts):
        raise _wrong("segmentation", requirement, shape)
    for index, part in enumerate(parts):
        if len(part) % 2 and len(part) > 6:
            raise CocoError(f"segmentation[{index}] must be x, y pairs, got {len(part)} numbers")
    return [part for part in parts if len(part) >= 6]


def _draw(polygons: list[list[float]], size: tuple[int, int]) -> dict[str, Any]:
    from pycocotools import mask as rle

    for polygon in polygons:
        # Starting from the origin bounds the coordinates too, which pycocotools holds as ints.
        steps = np.diff(np.reshape(polygon, (-1, 2)), axis=0, prepend=0, append=0)
        if np.abs(steps).max(1).sum() > MAX_OUTLINE:
            raise _wrong("segmentation", f"an outline of at most {MAX_OUTLINE} pixels", polygon)
    counts = rle.merge(rle.frPyObjects(polygons, *size))["counts"]
    return {"size": list(size), "counts": counts.decode()}


def _decode(shape: dict[str, Any], size: tuple[int, int]) -> np.ndarray:
    """Not by pycocotools, which reads past a cut string and leaves a short mask unwritten."""
    import jaxops  # here, so that a program that wants only boxes does not load JAX

    sides, counts = _numbers("segmentation.size", shape.get("size")), shape.get("counts")
    if len(sides) != 2 or not _same_shape(sides, size):
        raise _wrong("segmentation.size", f"the image's {list(size)}, or to scale", shape["size"])
    height, width = map(int, sides)
    name = "segmentation.counts"
    record = {
        "size": sides,
        "counts": counts if isinstance(counts, str) else _numbers(name, counts),
    }
    try:
        (runs,) = jaxops.RunLengths.from_coco([record]).counts
    except ValueError:
        raise _wrong(name, f"run lengths that add up to {height} x {width}", counts) from None
    mask = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T
    if mask.shape == size:
        return mask
    rows, columns = (
        (2 * np.arange(n) + 1) * m // (2 * n) for m, n in zip(mask.shape, size, strict=True)
    )
    return mask[np.ix_(rows, columns)]


def _same_shape(sides: list[float], size: tuple[int, int]) -> bool:
    """Whether `sides` are those of a resized copy of the image, each rounded either way."""
    (h, w), (height, width) = sides, size
    if h != w and (w, h) == size:
        return False
    whole = min(sides) >= 1 and not (h % 1 or w % 1) and h * w <= MAX_PIXELS
    return whole and abs(h * width - w * height) < height + width
