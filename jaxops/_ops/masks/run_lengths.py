"""Masks as run lengths, and their conversion to COCO's strings."""

from typing import Any, NamedTuple

import jax
import numpy as np

# A difference of two int32 counts takes at most this many groups of 5 bits.
_MAX_GROUPS = 7


class RunLengths(NamedTuple):
    """Binary masks as the lengths of their runs, which go down the columns and start with zeros.

    `encode_rle` returns one, and so do `decode_masks` and `paste_masks` with `output="rle"`. It is
    a pytree, so it passes through `jit`, `vmap`, `scan` and `jax.export`.

    Attributes:
        counts: int32 `[..., n, max_runs]`, the length of each run. Unused slots are 0.
        runs: int32 `[..., n]`, how many runs each mask has, even if that is more than `max_runs`.
        size: int32 `[..., 2]`, the height and the width of each image.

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

    def to_coco(self) -> list[Any]:
        """Converts the masks to COCO's compressed strings. It runs on the host, so call it outside
        `jit`.

        Returns:
            Lists nested as `[..., n]`, with a `{"size": [h, w], "counts": str}` for each mask.
            These equal pycocotools' encoding, and are ready for `json.dumps`.

        Raises:
            ValueError: A mask did not fit in `max_runs`, or an image in the static size. The
            message names the value that is needed.

        Examples:
            >>> jaxops.encode_rle(jnp.ones((1, 2, 3), bool)).to_coco()
            [{'size': [2, 3], 'counts': '06'}]
        """
        if any(isinstance(member, jax.core.Tracer) for member in self):
            raise TypeError("to_coco: it runs on the host, so call it outside jit, vmap and scan")
        counts, runs, size = map(np.asarray, self)
        if runs.ndim == 0 or counts.shape[:-1] != runs.shape or size.shape != (*runs.shape[:-1], 2):
            raise ValueError(
                "to_coco: counts, runs and size must have shapes [..., n, max_runs], [..., n] and "
                f"[..., 2], got {counts.shape}, {runs.shape} and {size.shape}"
            )
        sizes = np.broadcast_to(size[..., None, :], (*runs.shape, 2)).reshape(-1, 2)
        encoded = np.empty(runs.size, object)
        if runs.size:
            strings = _strings(*_used_counts(counts.reshape(runs.size, -1), runs.ravel(), sizes))
            encoded[:] = [
                {"size": s, "counts": c} for s, c in zip(sizes.tolist(), strings, strict=True)
            ]
        return list(encoded.reshape(runs.shape).tolist())


jax.export.register_namedtuple_serialization(RunLengths, serialized_name="jaxops.RunLengths")


def _used_counts(
    counts: np.ndarray, runs: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The counts of all masks end to end, and each one's place within its mask."""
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
    used = counts[np.arange(len(runs)).repeat(runs), places].astype(np.int64)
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
