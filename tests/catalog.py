"""One small call of each primitive with its oracle, for the tests that apply to all of them."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
import pytest

import jaxops
from tests import oracle
from tests.support import DTYPES, random_windows

HEIGHT, WIDTH, CHANNELS, INSTANCES = 6, 10, 3, 5
FLOATS = ("float32", "float64", "bfloat16", "float16")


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
    linear: bool = True  # in those, together
    resamples: bool = False  # it is linear, but does more than copy
    dtypes: tuple[str, ...] = tuple(DTYPES)  # that the float32 arguments may have instead
    partitions: bool = True  # its kernel is also used in a program for several devices
    in_place: bool = False  # its result takes the memory of a donated first argument
    temporaries: float = 0.5  # on a GPU, as a share of its first argument or its result
    loops: bool = False  # its lax form has a `while`
    # A variant whose gradient with respect to the first argument needs no forward call.
    transposable: Callable | None = None
    # Cuts the arguments down, so that a batch of 65,536 is quick.
    shrink: Callable = lambda *arguments: arguments
    # For each of its targets, the axes of each buffer (operands, then results) that may have any
    # extent while the other buffers stay as they are. A handler must refuse every other change.
    free_extents: dict[str, dict[int, list[int]]] = dataclasses.field(default_factory=dict)

    def arguments(self, batch=(), seed=0):
        return [make(batch, seed + place) for place, make in enumerate(self.makers)]

    def tangent(self, x, *rest):
        return jax.jvp(lambda x: self.function(x, *rest), (x,), (x,))[1]

    def programs(self):
        """Functions that between them reach every target that this entry has."""
        return [self.function, self.gradient, self.tangent] if self.floats else [self.function]

    def gradient(self, *arguments):
        """Of the sum of squares of the result, so that the forward call is needed too."""

        def energy(*arguments):
            return (self.function(*arguments) ** 2).sum()

        return jax.grad(energy, range(self.floats))(*arguments)

    def curvature(self, x, *rest):
        return jax.jvp(lambda x: self.gradient(x, *rest), (x,), (x,))

    def gradient_of(self, function):
        """Like `gradient`, for a transformed `self.function`."""
        return dataclasses.replace(self, function=function).gradient

    def gradient_of_vmap(self, in_axes):
        return self.gradient_of(jax.vmap(self.function, in_axes))

    def with_gradient(self, wrap):
        """A function that gives the value of `wrap(self.function)`, and any gradient of that."""

        def run(*arguments):
            function = wrap(self.function)
            gradient = self.gradient_of(function)(*arguments) if self.floats else ()
            return function(*arguments), gradient

        return run

    def mixed_in_axes(self):
        """Each argument mapped alone and left out alone, on its first or its last axis."""
        count = len(self.makers)
        alone = [tuple(0 if i == j else None for i in range(count)) for j in range(count)]
        others = [tuple(None if i == j else -1 for i in range(count)) for j in range(count)]
        found = dict.fromkeys([*alone, *others, (-1,) * count])
        return [axes for axes in found if set(axes) != {None}]

    def mapped_arguments(self, in_axes):
        pairs = zip(self.arguments((3,)), in_axes, strict=True)
        return [a[0] if axis is None else np.moveaxis(a, 0, axis) for a, axis in pairs]


def boxes(batch, seed):
    """Sides that are powers of two keep pasted samples exact."""
    corners, powers = (
        whole(-2, 8, INSTANCES, 2)(batch, seed),
        whole(1, 4, INSTANCES, 2)(batch, seed + 9),
    )
    return np.float32(np.concatenate([corners, corners + 2**powers], -1))


def image_size(heights, widths):
    def make(batch, seed):
        rng = np.random.default_rng(seed)
        return np.int32(np.stack([rng.choice(sides, batch) for sides in (heights, widths)], -1))

    return make


def window_in_5_by_8(batch, seed):
    return whole(0, 3, 4)(batch, seed) + np.int32([0, 0, 6, 3])


def off_the_grid(low, high, *shape):
    """Odd multiples of 1/64 lie on no edge of a cell here, and keep samples exact."""
    return lambda batch, seed: np.float32((2 * whole(low, high, *shape)(batch, seed) + 1) / 64)


def untied_costs(batch, seed):
    return np.random.default_rng(seed).random((*batch, INSTANCES, 4), np.float32)


def mostly_true(*shape):
    return lambda batch, seed: whole(0, 4, *shape)(batch, seed) > 0


def outlines(batch, seed):
    vertices = np.float32(whole(-4, 4 * WIDTH, INSTANCES, 10, 2)(batch, seed) / 4)
    return np.where(vertices == 1, np.nan, vertices)


def counts_of_masks(batch, seed):
    edges = np.sort(whole(0, HEIGHT * WIDTH, 4, 6)(batch, seed))
    return np.int32(np.diff(edges, prepend=0, append=HEIGHT * WIDTH))


def repeated(value, *shape):
    return lambda batch, seed: np.full((*batch, *shape), value, "int32")


def shrink_head(protos, coeffs, windows, *truth):
    few = [protos[:, :2, :2], coeffs[:, :1], np.int32([[[0, 0, 2, 1]]] * len(windows))]
    return few + ([truth[0][:, :2, :2], truth[1][:, :1]] if truth else [])


ON_LOGITS = {"linear": False, "dtypes": FLOATS, "shrink": shrink_head}
ON_INTEGERS = {"floats": 0, "linear": False, "loops": True, "dtypes": ("float32",)}
IMAGE, HEAD = real(HEIGHT, WIDTH, CHANNELS), real(INSTANCES, CHANNELS)
PART_OF_IMAGE = image_size([3, 4, HEIGHT], [4, 8, WIDTH])
PAIRS = [(2, -1), (3, 12), (0, 0)]
ANY_SIDES = {buffer: [-3, -2] for buffer in (2, 3, 4)}  # of two levels, and of the bins
LEVELS = [(3, 4), (1, 2)]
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
        free_extents={"remap": {0: [-2, -1], 2: [-2, -1]}, "fold": {0: [-2, -1], 1: [-2, -1]}},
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
        in_place=True,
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
        "padded_slice_shared",
        lambda x, s: jax.vmap(lambda at: jaxops.padded_slice(x, at, 3, 0, mode="wrap"))(s),
        lambda x, s: np.stack([oracle.padded_slice(x, [at], [3], [0], "circular") for at in s]),
        (real(26, 2), whole(-30, 30, 18)),
        partitions=False,
        free_extents={"binned_fold": {0: [-2, -1], 4: [-2, -1]}},
    ),
    Entry(
        "assemble_masks",
        lambda p, c, w: jaxops.assemble_masks(p, c, w, activation="sigmoid"),
        lambda p, c, w: oracle.assemble_masks(p, c, w, "sigmoid"),
        (IMAGE, HEAD, windows),
        floats=2,
        transposable=jaxops.assemble_masks,
        free_extents={"assemble_coeffs_transpose": {4: [-3]}},
        **ON_LOGITS,
    ),
    Entry(
        "mask_bce",
        jaxops.mask_bce,
        oracle.mask_bce,
        (IMAGE, HEAD, windows, whole(0, 3, HEIGHT, WIDTH), whole(0, 3, INSTANCES)),
        floats=2,
        free_extents={
            "mask_bce": {6: [-2]},
            "mask_bce_tangent": {8: [-2]},
            "mask_bce_gradient": {8: [-3]},
        },
        **ON_LOGITS,
    ),
    Entry(
        "decode_masks",
        lambda p, c, w: jaxops.decode_masks(p, c, w, (12, 20), crop="before"),
        lambda p, c, w: oracle.decode_values(p, c, w, (12, 20), "before") > 0,
        (IMAGE, HEAD, windows),
        floats=0,
        free_extents={"decode": {0: [-3, -2]}},
        **ON_LOGITS,
    ),
    Entry(
        "decode_masks_rle",
        lambda p, c, w, s: jaxops.decode_masks(
            p, c, w, (12, 20), image_size=s, output="rle", max_runs=9
        ),
        lambda p, c, w, s: oracle.encode_rle(
            oracle.on_canvas(oracle.decode_values(p, c, w, s) > 0, (12, 20)), 9, s
        ),
        # Powers of two keep resized logits exact.
        (IMAGE, HEAD, windows, image_size([4, 8], [4, 8, 16])),
        loops=True,
        linear=False,
        floats=0,
        dtypes=FLOATS,
        shrink=lambda *arguments: [*shrink_head(*arguments[:3]), arguments[3] // 4],
        free_extents={"decode_v2": {0: [-3, -2], 4: [-1]}},
    ),
    Entry(
        "paste_masks",
        lambda m, b: jaxops.paste_masks(m, b, (12, 20), threshold=0.25),
        lambda m, b: oracle.paste_values(m, b, (12, 20)) >= 0.25,
        (real(INSTANCES, 4, 3), boxes),
        linear=False,
        floats=0,
        dtypes=FLOATS,
        shrink=lambda masks, boxes: [masks[:, :1], boxes[:, :1]],
        free_extents={"paste": {0: [-2, -1]}},
    ),
    Entry(
        "encode_rle",
        lambda m, s: jaxops.encode_rle(m, image_size=s, max_runs=20),
        lambda m, s: oracle.encode_rle(m, 20, s),
        (whole(0, 2, INSTANCES, HEIGHT, WIDTH), PART_OF_IMAGE),
        loops=True,
        linear=False,
        floats=0,
        dtypes=("float32",),
        shrink=lambda masks, sizes: [masks[:, :1, :2, :2], sizes],
        free_extents={
            "encode_rle": {0: [-2, -1], 2: [-1]},
            "encode_rle_v2": {0: [-2, -1], 2: [-1], 4: [-2]},
        },
    ),
    Entry(
        "nms",
        lambda b, s, c, t: jaxops.nms(
            b, s, 4, iou_threshold=abs(t) / 8, score_threshold=-0.5, classes=c
        ),
        lambda b, s, c, t: oracle.nms(b, s, 4, abs(t) / 8, -0.5, c),
        (boxes, real(INSTANCES), whole(0, 2, INSTANCES), real()),
        temporaries=1,  # for the order
        free_extents={"nms_v2": {6: [-2, -1]}, "nms_v3": {7: [-2, -1]}},
        loops=True,
        linear=False,
        floats=0,
        dtypes=FLOATS,
    ),
    Entry(
        "roi_align",
        lambda f, g, b, k: jaxops.roi_align([f, g], b, (2, 3), spatial_scale=[1, 0.5], levels=k),
        lambda f, g, b, k: np.float32(oracle.roi_align([f, g], b, (2, 3), [1, 0.5], levels=k)),
        (IMAGE, real(3, 5, CHANNELS), boxes, whole(0, 2, INSTANCES)),
        floats=2,
        resamples=True,
        loops=True,
        dtypes=FLOATS,
        shrink=lambda f, g, b, k: [f[:, :2, :2], g[:, :1, :1], b[:, :1], k[:, :1]],
        free_extents={
            "roi_align": ANY_SIDES,
            "roi_align_transpose": ANY_SIDES,
            "roi_align_transpose_v3": {**ANY_SIDES, 5: [-2, -1]},
        },
    ),
    Entry(
        "roi_align_stacked",
        lambda f, b, i, s: jaxops.roi_align(f, b, (2, 3), image_index=i, image_size=s),
        lambda f, b, i, s: np.float32(
            oracle.roi_align(list(f[:, : s[0], : s[1]]), b, (2, 3), [1, 1], levels=i)
        ),
        (real(2, HEIGHT, WIDTH, CHANNELS), boxes, whole(-1, 2, INSTANCES), PART_OF_IMAGE),
        resamples=True,
        loops=True,
        dtypes=FLOATS,
        shrink=lambda f, b, i, s: [f[:, :, :2, :2], b[:, :1], i[:, :1], s],
        free_extents={
            "roi_align_v2": {2: [-4, -3, -2], 3: [-3, -2]},
            "roi_align_transpose_v2": {2: [-3, -2], 3: [-4, -3, -2]},
        },
    ),
    Entry(
        "grid_sample",
        jaxops.grid_sample,
        oracle.grid_sample,
        (IMAGE, off_the_grid(-40, 40, 2, 3, 2)),
        floats=2,
        linear=False,
        dtypes=FLOATS,
        shrink=lambda image, grid: [image[:, :2, :2], grid[:, :1, :1]],
        free_extents={
            "sample": {1: [-3, -2]},
            "sample_factors_transpose": {2: [-3, -2]},
            "sample_value_transpose": {2: [-3, -2]},
            "sample_value_transpose_v2": {2: [-3, -2], 3: [-2, -1]},
        },
    ),
    Entry(
        "grid_sample_with_one_grid",
        jax.vmap(jaxops.grid_sample, (0, None)),
        lambda images, grid: np.stack([oracle.grid_sample(image, grid) for image in images]),
        (real(2, HEIGHT, WIDTH, CHANNELS), off_the_grid(-40, 40, 2, 3, 2)),
        floats=2,
        linear=False,
        dtypes=FLOATS,
        shrink=lambda images, grid: [images[:, :, :2, :2], grid[:, :1, :1]],
        free_extents={"sample_v2": {0: [-4], 1: [-3, -2]}},
    ),
    Entry(
        "deformable_attention",
        lambda v, p, w: jaxops.deformable_attention(v, LEVELS, p, w, points_per_level=(2, 1)),
        lambda v, p, w: oracle.deformable_attention(v, LEVELS, p, w, (2, 1)),
        (real(14, 2, 4), off_the_grid(-4, 36, INSTANCES, 2, 3, 2), real(INSTANCES, 2, 3)),
        floats=3,
        linear=False,
        loops=True,
        dtypes=FLOATS,
        shrink=lambda v, p, w: [v[:, :, :1, :1], p[:, :1, :1], w[:, :1, :1]],
    ),
    Entry(
        "interpolate",
        lambda x: jaxops.interpolate(x, (12, 5), mode="bilinear"),
        lambda x: np.float32(oracle.interpolate(x, (12, 5), "bilinear")),
        (IMAGE,),
        resamples=True,
        dtypes=FLOATS,
        temporaries=1.5,  # the tables of so small an image
        free_extents={
            name: {0: [-3, -2], 1: [-3, -2], 2: [-2, -1]}
            for name in ("interpolate", "interpolate_transpose")
        },
    ),
    Entry(
        "interpolate_into",
        lambda x, v, s, t: jaxops.interpolate(
            x, (5, 8), mode="bicubic", antialias=True, image_size=s, target=t, value=v
        ),
        lambda *a: np.float32(oracle.interpolate_into(*a, (5, 8), "bicubic", antialias=True)),
        (IMAGE, real(), PART_OF_IMAGE, window_in_5_by_8),
        floats=2,
        resamples=True,
        dtypes=FLOATS,
        temporaries=2.5,
    ),
    Entry(
        "connected_components",
        lambda x: jaxops.connected_components(x, 8),
        lambda x: oracle.connected_components(x, 8),
        (whole(0, 3, HEIGHT, WIDTH),),
        temporaries=1.5,
        free_extents={"components": {3: [-2, -1]}},
        **ON_INTEGERS,
    ),
    Entry(
        "remove_small_components",
        lambda x, least: jaxops.remove_small_components(x, least, 6),
        lambda x, least: oracle.remove_small_components(x, least, 6),
        (whole(0, 3, 2, HEIGHT, WIDTH), whole(2, 5)),
        temporaries=2.5,
        **ON_INTEGERS,
    ),
    Entry(
        "measure_labels",
        lambda x: jaxops.measure_labels(x, 3),
        lambda x: oracle.measure_labels(x, 3),
        (whole(-1, 5, HEIGHT, WIDTH),),
        temporaries=1,
        free_extents={"measure": {0: [-2, -1], 4: [-2, -1]}},
        **ON_INTEGERS,
    ),
    Entry(
        "distance_transform",
        lambda m, s: jaxops.distance_transform(m, spacing=s),
        oracle.distance_transform,
        (mostly_true(HEIGHT, WIDTH), whole(1, 4, 2)),
        temporaries=2.5,
        free_extents={"distance": {3: [-2, -1]}},
        **ON_INTEGERS,
    ),
    Entry(
        "draw_polygons",
        lambda v: jaxops.draw_polygons(v, (HEIGHT, WIDTH)),
        lambda v: oracle.draw_polygons(v, (HEIGHT, WIDTH)),
        (outlines,),
        floats=0,
        linear=False,
        loops=True,
        dtypes=FLOATS,
        free_extents={"polygons": {0: [-2]}},
    ),
    Entry(
        "mask_iou",
        lambda a, b, crowd: jaxops.mask_iou(a, b, crowd=crowd),
        oracle.mask_iou,
        (mostly_true(INSTANCES, HEIGHT, WIDTH), mostly_true(4, HEIGHT, WIDTH), mostly_true(4)),
        free_extents={"mask_iou": {0: [-2, -1], 1: [-2, -1], 4: [-2, -1]}},
        temporaries=2.3,  # a summary of 32 bytes and ten words for each of nine masks of 60 pixels
        **ON_INTEGERS,
    ),
    Entry(
        "mask_iou_of_runs",
        lambda a, *b: jaxops.mask_iou(a, jaxops.RunLengths(*b)),
        lambda a, *b: oracle.mask_iou(a, oracle.decode_rle(*b)),
        (
            mostly_true(INSTANCES, HEIGHT, WIDTH),
            counts_of_masks,
            repeated(7, 4),
            repeated([HEIGHT, WIDTH], 4, 2),
        ),
        temporaries=2.3,
        **ON_INTEGERS,
    ),
    Entry(
        "linear_assignment",
        lambda c, r, k: jaxops.linear_assignment(c, valid_rows=r, valid_columns=k),
        oracle.linear_assignment,
        (untied_costs, mostly_true(INSTANCES), mostly_true(4)),
        floats=0,
        linear=False,
        loops=True,
        dtypes=FLOATS,
        shrink=lambda c, r, k: [c[:, :1, :1], r[:, :1], k[:, :1]],
        free_extents={"assignment": {5: [-1]}},
    ),
]
# Targets that no lowering calls, on any platform.
ONLY_STORED = {"jaxops_nms_v2"}

BY_NAME = {entry.name: entry for entry in ENTRIES}


def for_each(condition=lambda entry: True):
    chosen = [entry for entry in ENTRIES if condition(entry)]
    return pytest.mark.parametrize("entry", chosen, ids=lambda entry: entry.name)


def side_by_side(cases):
    """One function and its one argument, for pairs of a function and its arguments."""

    def run_all(lists):
        return [function(*own) for (function, _), own in zip(cases, lists, strict=True)]

    return run_all, [arguments for _, arguments in cases]


def run_together(cases):
    """The result of each pair, from one compilation."""
    function, arguments = side_by_side(cases)
    return jax.jit(function)(arguments)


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
