"""Reads COCO's records of run lengths, which come from users' files, into arrays."""

import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxops._arguments import INT32_MAX
from jaxops._ops.masks import coco_strings

# It also ends the search of a list that holds itself.
_MAX_DEPTH = 8

Place = tuple[int, ...]


def _name(place: Place) -> str:
    return "from_coco: records" + "".join(f"[{index}]" for index in place)


def _whole_numbers(name: str, given: Any) -> np.ndarray:
    """Each is from 0 to the limit of int32. Some tools write 480 as 480.0."""
    if hasattr(given, "tolist"):
        given = given.tolist()
    is_flat = isinstance(given, (list, tuple)) and all(
        issubclass(kind, (int, float, np.integer, np.floating)) and kind is not bool
        for kind in set(map(type, given))
    )
    if not is_flat:
        raise ValueError(f'"{name}" must be a list of numbers, got {reprlib.repr(given)}')
    numbers = np.array(given)  # of objects, if one is huge
    if not ((numbers >= 0) & (numbers <= INT32_MAX)).all() or (numbers % 1).any():
        raise ValueError(
            f'"{name}" must hold whole numbers from 0 to 2**31 - 1, got {reprlib.repr(given)}'
        )
    return numbers.astype(np.int64)


def _counts(given: Any) -> np.ndarray:
    if not isinstance(given, (str, bytes, bytearray)):
        return _whole_numbers("counts", given)
    text = given.encode(errors="backslashreplace") if isinstance(given, str) else bytes(given)
    try:
        if isinstance(given, str) and not given.isascii():
            raise ValueError("has a character that is not ASCII")
        counts = coco_strings.expanded(text)
    except ValueError as error:
        raise ValueError(f'"counts" {error}: {reprlib.repr(given)}') from None
    if (counts >> 31).any():
        raise ValueError(f'"counts" holds a run that is negative or huge: {reprlib.repr(given)}')
    return counts


def _without_empty_runs(counts: np.ndarray) -> np.ndarray:
    """The same mask, in which only the first run may be empty."""
    if counts.size and counts[1:].all():
        return counts
    edges, repeats = np.unique(counts.cumsum(), return_counts=True)
    total = counts.sum()
    return np.diff(edges[(repeats % 2 == 1) & (edges < total)], prepend=0, append=total)


def _mask(record: Mapping[Any, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Its counts and its size."""
    for key in ("size", "counts"):
        if key not in record:
            hint = '. Pass the annotation\'s "segmentation"' if "segmentation" in record else ""
            raise ValueError(f'"{key}" is missing{hint}')
    size = _whole_numbers("size", record["size"])
    if size.shape != (2,) or size.prod() >= INT32_MAX:
        raise ValueError(
            '"size" must be [height, width], with under 2**31 - 1 pixels, got '
            f"{reprlib.repr(record['size'])}"
        )
    counts = _counts(record["counts"])
    if counts.sum() != size.prod():
        raise ValueError(
            f'"counts" must add up to {size[0]} x {size[1]} = {size.prod()}, got {counts.sum()}'
        )
    return _without_empty_runs(counts), size


def _walk(item: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    """Each list and each record, with its place."""
    is_list = isinstance(item, (list, tuple))
    if not is_list and not (place and isinstance(item, Mapping)):
        wanted = 'a record {"size": ..., "counts": ...}' if place else "a list of records"
        hint = ". For polygons, see draw_polygons" if isinstance(item, (int, float)) else ""
        raise TypeError(f"{_name(place)} must be {wanted}, got {reprlib.repr(item)}{hint}")
    if len(place) > _MAX_DEPTH:
        raise ValueError(f"{_name(place)} is nested more than {_MAX_DEPTH} lists deep")
    yield place, item
    for index, inner in enumerate(item if is_list else ()):
        yield from _walk(inner, (*place, index))


def arrays(records: Any, max_runs: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of a `RunLengths`. Lists are padded to the longest at their depth."""
    lengths: dict[int, int] = {}
    masks: dict[Place, tuple[np.ndarray, np.ndarray]] = {}
    for place, item in _walk(records, ()):
        if not isinstance(item, Mapping):
            lengths[len(place)] = max(lengths.get(len(place), 0), len(item))
            continue
        try:
            masks[place] = _mask(item)
        except ValueError as error:
            raise ValueError(f"{_name(place)}: {error}") from None

    shape, longest = tuple(lengths.values()), max(masks, key=lambda p: masks[p][0].size, default=())
    needed = masks[longest][0].size if masks else 1
    if max_runs is not None and max_runs < needed:
        raise ValueError(
            f"{_name(longest)} has {needed} runs, and there is room for {max_runs}. "
            f"It needs max_runs={needed}"
        )
    counts = np.zeros((*shape, max_runs or needed), np.int32)
    runs, sizes = np.zeros(shape, np.int32), np.zeros((*shape, 2), np.int32)
    for place, (own, size) in masks.items():
        if len(place) != len(shape):
            raise ValueError(f"{_name(place)} is a record, where others at its depth are lists")
        counts[place][: own.size], runs[place], sizes[place] = own, own.size, size
    return counts, runs, sizes
