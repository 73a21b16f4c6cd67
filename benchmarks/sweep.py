"""A search for cliffs: other dtypes, channel counts, short rows, strides, odd widths and sizes."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from benchmarks import mask_head
from benchmarks.movement import NUMPY_MODES, inside, transposed, yolact_crop
from benchmarks.peers import Settings, small_integers
from benchmarks.timing import Workload, both_implementations, jitted
from jaxops.typing import PadMode

DTYPES = ("uint8", "bfloat16", "float32", "float64")
Form = Callable[..., jax.Array]


def _point(name: str, ours: Form, plain: Form, x: np.ndarray, *rest: np.ndarray) -> Workload:
    return Workload(
        f"{name} {x.dtype}{list(x.shape)}",
        both_implementations(ours, x, *rest) | {"jnp": jitted(plain, x, *rest)},
    )


def _with_gradient(name: str, ours: Form, plain: Form, x: np.ndarray) -> Iterator[Workload]:
    yield _point(name, ours, plain, x)
    if x.dtype != np.uint8:
        cotangent = small_integers(*jax.eval_shape(plain, x).shape, dtype=x.dtype.name)
        yield _point(f"gradient of {name}", transposed(ours, x), transposed(plain, x), cotangent)


def _pad_forms(pairs: list[tuple[int, int]], mode: PadMode) -> tuple[str, Form, Form]:
    return (
        f"{mode} pad",
        lambda x: jaxops.pad(x, pairs, mode),
        lambda x: jnp.pad(x, pairs, NUMPY_MODES.get(mode, mode)),
    )


def _slice_forms(*steps: int) -> tuple[str, Form, Form]:
    index = tuple(slice(None, None, step) for step in steps)
    return f"slice by {list(steps)}", lambda x: jaxops.slice(x, index), lambda x: x[index]


def _images(dtype: str, channels: int, side: int = 255) -> np.ndarray:
    """About 12 MiB of channels-last images, of an odd width."""
    count = max(1, (12 << 20) // (side * side * channels * jnp.dtype(dtype).itemsize))
    return small_integers(count, side, side, channels, dtype=dtype)


def _all_images() -> Iterator[np.ndarray]:
    return (_images(dtype, channels) for dtype in DTYPES for channels in (1, 3, 32))


def _pads() -> Iterator[Workload]:
    for x in _all_images():
        for mode in ("constant", "reflect"):
            yield from _with_gradient(*_pad_forms([(0, 0), (1, 1), (1, 1), (0, 0)], mode), x)


def _slices() -> Iterator[Workload]:
    for x in _all_images():
        for step in (2, 3, -1, -2):
            yield from _with_gradient(*_slice_forms(1, step, step), x)


def _short_rows() -> Iterator[Workload]:
    for dtype in ("uint8", "float32"):
        for length in range(1, 8):
            x = small_integers((1 << 21) // length, length, dtype=dtype)
            for mode in ("constant", "replicate"):
                yield from _with_gradient(*_pad_forms([(0, 0), (1, 1)], mode), x)
            if length > 1:
                yield from _with_gradient(*_slice_forms(1, -1), x)


def _crops(settings: Settings) -> Iterator[Workload]:
    for dtype in DTYPES:
        for n in (1, 3, 32):
            masks = _images(dtype, n, 137)
            boxes = settings.boxes.sample(len(masks), n)
            windows = np.asarray(jaxops.box_windows(boxes, (137, 137), normalized=True))
            ours = functools.partial(jaxops.crop_windows, layout="HWN")
            yield _point("crop HWN", ours, functools.partial(yolact_crop, jnp), masks, windows)
        for side in (7, 28, 137):
            masks = _images(dtype, 1, side)[..., 0]
            boxes = settings.boxes.sample(len(masks))
            windows = np.asarray(jaxops.box_windows(boxes, (side, side), normalized=True))

            def plain(masks: Any, windows: Any) -> jax.Array:
                return masks * inside(jnp, windows, *masks.shape[1:])

            yield _point("crop NHW", jaxops.crop_windows, plain, masks, windows)


def _updates() -> Iterator[Workload]:
    for dtype in ("uint8", "float32"):
        for step in (1, 2, -1):
            x, index = _images(dtype, 3), np.s_[:, 8:-8, ::step]

            def ours(x: Any, value: Any, step: int = step) -> jax.Array:
                return jaxops.slice_update(x, value, [1, 2], [8, None], [-8, None], [1, step])

            def plain(x: Any, value: Any, index: Any = index) -> jax.Array:
                return x.at[index].set(value)

            yield _point(f"slice_update by {step}", ours, plain, x, x[index] + 1)


def _heads(settings: Settings) -> Iterator[Workload]:
    cases = [(8, "float32"), (19, "float32"), (64, "float32"), (32, "bfloat16"), (32, "float64")]
    for k, dtype in cases:
        for make, batch in mask_head.OPERATIONS:
            workload = make(settings.boxes.sample(*batch, mask_head.INSTANCES), None, k, dtype)
            workload.name += f", k {k}, {dtype}"
            yield workload


def layout_workloads(settings: Settings) -> Iterator[Workload]:
    families = {
        "Pads of channels-last images": _pads(),
        "Slices of those, by 2, 3, -1 and -2": _slices(),
        "Pads and reversal of rows of 1 to 7": _short_rows(),
        "Crop of 1 to 32 instances, and of small planes": _crops(settings),
        "`slice_update` of RGB images": _updates(),
        "The mask head with k of 8 to 64, bfloat16 and float64": _heads(settings),
    }
    with jax.enable_x64(True):
        for family, workloads in families.items():
            for workload in workloads:
                workload.group = family
                yield workload


def size_workloads(settings: Settings) -> Iterator[Workload]:
    """Results from 4 KiB to 1 GiB."""
    modes: list[PadMode] = ["constant", "reflect"]
    for power in (12, 16, 20, 23, 26, 28, 30):
        side = 32 if power < 20 else 256
        planes = 2**power // (4 * side * side)
        x = small_integers(planes, side - 2, side - 2)
        points = [(_pad_forms([(0, 0), (1, 1), (1, 1)], mode), x) for mode in modes]
        points.append((_slice_forms(1, 1, -2), small_integers(planes, side, 2 * side)))
        for forms, operand in points:
            workload = _point(*forms, operand)
            workload.name = forms[0]
            workload.detail = f"{2 ** (power % 10)} {'KMG'[power // 10 - 1]}iB"
            yield workload
