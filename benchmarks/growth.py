"""How time and memory grow, for the kernels and for the `lax` forms that a TPU would run."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

import jaxops
from benchmarks import sampling
from benchmarks.peers import Settings, small_integers
from benchmarks.timing import Workload, both_implementations, jitted

# The count of items, and the side of the image, as multiples of the usual ones.
SCALES = {"Usual size": (1, 1), "10x the items": (10, 1), "10x the pixels": (1, 10**0.5)}

Call = tuple[Any, ...]  # a function, and its arguments


def transposed(function: Callable[..., jax.Array], x: np.ndarray, *others: Any) -> Call:
    """The backward pass of a function that is linear in `x`."""

    def backward(cotangent: jax.Array, *others: Any) -> Any:
        return jax.linear_transpose(lambda x: function(x, *others), x)(cotangent)

    return backward, small_integers(*jax.eval_shape(function, x, *others).shape), *others


def _calls(settings: Settings, items: int, stretch: float) -> Iterator[tuple[str, Call]]:
    """Boxes keep their size in pixels on a larger image."""
    n, grid, side = 20 * items, round(160 * stretch), round(640 * stretch)
    shares = settings.boxes.sample(n)
    boxes = (640 * (shares + np.tile(shares[:, :2], 2) * (stretch - 1))).astype(np.float32)
    windows, small = boxes.astype(np.int32), (boxes / 4).astype(np.int32)
    head = small_integers(grid, grid, 32), small_integers(n, 32)

    def loss_gradient(protos: Any, coeffs: Any, windows: Any, ids: Any) -> Any:
        def loss(*head: Any) -> jax.Array:
            return jaxops.mask_bce(head[0], head[1], windows, ids, np.arange(n)).sum()

        return jax.grad(loss, (0, 1))(protos, coeffs)

    yield "crop_windows", (jaxops.crop_windows, small_integers(n, grid, grid), small)
    yield "assemble_masks", (jaxops.assemble_masks, *head, small)
    yield "gradients of mask_bce", (loss_gradient, *head, small, np.ones((grid, grid), np.int32))
    decode = functools.partial(jaxops.decode_masks, size=(side, side), output="packed")
    yield "decode_masks, packed", (decode, *head, windows)
    paste = functools.partial(jaxops.paste_masks, size=(side, side), output="labels")
    yield "paste_masks, labels", (paste, np.ones((n, 28, 28), np.float32), boxes)
    dense = np.asarray(jaxops.crop_windows(np.ones((n, side, side), bool), windows))
    yield "encode_rle", (jaxops.encode_rle, dense)
    pool = functools.partial(jaxops.roi_align, output_size=14, spatial_scale=0.25)
    yield "roi_align", (pool, head[0], boxes)
    yield "gradient of roi_align", transposed(pool, head[0], boxes)
    rng, image = np.random.default_rng(0), small_integers(1, 2 * grid, 2 * grid, 3)
    points = sampling.as_grid(rng.uniform(0, 2 * grid, (1, 5000 * n, 2)), image)
    warp = sampling.with_gradients(jaxops.grid_sample)
    yield "grid_sample with gradients", (warp, small_integers(1, 5000 * n, 3), image, points)
    sizes = [(grid // stride,) * 2 for stride in (2, 4, 8)]
    attend = sampling.with_gradients(sampling.attending(jaxops.deformable_attention, sizes))
    operands = sampling.attention_operands(sizes, rng.random((50 * n, 2)))
    yield "deformable_attention with gradients", (attend, small_integers(50 * n, 8, 32), *operands)
    many = (settings.boxes.sample(100 * n) * side).astype(np.float32)
    suppress = functools.partial(jaxops.nms, max_output=300)
    yield "nms", (suppress, many, np.random.default_rng(0).random(100 * n, np.float32))
    cut = jax.vmap(lambda x, at: jaxops.padded_slice(x, at, (16, 16), (0, 1)), (None, 0))
    yield "gradient of padded_slice", transposed(cut, head[0], small[:, :2])
    mirror = functools.partial(jaxops.pad, pad=2, mode="reflect")
    yield "gradient of reflect pad", transposed(mirror, small_integers(n, grid, grid))


def workloads(settings: Settings) -> Iterator[Workload]:
    for detail, scale in SCALES.items():
        for name, call in _calls(settings, *scale):
            yield Workload(name, both_implementations(*call), tolerance=1e-2, detail=detail)


def extreme_workloads(settings: Settings) -> Iterator[Workload]:
    """Shapes at which work that follows a capacity or an area, and not the job, would show."""
    rng = np.random.default_rng(0)

    def covering(side: int, count: int = 1) -> np.ndarray:
        return (np.array([0, 0, side, side]) + rng.uniform(-8, 8, (count, 4))).astype(np.float32)

    def pool(size: int, ratio: int = 0) -> Callable[..., jax.Array]:
        return functools.partial(jaxops.roi_align, output_size=size, sampling_ratio=ratio)

    corners = 100 * np.indices((5, 5), np.float32).reshape(2, 25).T
    objects = np.hstack([corners, corners + 80])
    crowd = objects[rng.integers(0, 25, 30_000)] + rng.random((30_000, 4), np.float32)
    stripes = np.tile(np.array([[False], [True]]), (1, 4096, 8192))
    calls: dict[str, Call] = {
        "roi_align, one box of 2000x2000 to 1x1": (
            pool(1),
            abs(small_integers(2000, 2000, 1)),
            covering(2000),
        ),
        "gradient of roi_align, 512x512x3 enlarged to 2048x2048": transposed(
            pool(2048), small_integers(512, 512, 3), covering(512)
        ),
        "gradient of roi_align, 4,000 boxes that cover 512x512x16, to 2x2": transposed(
            pool(2, 1), small_integers(512, 512, 16), covering(512, 4000)
        ),
        "paste_masks, 100 to labels of 2000x2000": (
            functools.partial(jaxops.paste_masks, size=(2000, 2000), output="labels"),
            np.ones((100, 28, 28), np.float32),
            np.float32(settings.boxes.sample(100) * 2000),
        ),
        **{
            f"nms, 25 of 30,000 boxes kept, in {slots:,} slots": (
                functools.partial(jaxops.nms, max_output=slots),
                crowd,
                rng.random(30_000, np.float32),
            )
            for slots in (300, 30_000)
        },
        "encode_rle, stripes of 8192x8192 with max_runs=10": (
            functools.partial(jaxops.encode_rle, max_runs=10),
            stripes,
        ),
    }
    for name, call in calls.items():
        yield Workload(name, both_implementations(*call), tolerance=1e-2)


def mask_target_workloads(settings: Settings) -> Iterator[Workload]:
    def by_index(truth: jax.Array, matched: jax.Array, boxes: jax.Array) -> jax.Array:
        return jaxops.roi_align(truth[..., None], boxes, 28, image_index=matched)[..., 0] >= 0.5

    def by_copies(truth: jax.Array, matched: jax.Array, boxes: jax.Array) -> jax.Array:
        return jaxops.roi_align(truth[matched, ..., None], boxes[:, None], 28)[:, 0, ..., 0] >= 0.5

    rng, objects = np.random.default_rng(0), (settings.boxes.sample(70) * 800).astype(np.float32)
    truth = np.asarray(jaxops.crop_windows(np.ones((70, 800, 800), bool), objects.astype(np.int32)))
    matched = rng.integers(0, 70, 512, np.int32)
    sides = np.tile(objects[matched, 2:] - objects[matched, :2], 2)
    operands = truth, matched, np.float32(objects[matched] + rng.normal(0, 0.1, (512, 4)) * sides)
    yield Workload(
        "roi_align, mask targets for 512 boxes from 70 masks of 800x800",
        both_implementations(by_index, *operands) | {"copies": jitted(by_copies, *operands)},
        tolerance=1e-3,
    )
