"""The rule of `implementation="auto"` inside a traced function."""

import math
from typing import Any

NEVER = math.inf

# XLA fuses a `lax` form with its neighbours, so a kernel that only copies must win that back. This
# is the least result, in bytes, for which each does. Every other primitive skips work, and always
# takes its kernel. docs/performance.md has the evidence.
KERNEL_FROM = {
    "constant_pad": {"cpu": NEVER, "cuda": NEVER},
    "mode_pad": {"cpu": NEVER, "cuda": NEVER},
    "mode_pad_transpose": {"cpu": NEVER, "cuda": NEVER},
    "strided_slice": {"cpu": NEVER, "cuda": NEVER},
    "strided_slice_transpose": {"cpu": NEVER, "cuda": NEVER},
    "slice_update": {"cpu": NEVER, "cuda": NEVER},
    "padded_slice": {"cpu": 2**20, "cuda": NEVER},
    "crop_windows": {"cpu": 2**20, "cuda": NEVER},
}


def takes_kernel(primitive: str, platform: str | None, result: Any) -> bool:
    least = KERNEL_FROM.get(primitive, {}).get(platform or "", 0)
    if not isinstance(result.size, int):  # a symbolic size is taken to be large
        return least != NEVER
    return result.size * result.dtype.itemsize >= least
