"""Square masks that are hard for some algorithm that labels them or measures distances in them."""

from collections.abc import Callable

import numpy as np


def spiral(side: int) -> np.ndarray:
    """One component, a line of one pixel's width that winds to the middle."""
    y, x = np.ogrid[:side, :side]
    ring = np.minimum(np.minimum(y, side - 1 - y), np.minimum(x, side - 1 - x))
    # Each ring is cut below its top-left corner, and bridged to the next ring in.
    return (ring % 2 == 0) ^ ((y == x + 1) & (x < (side - 1) // 2))


def comb(side: int) -> np.ndarray:
    """Teeth that meet only in the last row."""
    y, x = np.ogrid[:side, :side]
    return (x % 2 == 0) | (y == side - 1)


def one_zero(side: int) -> np.ndarray:
    mask = np.ones((side, side), bool)
    mask[side // 3, side // 5] = False
    return mask


PATTERNS: dict[str, Callable[[int], np.ndarray]] = {
    "a spiral": spiral,
    "a chequerboard": lambda side: np.add(*np.ogrid[:side, :side]) % 2 == 0,
    "a comb": comb,
    # With four neighbours, one component spans the image from this density on.
    "noise at the percolation threshold": lambda side: (
        np.random.default_rng(0).random((side, side), np.float32) < 0.5927
    ),
    "a full mask": lambda side: np.ones((side, side), bool),
    "an empty mask": lambda side: np.zeros((side, side), bool),
    "a single zero": one_zero,
}
