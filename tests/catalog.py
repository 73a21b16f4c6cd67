"""One small call of each primitive with its oracle, for the tests that apply to all of them."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
import pytest

import jaxops
from tests import oracle
from tests.support import random_windows

HEIGHT, WIDTH, CHANNELS, INSTANCES = 6, 10, 3, 5


def real(*shape):
    # Eighths keep sums and logits exact.
    return lambda batch, seed: np.float32(
        np.random.default_rng(seed).integers(-8, 9, (*batch, *shape)) / 8
    )


def whole(low, high, *shape):
    return lambda batch, seed: np.int32(
        np.random.default_rng(seed).integers(low, high, (*batch, *shape))
    )


def windows(batch, seed):
    return random_windows((*batch, INSTANCES), (HEIGHT, WIDTH), seed)


@dataclasses.dataclass(frozen=True)
class Entry:
    name: str
    function: Callable
    reference: Callable
    makers: tuple[Callable, ...]
    floats: int = 1  # how many of the first arguments are differentiated
    linear: bool = True

    def arguments(self, batch=(), seed=0):
        return [make(batch, seed + place) for place, make in enumerate(self.makers)]

    def gradient(self, *arguments):
        """Of the sum of squares of the result, so that the forward call is needed too."""

        def energy(*arguments):
            return (self.function(*arguments) ** 2).sum()

        return jax.grad(energy, range(self.floats))(*arguments)


IMAGE, HEAD = real(HEIGHT, WIDTH, CHANNELS), real(INSTANCES, CHANNELS)
PAIRS = [(2, -1), (3, 12), (0, 0)]
BOX = np.s_[::2, 8:1:-3]

ENTRIES = [
    Entry(
        "crop_nhw",
        jaxops.crop_windows,
        oracle.crop_windows,
        (real(INSTANCES, HEIGHT, WIDTH), windows),
    ),
    Entry(
        "crop_hwn",
        lambda m, w: jaxops.crop_windows(m, w, layout="HWN"),
        lambda m, w: oracle.crop_windows(m, w, "HWN"),
        (real(HEIGHT, WIDTH, INSTANCES), windows),
    ),
    Entry(
        "constant_pad",
        lambda x, v: jaxops.pad(x, PAIRS, value=v),
        lambda x, v: oracle.pad(x, PAIRS, value=v),
        (IMAGE, real()),
        floats=2,
    ),
    Entry(
        "mode_pad",
        lambda x: jaxops.pad(x, PAIRS, "reflect"),
        lambda x: oracle.pad(x, PAIRS, "reflect"),
        (IMAGE,),
    ),
    Entry(
        "strided_slice",
        lambda x: jaxops.slice(x, BOX),
        lambda x: x[BOX],
        (IMAGE,),
    ),
    Entry(
        "slice_update",
        lambda x, v: jaxops.slice_update(x, v, [0, 1], [None, 8], [None, 1], [2, -3]),
        lambda x, v: oracle.slice_update(x, v, BOX),
        (IMAGE, real(3, CHANNELS)),
        floats=2,
    ),
    Entry(
        "padded_slice",
        lambda x, v, s: jaxops.padded_slice(x, s, [4, 7], [0, 1], value=v),
        lambda x, v, s: oracle.padded_slice(x, s, [4, 7], [0, 1], value=v),
        (IMAGE, real(), whole(-3, 6, 2)),
        floats=2,
    ),
    Entry(
        "padded_slice_symmetric",
        lambda x, s: jaxops.padded_slice(x, s, [13], [1], mode="symmetric"),
        lambda x, s: oracle.padded_slice(x, s, [13], [1], "symmetric"),
        (IMAGE, whole(-30, 30, 1)),
    ),
    Entry(
        "assemble_masks",
        lambda p, c, w: jaxops.assemble_masks(p, c, w, activation="sigmoid"),
        lambda p, c, w: oracle.assemble_masks(p, c, w, "sigmoid"),
        (IMAGE, HEAD, windows),
        floats=2,
        linear=False,
    ),
    Entry(
        "mask_bce",
        jaxops.mask_bce,
        oracle.mask_bce,
        (IMAGE, HEAD, windows, whole(0, 3, HEIGHT, WIDTH), whole(0, 3, INSTANCES)),
        floats=2,
        linear=False,
    ),
    Entry(
        "decode_masks",
        lambda p, c, w: jaxops.decode_masks(p, c, w, (12, 20), crop="before"),
        lambda p, c, w: oracle.decode_values(p, c, w, (12, 20), "before") > 0,
        (IMAGE, HEAD, windows),
        floats=0,
        linear=False,
    ),
]
BY_NAME = {entry.name: entry for entry in ENTRIES}


def for_each(condition=lambda entry: True):
    chosen = [entry for entry in ENTRIES if condition(entry)]
    return pytest.mark.parametrize("entry", chosen, ids=lambda entry: entry.name)


def assert_close(actual, expected):
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert got.shape == wanted.shape
        np.testing.assert_allclose(np.float64(got), np.float64(wanted), rtol=2e-5, atol=2e-5)


def looped(function, in_axes, arguments):
    """What `vmap` means."""
    size = next(
        a.shape[axis] for a, axis in zip(arguments, in_axes, strict=True) if axis is not None
    )
    results = [
        function(
            *(
                a if axis is None else a.take(i, axis)
                for a, axis in zip(arguments, in_axes, strict=True)
            )
        )
        for i in range(size)
    ]
    return jax.tree.map(lambda *parts: np.stack(parts), *results)
