"""COCO's compressed strings of run lengths, in NumPy.

From the fourth on, a count is stored as its difference from the one two before. Each number is
then signed groups of 5 bits, lowest first. A group is the character 48 plus its bits, plus 32 if
another follows.
"""

import numpy as np

# A difference of two int32 counts takes at most this many groups.
_MAX_GROUPS = 7


def compressed(counts: np.ndarray, places: np.ndarray) -> list[str]:
    """`counts` are those of several masks end to end, each with its place within its mask."""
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


def expanded(text: bytes) -> np.ndarray:
    """The counts of one mask as int64, or a `ValueError`. They may still be negative."""
    groups = np.frombuffer(text, np.uint8).astype(np.int64) - 48
    if not groups.size:
        return groups
    if (strays := np.flatnonzero(groups >> 6)).size:
        raise ValueError(f"has a character outside '0' to 'o', at index {strays[0]}")
    if groups[-1] & 32:
        raise ValueError("is cut off in the middle of a number")
    ends = np.flatnonzero(groups < 32) + 1
    lengths = np.diff(ends, prepend=0)
    if lengths.max() > _MAX_GROUPS:
        raise ValueError("holds a number that does not fit int32")
    shifts = 5 * (np.arange(groups.size) - (ends - lengths).repeat(lengths))
    values = np.add.reduceat((groups & 31) << shifts, ends - lengths)
    values -= (groups[ends - 1] >> 4) << 5 * lengths
    values[1::2], values[2::2] = values[1::2].cumsum(), values[2::2].cumsum()
    return values
