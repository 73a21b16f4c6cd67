"""Budgets for the work of the CUDA kernels, counted while their source runs on the host.

These are counts and not times. They fail a design that leaves a GPU idle, or that gives one thread
a long series of loads. A budget covers all the launches of a call.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from benchmarks.patterns import PATTERNS
from tests.cuda_on_host import counted_launches

MULTIPROCESSORS = 132  # of an H100


class Budget(NamedTuple):
    chain: int  # the loads of one thread, from global or shared memory
    barriers: int = 0  # that one block passes
    blocks: int = MULTIPROCESSORS  # the fewest in the widest launch


def with_sort(chain, digits):
    """A budget with no barriers, and that of a radix sort by so many digits."""
    return Budget(chain + 70 * digits, 6 * digits)


# For each suite, how the names of its workloads start. The first match counts.
BENCHMARKS = {
    "movement": {
        "gradient of 40000": Budget(50),
        "gradient of 640000": Budget(64),
        "gradient of": Budget(40),
        "": Budget(24),
    },
    "head": {
        "mask_bce": Budget(11_000, 80),
        "assemble_masks": Budget(1200, 10),
        "decode_masks": Budget(3500, 56),
    },
    "regions": {
        "gradient of roi_align, 512 clustered": Budget(1250, 1),
        "gradient of roi_align, 100 of 1 channel": Budget(1250),
        "gradient of roi_align": Budget(330, 1),
        "roi_align": Budget(300, 2),
    },
    "detection": {
        "nms, 366": Budget(330, 10),
        "nms, 10,000": Budget(2500, 72),
        # Nearly all of these are kept, and CUDA has no grid, so it tests nearly every pair.
        "nms, 30,000": Budget(24_000, 360),
        "nms": Budget(1200, 38),
        "paste_masks": Budget(48),
    },
    "targets": {"roi_align": Budget(2250, 2)},
    "sampling": {
        "deformable_attention, encoder, with": with_sort(1700, 2),
        "deformable_attention, decoder, with": with_sort(310, 2),
        # The decoder's whole result is the work of 75 blocks, at four channels for each thread.
        "deformable_attention, decoder": Budget(100, blocks=75),
        "deformable_attention": Budget(135),
        "grid_sample, a warp of 4 maps of 128x128x64, with": with_sort(490, 2),
        "grid_sample, a warp of 8 images of 512x512x3, with": with_sort(125, 3),
        "grid_sample, a warp of 8 images of 512x512x1, with": with_sort(125, 3),
        "grid_sample, 12,544 points on each of 100 masks, with": with_sort(60, 3),
        "grid_sample, RAFT's lookup, with": Budget(85, 8),
        "grid_sample": Budget(125),
    },
    "resizing": {
        "interpolate, 2 of": Budget(48),
        "interpolate, 100 of": Budget(48),
        "": Budget(160),
    },
    "objects": {
        "distance_transform, 2048": Budget(1400, 12),
        "distance_transform": Budget(430, 16),
        "measure_labels": Budget(80, 2),
        "": Budget(280, 5),
    },
    "annotations": {
        "mask_iou": Budget(900, 28),
        "draw_polygons, 48 of 640x640, as rle": Budget(1600, 40),
        "draw_polygons, 48 of 640x640, as labels": Budget(190),
        "draw_polygons": Budget(32),
    },
    # A problem is a series of searches, so it has one block.
    "matching": {
        "linear_assignment, one": Budget(1_200_000, 30_000, blocks=1),
        "linear_assignment, 48 of 300x100, all": Budget(5500, 400, blocks=48),
        "linear_assignment": Budget(1250, 84, blocks=48),
    },
    "coco": {
        "encode_rle": Budget(350, 12),
        "decode_masks": Budget(5500, 104),
        "YOLO-seg": Budget(6400, 122),
    },
}


def faults(launches, budget):
    used = Budget(
        *(sum(getattr(each, count) for each in launches) for count in ("chain", "barriers"))
    )
    blocks = max(launch.blocks for launch in launches)
    is_over = used.chain > budget.chain or used.barriers > budget.barriers
    found = [f"{used} is over {budget}"] if is_over else []
    return found if blocks >= budget.blocks else [*found, f"only {blocks} blocks"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("suite", BENCHMARKS)
@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning:torch")
def test_the_benchmarks_workloads(suite):
    from benchmarks.boxes import Boxes
    from benchmarks.peers import Settings
    from benchmarks.suites import SUITES

    found = {}
    for workload in SUITES[suite](Settings(Boxes(None), compile_torch=False)):
        function, arguments, _ = workload.contenders["jaxops"].source
        budgets = [b for start, b in BENCHMARKS[suite].items() if workload.name.startswith(start)]
        found[workload.name] = faults(counted_launches(function, *arguments), budgets[0])
    assert found and not any(found.values()), found


def patch_gradient(side, starts):
    def gradient(cotangent, starts):
        def patches(x):
            return jax.vmap(lambda at: jaxops.padded_slice(x, at, (3, 3), (0, 1)))(starts)

        return jax.linear_transpose(patches, jnp.zeros((side, side, 3)))(cotangent)

    return gradient, np.ones((len(starts), 3, 3, 3), "float32"), starts


def test_the_fold_reads_the_patches_and_not_the_image():
    starts = np.random.default_rng(0).random((2000, 2))
    small, large = (
        sum(x.total_loads for x in counted_launches(*patch_gradient(side, np.int32(starts * side))))
        for side in (512, 2048)
    )
    assert 0 < large <= small


@functools.cache
def crowded_inputs():
    rng = np.random.default_rng(0)
    jitter = rng.normal(0, 1, (4000, 4)).astype("float32")
    suppress = functools.partial(jaxops.nms, max_output=300)
    paste = functools.partial(jaxops.paste_masks, size=(640, 640))
    pasted = np.ones((100, 28, 28), "float32") / 4, jitter[:100] + np.float32([0, 0, 640, 640])
    features = np.zeros((100, 100, 128), "float32")

    def pool_gradient(features, boxes):
        return jax.grad(lambda x: jaxops.roi_align(x, boxes, 7).sum())(features)

    def sparse_gradient(features, boxes):
        return jax.grad(lambda x: jaxops.roi_align(x, boxes, 2, sampling_ratio=1).sum())(features)

    def stack_gradient(features, boxes, index):
        return jax.grad(lambda x: jaxops.roi_align(x, boxes, 7, image_index=index).sum())(features)

    def warp_gradients(image, grid):
        return jax.grad(lambda *a: jaxops.grid_sample(*a).sum(), (0, 1))(image, grid)

    def resize(size, **options):
        return functools.partial(jaxops.interpolate, size=size, mode="bilinear", **options)

    def stretch_gradient(terms):
        return jax.linear_transpose(resize(terms.shape[:2]), jnp.zeros((1, 1, 1)))(terms)

    one_place = np.zeros((256, 256, 1), "f"), np.zeros((1_000_003, 2), "f")
    everywhere = 40 * jitter[:1000] + np.float32([0, 0, 256, 256])
    in_stack = jitter[:256] + np.float32([2, 2, 16, 16]), np.arange(256) % 16
    label = functools.partial(jaxops.connected_components, connectivity=4)
    large = np.tri(2048, dtype=bool)[None]
    noise = jaxops.encode_rle(rng.random((1, 400, 400)) < 0.5, max_runs=90_000)
    patterns = {name: make(640) for name, make in PATTERNS.items()}
    return {
        **{f"labels of {name}": (label, mask) for name, mask in patterns.items()},
        **{f"distances in {n}": (jaxops.distance_transform, mask) for n, mask in patterns.items()},
        "one pair of large masks": (jaxops.mask_iou, large, ~large[:, ::-1]),
        "one pair of long run lengths": (jaxops.mask_iou, noise, noise),
        "many small outlines": (
            functools.partial(jaxops.draw_polygons, size=(2048, 2048), output="labels"),
            np.pad(
                200 * jitter[:1000, None, :2] + 9 * jitter[:20, :2] + 999,
                [(0, 0), (0, 999), (0, 0)],
                constant_values=np.nan,
            ),
        ),
        "one outline over the image": (
            functools.partial(jaxops.draw_polygons, size=(2048, 2048), output="labels"),
            rng.uniform(-1e30, 1e30, (1, 64, 2)),
        ),
        "a resize to one pixel": (resize((1, 1), antialias=True), np.zeros((2000, 2000, 1), "f")),
        "the gradient of one pixel": (stretch_gradient, np.zeros((2000, 2000, 1), "f")),
        "a column resized to a row": (
            resize((1, 99_999), antialias=True),
            np.zeros((99_999, 1, 1), "f"),
        ),
        "one small resize": (resize((256, 256)), np.zeros((64, 64, 3), "f")),
        "equal costs": (jaxops.linear_assignment, np.ones((1, 200, 200), "f")),
        "half of the columns forbidden": (
            jaxops.linear_assignment,
            np.where(np.arange(200) % 2, rng.random((1, 200, 200), "f"), np.inf),
        ),
        "every point on one pixel": (warp_gradients, *one_place),
        "boxes that cover the map": (sparse_gradient, np.zeros((256, 256, 16), "f"), everywhere),
        "boxes on a stack of maps": (stack_gradient, np.zeros((16, 20, 20, 128), "f"), *in_stack),
        "patches in one corner": patch_gradient(2048, rng.integers(0, 200, (10_000, 2), np.int32)),
        "nms of one object": (suppress, jitter + np.float32([0, 0, 50, 50]), jitter[:, 0]),
        "paste over the whole image": (paste, *pasted),
        "labels over the whole image": (functools.partial(paste, output="labels"), *pasted),
        "one large mask": (jaxops.encode_rle, jnp.tri(1024, 16_384, dtype=bool)[None]),
        "masks of noise": (jaxops.encode_rle, rng.random((16, 640, 640)) < 0.5),
        "boxes on one object": (pool_gradient, features, jitter[:256] + np.float32([9, 9, 37, 37])),
    }


CROWDED = {
    **{f"labels of {name}": Budget(230, 5) for name in PATTERNS},
    **{f"distances in {name}": Budget(410, 10) for name in PATTERNS},
    "one pair of large masks": Budget(120),
    "one pair of long run lengths": Budget(3500, 630),
    "many small outlines": Budget(70),
    "one outline over the image": Budget(170),
    "a resize to one pixel": Budget(128, 20),
    "the gradient of one pixel": Budget(128, 20),
    "a column resized to a row": Budget(900, 12),
    "one small resize": Budget(24),
    "equal costs": Budget(6500, 720, blocks=1),
    "half of the columns forbidden": Budget(60_000, 3000, blocks=1),
    "every point on one pixel": with_sort(370, 3),
    "boxes that cover the map": Budget(80, 1),
    "boxes on a stack of maps": Budget(120, 1),
    "patches in one corner": Budget(260),
    "nms of one object": Budget(700, 21),
    "paste over the whole image": Budget(48),
    "labels over the whole image": Budget(1100, 2),
    "one large mask": Budget(380, 12),
    "masks of noise": Budget(700, 12),
    "boxes on one object": Budget(700, 1),
}


@pytest.mark.parametrize("name", CROWDED)
def test_crowded_inputs(name):
    assert faults(counted_launches(*crowded_inputs()[name]), CROWDED[name]) == []
