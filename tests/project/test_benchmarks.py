"""The benchmark harness."""

import json
import sys

import numpy as np
import pytest
import torchvision

import jaxops
from benchmarks import __main__ as benchmarks
from benchmarks import engines, matching, rasterisers, suppression, timing
from benchmarks.boxes import Boxes
from benchmarks.peers import Settings
from benchmarks.timing import Contender, Workload, both_implementations, measure, twin_of_auto


def test_the_benchmark_refuses_a_wrong_result():
    right, wrong = Contender(lambda: np.float32([1, 2])), Contender(lambda: np.float32([1, 2.1]))
    assert set(measure(Workload("pair", {"a": right, "b": right}), 0)["contenders"]) == {"a", "b"}
    for tolerance in (0, 1e-3):
        with pytest.raises(AssertionError, match="pair: b disagrees with a"):
            measure(Workload("pair", {"a": right, "b": wrong}, tolerance=tolerance), 0)


def test_the_benchmark_keeps_each_row_and_goes_on_after_an_error(tmp_path, monkeypatch):
    def saved():
        results = json.loads((tmp_path / "results.json").read_text())
        return {key: [row["name"] for row in results[key]] for key in results.keys() - {"machine"}}

    def workloads(settings):
        yield Workload("broken", {"jaxops": Contender(lambda: 1 / 0)})
        yield Workload("fine", {"jaxops": Contender(lambda: 1)})
        seen.append(saved())
        raise MemoryError

    seen = []
    monkeypatch.setattr(benchmarks, "SUITES", {"a": workloads, "b": workloads})
    options = ["--suites", "a", "b", "--seconds", "0", "--out", str(tmp_path)]
    monkeypatch.setattr("sys.argv", ["benchmarks", *options])
    with pytest.raises(SystemExit, match="broken; setting up the rest of a; broken"):
        benchmarks.main()
    assert seen[0] == {"failures": ["broken"], "a": ["fine"]} and saved()["b"] == ["fine"]


def test_the_benchmark_leaves_out_a_missing_peer(monkeypatch):
    monkeypatch.setitem(sys.modules, "optax", None)
    monkeypatch.setitem(sys.modules, "lap", None)
    assert list(next(matching.workloads(None)).contenders) == ["jaxops", "lax form", "SciPy"]


def test_only_a_rival_that_is_far_behind_its_kind_drops_out(monkeypatch):
    seconds = {"jaxops": 9, "lax form": 9, "jnp": 1, "optax": 1.9, "jax.image": 2.1, "NumPy": 9}
    monkeypatch.setattr(timing, "_turn", lambda run: timing.Turn(run(), 1))
    turns = timing.interleaved({name: lambda s=s: s for name, s in seconds.items()}, 0)
    assert {name: len(own) for name, own in turns.items()} == {
        name: 2 if name == "jax.image" else 9 for name in seconds
    }


def test_the_engines_run_a_graph_with_inputs_constants_and_several_results():
    nodes, x = "both = Add(x, y) total = ReduceSum(both) twice = Add(x, x)", np.float32([[1, 2]]).T
    found = engines.engines(nodes, {"x": x}, {"y": np.float32(3)}, lambda *results: results)
    assert list(found) == ["ONNX Runtime", "OpenVINO"]
    for engine in found.values():
        assert [part.tolist() for part in engine.exact_run()] == [[[9]], [[2], [4]]]


def test_the_benchmark_checks_nms_against_torchvision_by_class(monkeypatch):
    """On CUDA, torchvision shifts the classes apart at this size. Here it is made to."""
    shifting = torchvision.ops.boxes._batched_nms_coordinate_trick
    monkeypatch.setattr(torchvision.ops, "batched_nms", shifting)
    differs = []
    for workload in suppression.workloads(Settings(Boxes(None), False)):
        ours, theirs = (workload.contenders[name] for name in ("jaxops", "PyTorch"))
        timing._agreed_result(timing.Workload(workload.name, {"jaxops": ours, "PyTorch": theirs}))
        differs.append(not np.array_equal(ours.run(), theirs.run()))
    assert any(differs)


def test_the_benchmark_finds_the_program_of_auto():
    def twin(function):
        image = np.ones((8, 8, 1), "f")
        return twin_of_auto(Workload("", both_implementations(function, image)))

    def border(x):
        return jaxops.pad(x, (1, 1))

    def pool(x):
        return jaxops.roi_align(x, [[1.0, 1, 5, 5]], 2)

    assert [twin(border), twin(pool), twin(lambda x: pool(border(x)))] == [
        "lax form",
        "jaxops",
        None,
    ]


def test_the_benchmark_fills_as_many_bytes_as_the_result_has():
    sizes, result = [], (np.zeros(2**20, "f"), np.zeros(3, "uint8"))

    def fill(size):
        sizes.append(size)
        return lambda: None

    row = measure(Workload("pair", {"a": Contender(lambda: result)}), 0, fill)
    assert sizes == [2**22 + 3] and row["fill_ms"] > 0 and list(row["contenders"]) == ["a"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_the_rasterisers_are_compared_on_the_instances_with_polygons(tmp_path):
    shapes = [[[1, 1, 4, 1, 4, 3, 1, 3]], [], [[1, 1, 4.49, 1, 4.49, 3, 1, 3, 1, 2]]]
    annotations = [{"image_id": 1, "bbox": [0, 0, 1, 1], "segmentation": s} for s in shapes]
    content = {"images": [{"id": 1, "height": 5, "width": 9}], "annotations": annotations}
    (path := tmp_path / "a.json").write_text(json.dumps(content))
    assert rasterisers.pixel_counts(path).tolist() == [[6, 6, 6], [6, 6, 6]]
