"""The rules of docs/development.md on what may import or include what."""

import ast
import re

import pytest

from tests.support import ROOT

LAYERS = ["typing", "_core", "_arguments", "_ops"]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def may_import(folder, name):
    """`folder` holds the importing module, and `name` is what it imports. Both are below jaxops."""
    if not name or name[0] == "_version" or name == ["_ops"]:
        return True
    if folder[0] != "_ops" or name[0] != "_ops":
        return LAYERS.index(name[0]) <= LAYERS.index(folder[0])
    # An operation has its own folder and those above it, and no sibling's.
    home = ROOT.joinpath("jaxops", *name)
    while not home.is_dir():
        home = home.parent
    return ROOT.joinpath("jaxops", *folder).is_relative_to(home)


def test_the_direction_of_imports():
    package = ROOT / "jaxops"
    imports = [
        (path.relative_to(package), name)
        for path in package.glob("*/**/*.py")
        for name in imported(path)
    ]
    own = [(path, name[1:]) for path, name in imports if name[0] == "jaxops"]
    assert [(path, name) for path, name in own if not may_import(path.parent.parts, name)] == []
    assert {path.name for path, name in own if not name} == {"self_check.py"}
    assert {path.parts[0] for path, name in imports if "interpreters" in name} == {"_core"}


def test_the_rule_refuses_what_it_should():
    crop = ["_ops", "masks", "crop"]
    assert may_import(crop, ["_ops", "masks", "windows", "windows_of"])
    assert not may_import(crop, ["_ops", "masks", "paste", "api"])
    assert not may_import(crop, ["_ops", "detection", "iou"])
    assert not may_import(["_core"], ["_arguments", "array"])


def test_no_module_imports_a_test_and_no_benchmark_imports_the_tests():
    in_tests = [name for path in ROOT.glob("tests/**/*.py") for name in imported(path)]
    own = [name for name in in_tests if name[0] == "tests"]
    assert own and [n for n in own if any(p.startswith(("test_", "conftest")) for p in n)] == []
    in_benchmarks = {name[0] for path in ROOT.glob("benchmarks/*.py") for name in imported(path)}
    assert "jaxops" in in_benchmarks and "tests" not in in_benchmarks


def test_a_kernel_includes_no_other_plans_files():
    native = ROOT / "xla_ffi"
    plan = re.compile(r"(?:plans|kernels)/(\w+)")
    for path in [*native.glob("*/kernels/**/*.*"), *native.glob("plans/**/*.*")]:
        names = plan.findall(" ".join(re.findall(r'#include "(.*)"', path.read_text())))
        assert set(names) <= set(plan.findall(str(path.relative_to(native)))), path


@pytest.mark.parametrize("back_end", ["cpu", "cuda"])
def test_no_two_headers_define_one_class(back_end):
    """The linker would give both the members of one, and say nothing."""
    folders = [ROOT / "xla_ffi" / name for name in ("common", "plans", back_end)]
    headers = [
        path for folder in folders for path in folder.rglob("*") if path.suffix in (".h", ".cuh")
    ]
    definition = re.compile(r"^(?:class|struct|union) (?:alignas\(.*\) )?(\w+) [{:]", re.MULTILINE)
    names = [name for path in headers for name in set(definition.findall(path.read_text()))]
    assert len(names) > 20 and [name for name in names if names.count(name) > 1] == []
