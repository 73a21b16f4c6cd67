"""`RunLengths.from_coco`, `.areas`, `.windows` and `decode_rle`."""

import functools
import json
import random

import jax
import numpy as np
import pytest

import jaxops
from jaxops import RunLengths
from tests import oracle
from tests.meshes import make_mesh, run_sharded
from tests.support import assert_same_bits

GOOD = {"size": [2, 3], "counts": [1, 2, 3]}


def random_masks(*sizes):
    rng = np.random.default_rng(0)
    masks = []
    for size in sizes:
        for share in (0, 0.02, 0.5, 1):
            masks += [rng.random(size) < share, np.zeros(size, bool)]
            box = tuple(slice(side // 3, side // 2 + 1) for side in size)
            masks[-1][box] = masks[-2][box]
    return masks


def record_of(mask):
    counts, runs, _ = oracle.encode_rle(mask[None], mask.size + 1)
    return {"size": list(mask.shape), "counts": counts[0, : runs[0]].tolist()}


def on_canvas(masks, size):
    return np.concatenate([oracle.on_canvas(mask[None], size) for mask in masks])


def test_masks_of_many_sizes_are_decoded_and_measured():
    masks = random_masks((64, 37), (33, 40), (1, 9), (7, 1), (0, 3))
    runs, expected = RunLengths.from_coco(list(map(record_of, masks))), on_canvas(masks, (64, 40))
    assert_same_bits(jaxops.decode_rle(runs, (64, 40)), expected)
    areas, windows = jax.jit(lambda runs: (runs.areas(), runs.windows()))(runs)
    assert_same_bits(areas, expected.sum((1, 2), "int32"))
    assert_same_bits(windows, jaxops.mask_windows(expected))
    cut = jax.jit(jaxops.decode_rle, static_argnums=1)(runs, (32, 20))
    assert_same_bits(cut, expected[:, :32, :20])


@pytest.mark.parametrize(("n", "size"), [(0, (3, 4)), (2, (0, 4)), (2, (3, 0))])
def test_nothing_to_decode(n, size):
    runs = RunLengths.from_coco([{"size": size, "counts": []}] * n)
    assert jaxops.decode_rle(runs, size).shape == (n, *size)
    assert runs.areas().tolist() == [0] * n and runs.windows().tolist() == [[0] * 4] * n


def test_masks_that_have_lost_runs():
    runs = jaxops.encode_rle(np.stack([np.eye(3), np.ones((3, 3))]) > 0, max_runs=3).take(
        [0, 1, -1]
    )
    assert runs.areas().tolist() == [-1, 9, 0]
    assert runs.windows().tolist() == [[-1] * 4, [0, 0, 3, 3], [0] * 4]
    decode = functools.partial(jaxops.decode_rle, size=(3, 3))
    assert jax.jit(decode)(runs).sum((1, 2)).tolist() == [0, 9, 0]
    with pytest.raises(ValueError, match=r"decode_rle: .*max_runs=6"):
        decode(runs)
    with pytest.raises(ValueError, match=r"so be \(3, 3\), got \(2, 9\)"):
        jaxops.decode_rle(runs.take([1, -1]), (2, 9))


@pytest.mark.parametrize("kind", ["auto", "explicit"])
def test_a_sharded_batch_gathers_nothing(kind):
    def step(masks):
        runs = jaxops.encode_rle(masks, max_runs=100)
        overlaps = jaxops.mask_iou(jaxops.decode_rle(runs, (9, 11)), runs)
        return runs.windows(), overlaps, jaxops.nms_by_overlap(overlaps, runs.areas(), 3)

    masks = np.stack(random_masks(*[(9, 11)] * 4)).reshape(8, 4, 9, 11)
    found, _ = run_sharded(step, make_mesh(kind), [masks], [jax.P("data")])
    jax.tree.map(assert_same_bits, found, jax.jit(jax.vmap(step))(masks))


def test_it_is_the_inverse_of_to_coco():
    masks = np.stack(random_masks((30, 700))).reshape(2, 4, 30, 700)
    runs = jaxops.encode_rle(masks, max_runs=11_000)
    records = json.loads(json.dumps(runs.to_coco()))
    jax.tree.map(assert_same_bits, RunLengths.from_coco(records, 11_000), runs)
    assert RunLengths.from_coco(records).counts.shape == (2, 4, runs.runs.max())
    ragged = [records[0][:1], [], records[1][:3]]
    padded = RunLengths.from_coco(ragged)
    assert padded.runs.shape == (3, 3) and padded.to_coco(padded.runs > 0) == ragged


@pytest.mark.parametrize(
    "change",
    [
        {"counts": "123"},
        {"counts": b"123"},
        {"counts": bytearray(b"123")},
        {"counts": np.uint32([1, 2, 3]), "size": np.int64([2, 3])},
        {"counts": (1.0, np.int8(2), 3), "size": (2.0, 3.0)},
        {"counts": [0, 0, 1, 1, 0, 1, 3, 0, 0], "area": 2},
    ],
)
def test_records_as_people_write_them(change):
    found = RunLengths.from_coco(({**GOOD, **change},), np.int64(4))
    assert [field.tolist() for field in found] == [[[1, 2, 3, 0]], [3], [[2, 3]]]


def holding_itself():
    items = []
    items += [items] * 1000
    return items


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"size": [2, 3]}, '"counts" is missing'),
        ({"segmentation": GOOD}, 'Pass the annotation\'s "segmentation"'),
        ({**GOOD, "size": [2, 3, 1]}, r"\[height, width\]"),
        ({**GOOD, "size": [-2, -3]}, "whole numbers from 0"),
        ({**GOOD, "size": [2**16, 2**15]}, "under 2"),
        ({**GOOD, "size": [2**64, 0]}, "whole numbers from 0"),
        ({**GOOD, "size": "23"}, "list of numbers"),
        ({**GOOD, "counts": None}, "list of numbers"),
        ({**GOOD, "counts": [[1, 2, 3]]}, "list of numbers"),
        ({**GOOD, "counts": [True] * 6}, "list of numbers"),
        ({**GOOD, "counts": [1, 2, 2]}, "add up to 2 x 3 = 6, got 5"),
        ({**GOOD, "counts": [7, -1]}, "whole numbers"),
        ({**GOOD, "counts": [1.5, 4.5]}, "whole numbers"),
        ({**GOOD, "counts": [np.nan, np.inf]}, "whole numbers"),
        ({**GOOD, "counts": [2**63, 2**63, 6]}, "whole numbers"),
        ({**GOOD, "counts": ""}, "got 0"),
        ({**GOOD, "counts": "b'123'"}, "outside '0' to 'o', at index 1"),
        ({**GOOD, "counts": "12\ud800"}, "not ASCII"),
        ({**GOOD, "counts": "12S"}, "cut off"),
        ({**GOOD, "counts": "o" * 10**6 + "0"}, "does not fit"),
        ({**GOOD, "counts": "7O"}, "negative"),
        ({**GOOD, "counts": [1] * 6}, "has 6 runs.*max_runs=6"),
        ([[0, 0, 4, 0, 4, 4]], "draw_polygons"),
        (None, "must be a record"),
        (holding_itself(), "lists deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_named(record, cause):
    with pytest.raises(
        (ValueError, TypeError), match=rf"^from_coco: records\[1\].*{cause}"
    ) as caught:
        RunLengths.from_coco([GOOD, record], 5)
    assert len(str(caught.value)) < 300


def test_records_that_are_not_nested_alike():
    with pytest.raises(TypeError, match="records must be a list of records"):
        RunLengths.from_coco(GOOD)
    with pytest.raises(ValueError, match=r"records\[1\] is a record, where others"):
        RunLengths.from_coco([[GOOD], GOOD])


def counts_by_definition(text):
    """Or None, if it is not a whole string of COCO's."""
    counts, value, groups = [], 0, 0
    for code in (ord(character) - 48 for character in text):
        if not 0 <= code < 64 or groups == 7:
            return None
        value, groups = value + ((code % 32) << 5 * groups), groups + 1
        if code < 32:
            value -= (code >= 16) << 5 * groups
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value, groups = 0, 0
    return None if groups or min(counts, default=0) < 0 else counts


def test_a_damaged_string_is_read_as_written_or_refused():
    rng, outcomes = random.Random(0), []
    records = jaxops.encode_rle(np.stack(random_masks((40, 9))), max_runs=400).to_coco()
    texts = [record["counts"] for record in records]
    for _ in range(3000):
        text = rng.choice(texts)
        for _ in range(rng.randrange(3)):
            at, noise = rng.randint(0, len(text)), rng.choices(range(46, 114), k=rng.randrange(4))
            text = text[:at] + "".join(map(chr, noise)) + text[at + rng.randrange(3) :]
        counts = counts_by_definition(text)
        # Mostly the size is made to fit, so that damage which still parses is read.
        width = 360 if counts is None or rng.random() < 0.2 else sum(counts)
        record = {"size": [1, width], "counts": text}
        outcomes.append(counts is not None and sum(counts) == width < 2**31 - 1)
        if not outcomes[-1]:
            with pytest.raises(ValueError, match=r"^from_coco: records\[0\]: "):
                RunLengths.from_coco([record])
        elif width < 10**5:
            found = RunLengths.from_coco([record])
            assert found.counts[0, 1:].all()
            expected = np.repeat(np.arange(len(counts)) % 2, counts)
            assert np.array_equal(oracle.decode_rle(*found)[0][0], expected)
    assert 0.3 < np.mean(outcomes) < 0.7


def test_any_json_is_read_or_refused():
    rng, accepted = random.Random(0), 0
    atoms = [None, True, 0, 1, 2, 3, 6, -1, 2**31, 10**400, 1e300, 0.5, np.nan, "", "6", "é", "123"]

    def anything(depth):
        kind = rng.randrange(4) if depth else 0
        if kind == 0:
            return rng.choice(atoms)
        if kind == 1:
            return [anything(depth - 1) for _ in range(rng.randrange(4))]
        return {**GOOD, rng.choice(list(GOOD)): anything(depth - 1)}

    for _ in range(6000):
        try:
            found = RunLengths.from_coco([anything(3)])
        except (ValueError, TypeError) as error:
            assert str(error).startswith("from_coco: records[0]")
        else:
            accepted += found.runs.any()
            assert (found.counts.sum(-1) == found.size.prod(-1)).all()
    assert accepted > 20
