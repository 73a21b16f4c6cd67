import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests import oracle
from tests.support import assert_same_bits, region_cases, temporary_mib


@functools.partial(jax.jit, static_argnums=2)
def traced(boxes, scores, max_output, **options):
    return jaxops.nms(boxes, scores, max_output, **options)


def test_torchvisions_cases(implementation):
    """Each is padded to one length, with NaN scores, so that they share a compilation."""
    cases = region_cases("nms")
    room = max(len(case["scores"]) for case in cases)
    assert len(cases) == 30
    for case in cases:
        extra = room - len(case["scores"])
        indices, valid = traced(
            np.float32(case["boxes"] + [[0, 0, 9, 9]] * extra),
            np.float32(case["scores"] + [np.nan] * extra),
            room,
            iou_threshold=case["iou_threshold"],
            classes=case["classes"] and np.int32(case["classes"] + [0] * extra),
        )
        assert np.asarray(indices)[np.asarray(valid)].tolist() == case["keep"]


def crowd(count, spread, dtype, seed):
    """Tenths are inexact, so many an IoU is a rounding from a threshold. Scores tie often."""
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, spread, (count, 2))
    boxes = np.concatenate([corners, corners + rng.integers(-1, 9, (count, 2))], -1) / 10
    scores = rng.integers(-20, 60, count) / 8
    for values in (boxes, scores):
        wild = rng.choice([np.nan, np.inf, -np.inf, 3e38, -3e38, -0.0], values.shape)
        values[:] = np.where(rng.random(values.shape) < 0.02, wild, values)
    return boxes.astype(dtype), scores.astype(dtype), rng.integers(-1, 2, count)


@pytest.mark.parametrize(
    ("count", "spread", "max_output", "dtype"),
    [
        (40, 4, 50, "float32"),
        (700, 12, 33, "float32"),
        (1100, 70, 900, "float32"),
        (300, 20, 300, "float64"),
    ],
)
def test_matches_numpy(implementation, x64, count, spread, max_output, dtype):
    for seed, overlap in enumerate([0.5, 0.25, 1 / 3, 0.0, 1.0, -1.0, np.nan]):
        boxes, scores, classes = crowd(count, spread, dtype, seed)
        options = {"iou_threshold": overlap, "score_threshold": [-np.inf, 0.0, 2.5][seed % 3]}
        options["classes"] = classes if seed % 2 else None
        kept = traced(boxes, scores, max_output, **options)
        jax.tree.map(
            assert_same_bits, tuple(kept), oracle.nms(boxes, scores, max_output, **options)
        )


def scattered(layout):
    """6,000 boxes, of which so many are kept that the CPU kernel sorts them into cells."""
    rng = np.random.default_rng(0)
    corners, sides = rng.integers(0, 400, (6000, 2)) / 2, rng.integers(-1, 7, (6000, 2)) / 2
    is_odd = rng.random((6000, 1)) < 0.02
    if layout == "some large":
        sides = np.where(is_odd, rng.integers(5, 150, sides.shape), sides)
    elif layout == "strays":
        corners = np.where(is_odd, rng.choice([-3e38, -1e4, 1e4, 3e38], corners.shape), corners)
    elif layout == "one row":
        corners = np.stack([100 * corners[:, 0] + corners[:, 1], np.zeros(6000)], -1)
    elif layout == "mostly empty":
        sides = np.where(rng.random((6000, 1)) < 0.6, 0, 3 * sides)
    scores = rng.random(6000)
    if layout == "best in a corner":
        scores = -corners.sum(-1)
    return np.float32(np.concatenate([corners, corners + sides], -1)), np.float32(scores)


@pytest.mark.parametrize(
    "layout", ["even", "some large", "strays", "one row", "mostly empty", "best in a corner"]
)
def test_thousands_of_kept_boxes(layout):
    boxes, scores = scattered(layout)
    for overlap in (0.0, 0.05, 0.2):
        kept = traced(boxes, scores, 6000, iou_threshold=overlap)
        with jaxops.use_implementation("xla"):
            expected = traced(boxes, scores, 6000, iou_threshold=overlap)
        assert_same_bits(kept.indices, expected.indices)
    assert 4096 < kept.valid.sum() < 6000


@pytest.mark.parametrize(
    ("batch", "count", "spread", "max_output"),
    [((), 9000, 150, 6000), ((5,), 2500, 60, 1500), ((), 23_000, 20, 100), ((128,), 60, 9, 40)],
    ids=["three rounds", "smaller chunks", "sorted by XLA", "a block for each image"],
)
def test_each_way_that_cuda_shares_out_the_work(kernel, batch, count, spread, max_output):
    boxes, scores, classes = crowd(count * int(np.prod(batch)), spread, "float32", 0)
    operands = boxes.reshape(*batch, count, 4), scores.reshape(*batch, count), max_output
    classes = classes.reshape(*batch, count)
    kept = traced(*operands, classes=classes)
    expected = jaxops.nms(*operands, classes=classes, implementation="xla")
    jax.tree.map(assert_same_bits, kept, expected)


def test_only_a_kept_box_suppresses(implementation):
    chain = [[0, 0, 10, 1], [5, 0, 15, 1], [10, 0, 20, 1]]
    assert jaxops.nms(chain, [3, 2, 1], 3, iou_threshold=0.3).indices.tolist() == [0, 2, -1]


def test_float64_scores_do_not_tie_beside_float32_boxes(implementation, x64):
    kept = jaxops.nms(np.float32([[0, 0, 1, 1]] * 2), np.array([1, 1 + 1e-12]), 2)
    assert kept.indices.tolist() == [1, -1]


@pytest.mark.parametrize(
    "classes",
    [
        [0, 2**32, 0],
        np.array([5, 5 + 2**40, 5]),
        [2**80, 1, 2**80],
        jnp.array([1, -1, 1], "int4"),
        np.uint8([9, 200, 9]),
    ],
)
def test_classes_are_only_compared(classes):
    kept = jaxops.nms(
        [[0, 0, 1, 1]] * 3, jnp.array([3, 2, 1], "bfloat16"), np.int8(3), classes=classes
    )
    assert kept.indices.tolist() == [0, 1, -1]


@pytest.mark.parametrize(
    ("batch", "count", "max_output"), [((), 0, 3), ((2,), 4, 0), ((0,), 4, 2), ((2,), 0, 1)]
)
def test_nothing_to_keep(implementation, batch, count, max_output):
    indices, valid = jaxops.nms(np.ones((*batch, count, 4)), np.ones((*batch, count)), max_output)
    assert_same_bits(indices, np.full((*batch, max_output), -1, np.int32))
    assert_same_bits(valid, np.zeros((*batch, max_output), bool))


def test_inside_a_differentiated_function(implementation):
    def kept_scores(scores):
        indices, valid = jaxops.nms([[0, 0, 4, 4], [1, 0, 4, 4], [5, 5, 6, 6]], scores, 3)
        return jnp.where(valid, scores[indices], 0).sum()

    assert jax.grad(kept_scores)(jnp.array([0.8, 0.9, 0.1])).tolist() == [0, 1, 1]


def test_memory_grows_with_the_count(implementation):
    types = [jax.ShapeDtypeStruct(shape, "float32") for shape in [(100_000, 4), (100_000,)]]
    assert traced.lower(*types, 1000).compile().memory_analysis().temp_size_in_bytes < 8 * 2**20


@pytest.mark.parametrize(
    "scores",
    [
        [2**24, 2**24 + 1, 2**24 + 1],
        np.array([2**53, 2**53 + 1, 5]),
        [-(2**80) - 1, -(2**80), -(2**81)],
        jnp.array([2**32 - 2, 2**32 - 1, 0], "uint32"),
        jnp.array([-(2**31), -(2**31) + 1, -(2**31)], "int32"),
    ],
)
def test_integer_scores_are_ranked_exactly(implementation, scores):
    assert jaxops.nms([[0, 0, 1, 1]] * 3, scores, 2).indices.tolist() == [1, -1]


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize(
    "threshold",
    [
        *(2**24, 2**24 + 1, 2**24 + 0.5, -0.5, -(2**40), 2**40, np.nan, np.inf),
        *(jnp.int32(2**24 + 1), jnp.uint32(2**32 - 1), jnp.int8(-1), jnp.uint8(0)),
        *map(jnp.float32, (2**24, 2**31, -(2**31), -1e20, -0.5, np.nan)),
    ],
    ids=str,
)
def test_integer_scores_meet_their_threshold_exactly(on_device, threshold):
    scores = [2**31 - 1, 2**24 + 2, 2**24 + 1, 2**24, 0, -1, -(2**31)]
    apart = [[i, 0, i + 1, 1] for i in range(7)]
    given = jnp.array(scores, "int32") if on_device else scores
    kept = jaxops.nms(apart, given, 7, score_threshold=threshold)
    assert kept.valid.tolist() == [score > np.asarray(threshold).item() for score in scores]


@pytest.mark.parametrize("threshold", [45, 1.2, np.nan, jnp.float32(2), np.float16(-0.1)], ids=str)
def test_a_threshold_outside_the_range_is_an_error(threshold):
    with pytest.raises(ValueError, match="iou_threshold must be from 0 to 1"):
        jax.jit(lambda: jaxops.nms([[0, 0, 1, 1]] * 2, [1, 2], 2, iou_threshold=threshold))()


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16", "int32"])
@pytest.mark.parametrize("held", [np.asarray, jnp.asarray])
def test_integers_of_any_width_meet_the_threshold_exactly(implementation, dtype, held):
    boxes, scores = [[0, 0, 1, 1], [2, 2, 3, 3]], held(np.array([28, 29], dtype))
    for threshold, kept in (0.29 * 100, [1, -1]), (29, [-1, -1]), (-1e9, [1, 0]):
        assert jaxops.nms(boxes, scores, 2, score_threshold=threshold).indices.tolist() == kept


def test_memory_does_not_follow_unused_slots(implementation):
    small, large = (
        temporary_mib(functools.partial(jaxops.nms, max_output=slots), (30_000, 4), (30_000,))
        for slots in (300, 30_000)
    )
    assert large < small + 1
