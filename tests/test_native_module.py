"""Loading the compiled module, and the settings that it reads."""

import re
import shutil

import pytest

import jaxops
from jaxops._primitives import native
from tests.support import ROOT, python_output, run_python


def test_self_check_in_the_baseline_instruction_set_without_huge_pages():
    report = python_output("-m", "jaxops", JAXOPS_CPU_ISA="baseline", JAXOPS_HUGE_PAGES="0")
    assert "cpu_isa: baseline" in report and "huge_pages: False" in report
    assert f"version: {jaxops.__version__}" in report
    verdicts = re.findall(r"^\S+:\d+: .*: (\w+)", report, re.MULTILINE)
    assert len(verdicts) >= 9 and set(verdicts) == {"ok"}


def test_an_unknown_instruction_set_is_named():
    assert (
        "JAXOPS_CPU_ISA must be one of baseline"
        in run_python("-c", "import jaxops", JAXOPS_CPU_ISA="mmx").stderr
    )


def test_a_missing_module_is_a_clear_error():
    with pytest.raises(ImportError, match=r"cannot load its compiled module _absent.*Reinstall"):
        native._load("_absent")


def test_a_stale_module_is_a_clear_error(tmp_path):
    shutil.copytree(ROOT / "jaxops", tmp_path / "jaxops")
    (tmp_path / "jaxops/_version.py").write_text('__version__ = "99"')
    message = run_python("-c", "import jaxops", cwd=tmp_path).stderr
    assert f"jaxops 99 found a stale compiled module, built for {jaxops.__version__}" in message


def test_only_public_jax_is_used():
    assert not [path for path in (ROOT / "jaxops").rglob("*.py") if "jax._src" in path.read_text()]
