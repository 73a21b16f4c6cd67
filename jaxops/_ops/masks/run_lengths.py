"""Masks as run lengths, and their conversion to and from COCO's records."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops import _arguments
from jaxops._core import meshes
from jaxops._core.public import with_own_constants
from jaxops._ops.masks import coco_records, coco_strings
from jaxops._ops.masks.runs import areas_and_windows
from jaxops.typing import Flags, Indices, Integer


class RunLengths(NamedTuple):
    """Run-length encoded binary masks, held in arrays of a fixed shape.

    `encode_rle` and `RunLengths.from_coco` return this named tuple, and so do `decode_masks`,
    `paste_masks` and `draw_polygons` with `output="rle"`. It is a pytree, so it passes through
    `jit`, `vmap`, `scan`, sharding and a serialised export.

    Attributes:
        counts: int32 `[..., n, max_runs]`, the length of each run. Unused slots hold 0.
        runs: int32 `[..., n]`, how many runs each mask has, even if that is more than `max_runs`.
        size: int32 `[..., n, 2]`, the height and the width of each mask. The methods also take the
            `[..., 2]` that older exports and pickles hold.

    Notes:
        - Runs go down the columns, and alternate between zeros and ones. The first is a run of
          zeros, and it is the only run whose length may be 0.
        - A mask is incomplete if the call that made it had too small a `max_runs`, or too small a
          static `size` for its image.

    Examples:
        >>> encoded = jaxops.encode_rle(jnp.array([[[0, 1], [1, 1]]]), max_runs=3)
        >>> print(encoded.counts, encoded.runs, encoded.size)
        [[1 3 0]] [2] [[2 2]]
        >>> encoded.to_coco()
        [{'size': [2, 2], 'counts': '13'}]
    """

    counts: jax.Array
    runs: jax.Array
    size: jax.Array

    @staticmethod
    def from_coco(records: Sequence[object], max_runs: Integer | None = None) -> "RunLengths":
        """Reads run-length encoded masks from the records of COCO's files.

        It is the inverse of `RunLengths.to_coco`, and runs on the host, as in a data loader.

        Args:
            records: Lists nested as `[..., n]`, with a `{"size": [h, w], "counts": ...}` for each
                mask. `"counts"` is COCO's compressed `str` or `bytes`, or a list of numbers, as for
                crowds. Lists of different lengths are padded with slots that hold no mask.
            max_runs: The capacity for each mask's runs. By default there is room for the longest.
                Give it if the result goes into `jit`, so that its shape is the same every time.

        Returns:
            A `RunLengths` of `[..., n]` masks, in NumPy arrays.

        Raises:
            ValueError: A record is malformed, or has more runs than `max_runs`. The message names
                the record.

        Examples:
            >>> records = [{"size": [2, 2], "counts": "13"}, {"size": [1, 5], "counts": [2, 1, 2]}]
            >>> print(jaxops.RunLengths.from_coco(records).counts)
            [[1 3 0]
             [2 1 2]]
        """
        room = None if max_runs is None else checked_max_runs("from_coco", max_runs)
        fields: Any = coco_records.arrays(records, room)
        return RunLengths(*fields)

    @with_own_constants
    def areas(self) -> jax.Array:
        """Counts the pixels of each mask, under `jit` and without decoding it.

        Returns:
            int32 `[..., n]`. An incomplete mask gets -1, and a slot with no mask gets 0.

        Examples:
            >>> print(jaxops.encode_rle(jnp.array([[[0, 1], [1, 1]]])).areas())
            [3]
        """
        return areas_and_windows(*checked_fields("areas", "masks", self), implementation=None)[0]

    @with_own_constants
    def windows(self) -> jax.Array:
        """Finds the bounding box of each mask, under `jit` and without decoding it.

        Returns:
            int32 `[..., n, 4]`, as `mask_windows` gives them. An incomplete mask gets four of -1.

        Examples:
            >>> print(jaxops.encode_rle(jnp.array([[[0, 1, 1], [0, 0, 0]]])).windows())
            [[1 0 3 1]]
        """
        return areas_and_windows(*checked_fields("windows", "masks", self), implementation=None)[1]

    @with_own_constants
    def take(self, indices: Indices) -> "RunLengths":
        """Selects some of the masks, such as those that `nms` keeps.

        It works under `jit`.

        Args:
            indices: `[..., k]` integers, or `[k]` to select the same masks of every image. They may
                be traced. A negative index, such as the -1 of an unused slot, selects no mask.

        Returns:
            A `RunLengths` of `[..., k]` masks.

        Notes:
            A slot with no mask has no runs, and `RunLengths.to_coco` needs `valid` to leave it out.
            An index that is too large is an error, or selects no mask if traced.

        Examples:
            >>> boxes = jnp.array([[0, 0, 2, 2], [0, 0, 2, 3], [2, 1, 4, 3]])
            >>> small = jnp.ones((3, 7, 7))
            >>> masks = jaxops.paste_masks(small, boxes, (8, 8), image_size=(3, 4), output="rle")
            >>> kept, valid = jaxops.nms(boxes, [0.9, 0.8, 0.7], 3)
            >>> masks.take(kept).to_coco(valid)
            [{'size': [3, 4], 'counts': '02106'}, {'size': [3, 4], 'counts': '7210'}]
        """
        *batch, n = self.runs.shape
        chosen = _arguments.int32s("take", "indices", indices)
        if chosen.ndim == 0 or chosen.shape[:-1] not in ((), (*batch,)):
            raise ValueError(
                f"take: indices must have shape [..., k] for masks of shape {self.runs.shape}, "
                f"got {chosen.shape}"
            )
        _arguments.require_indices("take", "indices", indices, n, "masks")
        chosen = jnp.broadcast_to(chosen, (*batch, chosen.shape[-1]))
        fields = self.counts, self.runs[..., None], for_each_mask(self.size, self.runs)
        chosen, *tables = meshes.on_one_batch([chosen, *map(jnp.asarray, fields)], len(batch))
        places = jnp.where(chosen < 0, jnp.asarray(n, "int32"), chosen)[..., None]

        def rows_of(table: jax.Array) -> jax.Array:
            if n == 0:
                return jnp.zeros_like(places, shape=(*chosen.shape, table.shape[-1]))
            return jnp.take_along_axis(table, places, -2, mode="fill", fill_value=0)

        counts, runs, size = map(rows_of, tables)
        return RunLengths(counts, runs[..., 0], size)

    def to_coco(self, valid: Flags | None = None) -> list[Any]:
        """Converts the masks to the compressed strings of COCO's result files.

        It runs on the host and needs only NumPy, so call it outside `jit`.

        Args:
            valid: bool `[..., n]`, such as `nms` gives. The masks where it is false are left out,
                and raise no error. By default every mask is converted.

        Returns:
            Lists nested as `[..., n]`, with a `{"size": [h, w], "counts": str}` for each mask.
            These equal pycocotools' encoding, and are ready for `json.dumps`.

        Raises:
            ValueError: A slot holds no mask, a mask had more runs than `max_runs`, or an image was
                larger than the static `size` of the call that made the masks. The message names
                the argument that is needed.

        Examples:
            >>> jaxops.encode_rle(jnp.ones((1, 2, 3), bool)).to_coco()
            [{'size': [2, 3], 'counts': '06'}]
        """
        if _arguments.is_traced((self, valid)):
            raise TypeError("to_coco: it runs on the host, so call it outside jit, vmap and scan")
        counts, runs, size = map(np.asarray, jax.device_get(self))
        _require_shapes("to_coco", counts, runs, size)
        chosen = np.ones(runs.shape, bool)
        if valid is not None:
            given = _arguments.flags("to_coco", "valid", jax.device_get(valid), runs.shape)
            chosen[:] = jax.device_get(given)
        size = size if size.ndim > runs.ndim else size[..., None, :]
        sizes = np.broadcast_to(size, (*runs.shape, 2))[chosen]
        strings = []
        if chosen.any():
            if runs[chosen].min() < 1:
                raise ValueError(
                    "to_coco: a slot holds no mask, as when take is given -1. Pass valid to leave "
                    "it out"
                )
            strings = coco_strings.compressed(*_used_counts("to_coco", counts, runs, chosen, sizes))
        records = iter(
            {"size": s, "counts": c} for s, c in zip(sizes.tolist(), strings, strict=True)
        )

        def nested(chosen: np.ndarray) -> list[Any]:
            if chosen.ndim > 1:
                return list(map(nested, chosen))
            return [next(records) for _ in range(chosen.sum())]

        return nested(chosen)


jax.export.register_namedtuple_serialization(RunLengths, serialized_name="jaxops.RunLengths")


def for_each_mask(size: Any, runs: Any) -> jax.Array:
    """The sizes of masks `[..., n, 2]`, from those or from the sizes of their images `[..., 2]`."""
    if size.ndim > runs.ndim:
        return size
    return jnp.zeros_like(runs)[..., None] + size[..., None, :]


def checked_max_runs(caller: str, max_runs: Integer) -> int:
    room = _arguments.integer(caller, "max_runs", max_runs)
    if not 0 < room < 2**31 - 1:
        raise ValueError(f"{caller}: max_runs must be positive and fit int32, got {room}")
    return room


def _require_shapes(caller: str, counts: Any, runs: Any, size: Any) -> None:
    has_sizes = size.shape in ((*runs.shape, 2), (*runs.shape[:-1], 2))
    if runs.ndim == 0 or counts.shape[:-1] != runs.shape or not has_sizes:
        raise ValueError(
            f"{caller}: counts, runs and size must have shapes [..., n, max_runs], [..., n] and "
            f"[..., n, 2], got {counts.shape}, {runs.shape} and {size.shape}"
        )


def checked_fields(caller: str, name: str, masks: object) -> list[jax.Array]:
    """The operands that stand for a `RunLengths`: int32, with a size for each mask."""
    if not isinstance(masks, RunLengths):
        raise TypeError(
            f"{caller}: {name} must be a RunLengths, got {_arguments.describe(masks)}. Read COCO's "
            "records with RunLengths.from_coco"
        )
    counts, runs, size = (
        jnp.asarray(_arguments.int32s(caller, f"{name}.{field}", value))
        for field, value in masks._asdict().items()
    )
    _require_shapes(caller, counts, runs, size)
    return [counts, runs, for_each_mask(size, runs)]


def require_whole(caller: str, masks: RunLengths, room: tuple[int, int]) -> None:
    """Refuses untraced masks that have lost runs, or are larger than `room`."""
    counts, runs, size = map(_arguments.known, masks)
    if counts is None or runs is None or size is None or not (chosen := runs > 0).any():
        return
    size = size if size.ndim > runs.ndim else size[..., None, :]
    sizes = np.broadcast_to(size, (*runs.shape, 2))[chosen]
    _used_counts(caller, counts, runs, chosen, sizes)
    if (sizes > room).any():
        largest = tuple(sizes.max(0).tolist())
        raise ValueError(f"{caller}: size must hold every mask, so be {largest}, got {room}")


def _used_counts(
    caller: str, counts: np.ndarray, runs: np.ndarray, chosen: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The counts of the chosen masks end to end, and each one's place within its mask."""
    counts, runs = counts.reshape(runs.size, -1), runs[chosen]
    if runs.max() > counts.shape[1]:
        raise ValueError(
            f"{caller}: a mask has {runs.max()} runs, and there was room for {counts.shape[1]}. "
            f"The call that made it needs max_runs={runs.max()}"
        )
    if sizes.min() < 0:
        raise ValueError(f"{caller}: sizes must not be negative, got {sizes.min()}")
    firsts = runs.cumsum() - runs
    places = np.arange(runs.sum()) - firsts.repeat(runs)
    used = counts[np.flatnonzero(chosen).repeat(runs), places].astype(np.int64)
    if (np.add.reduceat(used, firsts) != sizes.prod(1, np.int64)).any():
        raise ValueError(
            f"{caller}: an image was cut off, as it is larger than the static size. "
            f"The call that made it needs size={tuple(sizes.max(0).tolist())}"
        )
    return used, places
