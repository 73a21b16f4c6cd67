"""Formats, overlaps and frames of boxes, against NumPy and exact fractions."""

import functools
import itertools
import typing

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests import oracle

FORMATS = typing.get_args(jaxops.typing.BoxFormat)
BOX, TRACED = [0, 0, 4, 2], object()


@pytest.fixture(autouse=True)
def strict_promotion():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


def same(actual, expected):
    assert isinstance(actual, jax.Array)
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


def random_boxes(*shape, dtype="float32", seed=0):
    rng = np.random.default_rng(seed)
    low, sides = rng.uniform(-20, 60, (*shape, 2)), rng.uniform(1, 90, (*shape, 2))
    return np.concatenate([low, low + sides], -1).astype(dtype)


def test_every_conversion():
    boxes, pairs = np.round(random_boxes(2, 5) * 8) / 8, list(itertools.product(FORMATS, repeat=2))
    results = jax.jit(lambda x: [jaxops.convert_boxes(x, *pair) for pair in pairs])(boxes)
    for pair, result in zip(pairs, results, strict=True):
        same(result, oracle.convert_boxes(boxes, *pair))


def test_conversion_copies_what_both_formats_hold():
    box = np.float32([1e6, 3e5, 0.01, 0.3])
    same(jaxops.convert_boxes(box, "cxcywh", "cxcywh"), box)
    same(jaxops.convert_boxes(box, "xywh", "cxcywh")[2:], box[2:])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_iou_rounds_each_step(dtype):
    a, b = random_boxes(2, 33, dtype=dtype), random_boxes(2, 19, dtype=dtype, seed=1)
    expected = oracle.box_iou(a, b)
    with jax.enable_x64(dtype == "float64"):
        same(jaxops.box_iou(a, b), expected)
        same(jax.jit(lambda a: jaxops.box_iou(a, b))(a), expected)
        same(jax.vmap(jaxops.box_iou)(a, b), expected)


def test_iou_of_degenerate_boxes():
    empty = np.float32([[0, 0, 0, 0], [3, 3, 1, 1], [1, 0, 1, 5]])
    wild = [[0, 0, np.nan, 1], [0, 0, np.inf, 1], [0, 0, np.inf, 0], [0, 0, 1e30, 1e30]]
    boxes = np.float32([*empty, *wild, BOX])
    result = jaxops.box_iou(boxes, boxes)
    same(result, oracle.box_iou(boxes, boxes))
    assert not np.asarray(result)[:4].any() and np.isfinite(result).all()
    same(jax.jit(jax.grad(lambda x: jaxops.box_iou(x, x).sum()))(empty), np.zeros_like(empty))


@pytest.mark.parametrize(("dtype", "batch"), [("float32", ()), ("float64", (3,))])
def test_transform_is_the_same_for_traced_and_constant_operands(dtype, batch):
    boxes = random_boxes(3, 40, dtype=dtype)
    source, target = (random_boxes(*batch, dtype=dtype, seed=seed) for seed in (1, 2))
    expected, call = oracle.transform_boxes(boxes, source, target), jaxops.transform_boxes
    axis = 0 if batch else None

    def every_way(x, s, t):
        return (
            call(x, s, t),
            call(x, source, target),
            call(x, source, t),
            call(boxes, source, t),
            call(boxes, source, target),
            jax.vmap(call, (0, axis, axis))(x, s, t),
        )

    with jax.enable_x64(dtype == "float64"):
        for result in jax.jit(every_way)(boxes, source, target):
            same(result, expected)


def test_transforms_in_a_row_round_separately():
    boxes, (a, b, c, d) = random_boxes(50), random_boxes(4, seed=1)

    def twice(transform, x):
        return transform(transform(x, a, b), c, d)

    result = jax.jit(functools.partial(twice, jaxops.transform_boxes))(boxes)
    same(result, twice(oracle.transform_boxes, boxes))


def test_source_lands_exactly_on_target():
    source, target = random_boxes(500), random_boxes(500, seed=1)
    same(jax.jit(jax.vmap(jaxops.transform_boxes))(source, source, target), target)


def test_integer_edges_stay_exact():
    sizes = np.random.default_rng(0).integers(1, 4000, (200, 2))

    @jax.jit
    def on_prototypes(size):
        filled = jaxops.letterbox(size, (640, 640))
        return jaxops.transform_boxes(filled, [0, 0, 640, 640], [0, 0, 160, 160])

    same(on_prototypes(sizes), np.float32(oracle.letterbox(sizes, (640, 640)) / 4))
    edges = np.arange(200, dtype="float32").reshape(-1, 4)
    shrink = jax.jit(lambda x: jaxops.transform_boxes(x, [0, 0, 41 * 9, 47 * 9], [0, 0, 9, 9]))
    same(shrink(edges * np.float32([41, 47, 41, 47])), edges)


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ([0, 0, 100, 100], [100, 0, 0, 100], [70, 10, 90, 40]),
        ([0, 100, 100, 0], [0, 0, 100, 100], [10, 60, 30, 90]),
        ([100, 0, 0, 100], [100, 100, 0, 0], [10, 60, 30, 90]),
    ],
)
def test_a_mirrored_box_keeps_its_area(source, target, expected):
    for transform in jaxops.transform_boxes, jax.jit(jaxops.transform_boxes):
        same(transform([[10, 10, 30, 40]], source, target), np.float32([expected]))


def test_a_tpu_is_never_asked_for_the_bits_of_a_float64(x64):
    def on_boxes(boxes, image):
        return (
            jaxops.box_iou(boxes, boxes, kind="giou"),
            jaxops.transform_boxes(boxes, boxes[0], boxes[1]),
            jaxops.nms(boxes, boxes[:, 0], 2),
            jaxops.roi_align([image, image], boxes, 2, spatial_scale=[1 / 4, 1 / 8]),
            jaxops.paste_masks(image, boxes, (4, 4)),
            jaxops.decode_masks(image, image[0], jaxops.box_windows(boxes, (4, 4)), (4, 4)),
            jaxops.linear_assignment(boxes),
        )

    traced = jax.jit(on_boxes).trace(np.ones((3, 4)), np.ones((3, 3, 3)))
    lines = traced.lower(lowering_platforms=("tpu",)).as_text().splitlines()
    assert any("divide" in line and "f64" in line for line in lines)
    assert [line for line in lines if "bitcast_convert" in line and "f64" in line] == []


def test_transform_from_an_empty_source():
    operands = np.float32([[1, 2, 3, 4], [3, 0, 3, 8], [5, 0, 9, 4]])
    same(jaxops.transform_boxes(*operands), np.float32([5, 1, 5, 2]))
    same(jaxops.transform_boxes(BOX, [0] * 4, [5, 6, 7, 8]), np.float32([5, 6, 5, 6]))
    same(jaxops.transform_boxes(BOX, [4, 2, 0, 0], BOX), np.float32([0, 0, 4, 2]))
    assert np.isfinite(
        jax.jit(jax.grad(lambda x: jaxops.transform_boxes(*x).sum()))(operands)
    ).all()


def test_derivatives(x64):
    a, b = random_boxes(3, dtype="float64"), random_boxes(2, dtype="float64", seed=1)
    a[0] = b[0]  # on the edges of the source, where the transform selects
    assert oracle.box_iou(a[1:], b).any()

    def total(module, boxes):
        a, b = boxes[:3], boxes[3:]
        moved = module.transform_boxes(a, b[0], b[1])
        converted = module.convert_boxes(moved, "cxcywh", "yxyx")
        return (converted**2).mean() / 1000 + module.box_iou(a[1:], b).sum()

    boxes, steps = np.concatenate([a, b]), 1e-5 * np.eye(20).reshape(20, 5, 4)
    slopes = [(total(oracle, boxes + h) - total(oracle, boxes - h)) / 2e-5 for h in steps]
    gradient = jax.jit(jax.grad(functools.partial(total, jaxops)))(boxes)
    np.testing.assert_allclose(np.ravel(gradient), slopes, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("dtype", ["bfloat16", "uint8", "int64", "float64"])
@pytest.mark.parametrize("x64", [False, True])
def test_boxes_are_widened(dtype, x64):
    boxes = np.array([[200, 3, 255, 101], [150, 0, 251, 77]]).astype(jnp.dtype(dtype))
    wide = boxes.astype("float64" if x64 and dtype == "float64" else "float32")
    with jax.enable_x64(x64):
        same(jaxops.box_iou(boxes, boxes.tolist()), oracle.box_iou(wide, wide))
        same(
            jaxops.convert_boxes(jnp.asarray(boxes), "xywh", "xyxy"),
            oracle.convert_boxes(wide, "xywh", "xyxy"),
        )
        same(
            jaxops.transform_boxes(boxes, boxes[0], [0, 0, 0.1, 0.7]),
            oracle.transform_boxes(wide, wide[0], np.array([0, 0, 0.1, 0.7], wide.dtype)),
        )


def test_lists_may_hold_tracers():
    @jax.jit
    def call(n):
        box = [0, 0, n, 2]
        return (
            jaxops.convert_boxes(box, "xyxy", "yxyx"),
            jaxops.box_iou([box], [BOX]),
            jaxops.transform_boxes(BOX, BOX, box),
            jaxops.letterbox([n, 1000], (250, 250)),
        )

    expected = [[0, 0, 2, 8], [[0.5]], [0, 0, 8, 2], [0, 124, 250, 126]]
    assert [result.tolist() for result in call(np.uint8(8))] == expected


def test_no_boxes():
    none = np.zeros((0, 4), "float32")
    same(jaxops.convert_boxes([], "xywh", "xyxy"), none)
    same(jaxops.transform_boxes([], BOX, BOX), none)
    same(jaxops.box_iou([], [BOX]), none[:, :1])
    same(jaxops.box_iou(np.ones((2, 3, 4)), np.ones((2, 0, 4))), np.zeros((2, 3, 0), "float32"))
    same(jaxops.letterbox(np.ones((0, 2), int), (1, 1)), np.int32(none))


@pytest.mark.parametrize(
    "size", [(640, 640), (383, 1), (7, 12), (32768, 32767), (2**31 - 257, 2**30 + 1)]
)
def test_letterbox_rounds_exactly(size):
    rng, top = np.random.default_rng(0), 2**31 - 1
    sizes = [rng.integers(1, high, (400, 2), endpoint=True) for high in (30, 2000, 32768, top)]
    sizes.append(list(itertools.product([1, 2, 32767, 32768, 65536, top - 1, top], repeat=2)))
    # At twice the input's side, every odd length of the other is a tie.
    for axis in (0, 1):
        ties = rng.integers(1, min(2 * size[1 - axis], top), (200, 2)) | 1
        ties[:, axis] = min(2 * size[axis], top)
        sizes.append(ties)
    sizes = np.concatenate(sizes).astype("int32")
    same(jax.jit(lambda s: jaxops.letterbox(s, size))(sizes), oracle.letterbox(sizes, size))


@pytest.mark.parametrize("x64", [False, True])
def test_letterbox_takes_any_integers(x64):
    sizes = np.random.default_rng(0).integers(1, 128, (2, 3, 2))
    call = functools.partial(jaxops.letterbox, input_size=np.array([6, 7]))
    with jax.enable_x64(x64):
        held = jnp.asarray(sizes)
        ways = jax.jit(lambda s: (jax.vmap(call)(s), call(held), call(sizes.tolist())))
        for result in ways(sizes.astype("int8")):
            same(result, oracle.letterbox(sizes, (6, 7)))


def test_letterbox_clamps_traced_sides(x64):
    result = jax.jit(lambda s: jaxops.letterbox(s, (8, 8)))(np.array([[0, 0], [-5, 4], [2**32, 9]]))
    same(result, oracle.letterbox([[1, 1], [1, 4], [2**31 - 1, 9]], (8, 8)))


def test_symbolic_sizes():
    def call(masks):
        return jaxops.letterbox((3, 5), masks.shape[-2:]), jaxops.mask_windows(masks)

    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, h, w"), bool)
    filled, windows = jax.export.export(jax.jit(call))(shape).call(np.ones((1, 9, 10), bool))
    same(filled, oracle.letterbox((3, 5), (9, 10)))
    same(windows, np.int32([[0, 0, 10, 9]]))


@pytest.mark.parametrize("dtype", ["bool", "int8", "bfloat16", "float32"])
def test_mask_windows(dtype):
    masks = -np.int8(np.random.default_rng(0).random((3, 9, 7, 11)) < 0.03)
    masks[0, 0], masks[0, 1] = 0, 1
    same(jaxops.mask_windows(masks.astype(jnp.dtype(dtype))), oracle.mask_windows(masks))


@pytest.mark.parametrize("value", [2**32, 1e-60, np.nan, np.float32(0.25), np.float32(-0.0)])
def test_any_nonzero_value_is_set(value):
    same(jaxops.mask_windows(np.full((1, 1, 1), value)), np.int32([[0, 0, 1, 1]]) * (value != 0))


@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 0, 4), (2, 3, 0), (0, 2, 0, 0)])
def test_masks_without_pixels(shape):
    same(jaxops.mask_windows(np.ones(shape, bool)), np.zeros((*shape[:-2], 4), "int32"))


def test_mask_windows_under_transformations(x64):
    masks = np.float64(np.random.default_rng(0).random((2, 3, 5, 6)) < 0.1)
    windows = oracle.mask_windows(masks)
    same(jax.jit(jax.vmap(jaxops.mask_windows))(masks), windows)
    gradient = jax.jit(jax.grad(lambda m: m.sum() * jaxops.mask_windows(m).astype(float).sum()))
    same(gradient(masks), np.full_like(masks, windows.sum()))


ERRORS = [
    ("convert_boxes", (BOX, "ltrb", "xyxy"), ValueError, "source must be one of"),
    ("convert_boxes", (BOX, "xyxy", 0), TypeError, "target must be one of"),
    ("convert_boxes", (BOX[:3], "xyxy", "xywh"), ValueError, r"or \[4\], got \(3,\)"),
    ("convert_boxes", (1.0, "xyxy", "xywh"), ValueError, r"got \(\)"),
    ("box_iou", (BOX, [BOX]), ValueError, r"a must have shape \[..., n, 4\]"),
    ("box_iou", ([BOX], [[BOX]]), ValueError, "same batch axes"),
    ("box_iou", ([BOX], None), TypeError, "b must hold real numbers"),
    ("box_iou", ([BOX, [1]], [BOX]), ValueError, "rectangular"),
    ("transform_boxes", ([BOX], [BOX], BOX), ValueError, r"source must have shape \(4,\) for"),
    ("transform_boxes", ([[BOX]], BOX, [BOX] * 2), ValueError, r"target .* \(1, 4\) or \(4,\)"),
    ("transform_boxes", (BOX, BOX, "xyxy"), TypeError, "target must hold real numbers"),
    ("letterbox", ((0, 5), (8, 8)), ValueError, "from 1 to 2147483647, got 0"),
    ("letterbox", ((TRACED, -1), (8, 8)), ValueError, "got -1"),
    ("letterbox", (jnp.array([[1, 2], [3, 0]]), (8, 8)), ValueError, "got 0"),
    ("letterbox", ((2**31, 5), (8, 8)), ValueError, "got 2147483648"),
    ("letterbox", ((2**80, 5), (8, 8)), ValueError, "from 1 to"),
    ("letterbox", ((4.0, 5), (8, 8)), TypeError, "must hold integers"),
    ("letterbox", ((4, 5, 3), (8, 8)), ValueError, r"\[..., 2\], got \(3,\)"),
    ("letterbox", (4, (8, 8)), ValueError, r"\[..., 2\], got \(\)"),
    ("letterbox", ((4, 5), (8, 0)), ValueError, "input_size must be positive"),
    ("letterbox", ((4, 5), 8), ValueError, "height, width"),
    ("letterbox", ((4, 5), (8, TRACED)), TypeError, "input_size must be static"),
    ("mask_windows", (np.ones((3, 4)),), ValueError, r"\[..., n, h, w\], got \(3, 4\)"),
    ("mask_windows", ([[[1]]],), TypeError, "JAX or NumPy array"),
    ("mask_windows", (np.ones((1, 1, 1), "complex64"),), TypeError, "got complex64"),
]


@pytest.mark.parametrize(("name", "arguments", "error", "message"), ERRORS)
def test_the_message_names_the_function_and_the_cause(name, arguments, error, message):
    def call(traced):
        given = jax.tree.map(lambda leaf: traced if leaf is TRACED else leaf, arguments)
        return getattr(jaxops, name)(*given)

    with pytest.raises(error, match=f"^{name}: .*{message}"):
        jax.eval_shape(call, 1)
