"""Pickles name classes and functions by their modules, and must load in every later release."""

import pickle

import jax
import numpy as np
import pytest

import jaxops
from tests.support import ROOT, python_output

STORED = ROOT / "tests/data/first_layout.pickle"


def test_a_pickle_from_the_first_layout_of_the_package():
    stored = pickle.loads(STORED.read_bytes())
    assert type(stored["runs"]) is jaxops.RunLengths and type(stored["kept"]) is jaxops.Kept
    assert stored["runs"].to_coco() == [{"size": [3, 3], "counts": "013000"}]
    assert np.array_equal(stored["kept"], [[1, -1], [True, False]])


def test_run_lengths_with_one_size_for_each_image():
    stored = pickle.loads((ROOT / "tests/data/size_for_each_image.pickle").read_bytes())
    exported = jax.export.deserialize(bytearray(stored["export"])).call(*stored["arguments"])
    jax.tree.map(np.testing.assert_array_equal, exported, stored["results"])
    for runs, pairs in exported, stored["results"]:
        assert type(pairs) is jaxops.Assignment and runs.size.shape == (2, 2)
        assert runs.to_coco() == stored["records"]
        assert runs.take([1, 0]).to_coco() == [records[::-1] for records in stored["records"]]


def test_it_loads_where_jaxops_has_not_been_imported():
    script = f"import pickle; print(pickle.load(open({str(STORED)!r}, 'rb'))['kept'].indices)"
    assert python_output("-c", script) == "[ 1 -1]\n"


@pytest.mark.parametrize(
    "member", [jaxops.Kept, jaxops.RunLengths, jaxops.Components, jaxops.Measures, jaxops.nms]
)
def test_a_new_pickle_names_only_the_package(member):
    assert pickle.dumps(member, 0).startswith(f"cjaxops\n{member.__name__}\n".encode())
