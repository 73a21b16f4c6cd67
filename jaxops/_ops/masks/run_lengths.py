"""Masks as run lengths, and their conversion to COCO's strings."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops import _arguments
from jaxops._core.public import with_own_constants
from jaxops.typing import Flags, Indices

# A difference of two int32 counts takes at most this many groups of 5 bits.
_MAX_GROUPS = 7


class RunLengths(NamedTuple):
    """Run-length encoded binary masks, held in arrays of a fixed shape.

    `encode_rle` returns this named tuple, and so do `decode_masks` and `paste_masks` with
    `output="rle"`. It is a pytree, so it passes through `jit`, `vmap`, `scan`, sharding and a
    serialised export.

    Attributes:
        counts: int32 `[..., n, max_runs]`, the length of each run. Unused slots hold 0.
        runs: int32 `[..., n]`, how many runs each mask has, even if that is more than `max_runs`.
        size: int32 `[..., 2]`, the height and the width of each image.

    Notes:
        - Runs go down the columns, and alternate between zeros and ones. The first is a run of
          zeros, and it is the only run whose length may be 0.
        - Select masks with `RunLengths.take`, and never with `jax.tree.map`. `size` has no axis of
          instances, so indexing it gives a wrong size and raises no error.

    Examples:
        >>> encoded = jaxops.encode_rle(jnp.array([[[0, 1], [1, 1]]]), max_runs=3)
        >>> print(encoded.counts, encoded.runs, encoded.size)
        [[1 3 0]] [2] [2 2]
        >>> encoded.to_coco()
        [{'size': [2, 2], 'counts': '13'}]
    """

    counts: jax.Array
    runs: jax.Array
    size: jax.Array

    @with_own_constants
    def take(self, indices: Indices) -> "RunLengths":
        """Selects some of the masks, such as those that `nms` keeps.

        It works under `jit`.

        Args:
            indices: `[..., k]` integers, or `[k]` to select the same masks of every image. They may
                be traced. A negative index counts from the end, so the -1 of an unused slot selects
                the last mask.

        Returns:
            A `RunLengths` of `[..., k]` masks, with `size` unchanged.

        Notes:
            An index out of range is an error. A traced index cannot be checked, so one that is out
            of range gives a mask with no runs, which `RunLengths.to_coco` refuses.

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
        if not _arguments.is_traced(chosen) and isinstance(n, int):
            known = np.asarray(jax.device_get(chosen))
            # -1 is padding even where there are no masks.
            if (wrong := known[(known >= n) | (known < min(-n, -1))]).size:
                raise ValueError(f"take: indices must lie in [{-n}, {n}), got {wrong[0]}")
        chosen = jnp.broadcast_to(chosen, (*batch, chosen.shape[-1]))
        if n == 0:
            counts = jnp.zeros((*chosen.shape, self.counts.shape[-1]), "int32")
            return RunLengths(counts, jnp.zeros_like(chosen), self.size)
        return RunLengths(
            jnp.take_along_axis(self.counts, chosen[..., None], -2, mode="fill", fill_value=0),
            jnp.take_along_axis(self.runs, chosen, -1, mode="fill", fill_value=0),
            self.size,
        )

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
            ValueError: A mask had more runs than `max_runs`, or an image was larger than the static
                `size` of the call that made the masks. The message names the value that is needed.

        Examples:
            >>> jaxops.encode_rle(jnp.ones((1, 2, 3), bool)).to_coco()
            [{'size': [2, 3], 'counts': '06'}]
        """
        if _arguments.is_traced((self, valid)):
            raise TypeError("to_coco: it runs on the host, so call it outside jit, vmap and scan")
        counts, runs, size = map(np.asarray, jax.device_get(self))
        if runs.ndim == 0 or counts.shape[:-1] != runs.shape or size.shape != (*runs.shape[:-1], 2):
            raise ValueError(
                "to_coco: counts, runs and size must have shapes [..., n, max_runs], [..., n] and "
                f"[..., 2], got {counts.shape}, {runs.shape} and {size.shape}"
            )
        chosen = np.ones(runs.shape, bool)
        if valid is not None:
            chosen[:] = _arguments.flags("to_coco", "valid", jax.device_get(valid), runs.shape)
        sizes = np.broadcast_to(size[..., None, :], (*runs.shape, 2))[chosen]
        strings = []
        if chosen.any():
            strings = _strings(*_used_counts(counts.reshape(runs.size, -1), runs, chosen, sizes))
        records = iter(
            {"size": s, "counts": c} for s, c in zip(sizes.tolist(), strings, strict=True)
        )

        def nested(chosen: np.ndarray) -> list[Any]:
            if chosen.ndim > 1:
                return list(map(nested, chosen))
            return [next(records) for _ in range(chosen.sum())]

        return nested(chosen)


jax.export.register_namedtuple_serialization(RunLengths, serialized_name="jaxops.RunLengths")


def _used_counts(
    counts: np.ndarray, runs: np.ndarray, chosen: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The counts of the chosen masks end to end, and each one's place within its mask."""
    runs = runs[chosen]
    if runs.max() > counts.shape[1]:
        raise ValueError(
            f"to_coco: a mask has {runs.max()} runs, and there was room for {counts.shape[1]}. "
            f"It needs max_runs={runs.max()}"
        )
    if min(sizes.min(), runs.min() - 1) < 0:
        raise ValueError(
            f"to_coco: sizes must not be negative, nor runs 0, got {sizes.min()} and {runs.min()}"
        )
    firsts = runs.cumsum() - runs
    places = np.arange(runs.sum()) - firsts.repeat(runs)
    used = counts[np.flatnonzero(chosen).repeat(runs), places].astype(np.int64)
    if (np.add.reduceat(used, firsts) != sizes.prod(1, np.int64)).any():
        raise ValueError(
            "to_coco: an image was cut off, as it is larger than the static size. "
            f"It needs size={tuple(sizes.max(0).tolist())}"
        )
    return used, places


def _strings(counts: np.ndarray, places: np.ndarray) -> list[str]:
    values = counts - np.where(places > 2, np.roll(counts, 2), 0)
    # A number takes a group for each 5 of its bits, of which the sign is one.
    lengths = np.frexp(np.where(values < 0, ~values, values))[1] // 5 + 1
    ends = lengths.cumsum()
    text = np.empty(ends[-1], np.uint8)
    at, left = ends - lengths, lengths
    for _ in range(_MAX_GROUPS):
        more = left > 1
        text[at] = 48 + (values & 31) + 32 * more
        values, at, left = values[more] >> 5, at[more] + 1, left[more] - 1
    whole, starts = text.tobytes().decode(), (ends - lengths)[places == 0].tolist()
    return [whole[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
