"""Loading the compiled module, and the settings that it reads."""

import re

import jax
import pytest

import jaxops
from jaxops.__main__ import _count_failures
from jaxops._arguments.implementation import chosen_implementation
from jaxops._core import native
from jaxops._ops import self_check
from tests.catalog import ONLY_STORED
from tests.cuda_on_host import lowered_as_for_cuda
from tests.lowering import calls, lowered
from tests.support import ROOT, python_output, run_python


@pytest.mark.exhaustive
def test_self_check_in_the_baseline_instruction_set_without_huge_pages():
    report = python_output("-m", "jaxops", JAXOPS_CPU_ISA="baseline", JAXOPS_HUGE_PAGES="0")
    assert "cpu_isa: baseline" in report and "huge_pages: False" in report
    assert f"version: {jaxops.__version__}" in report
    verdicts = re.findall(r"^\S+:\d+: .*: (\w+)", report, re.MULTILINE)
    assert len(verdicts) >= 9 and set(verdicts) == {"ok"}


def test_the_settings_reach_the_module():
    script = "import jaxops; info = jaxops.build_info(); print(info['cpu_isa'], info['huge_pages'])"
    output = python_output("-c", script, JAXOPS_CPU_ISA="baseline", JAXOPS_HUGE_PAGES="0")
    assert output == "baseline False\n"


def test_an_unknown_instruction_set_is_named():
    assert (
        "JAXOPS_CPU_ISA must be one of baseline"
        in run_python("-c", "import jaxops", JAXOPS_CPU_ISA="mmx").stderr
    )


def test_a_missing_module_is_a_clear_error():
    with pytest.raises(ImportError, match=r"cannot load its compiled module _absent.*Reinstall"):
        native._load("_absent")


def test_a_stale_module_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(native, "__version__", "99")
    message = f"jaxops 99 found a stale compiled module, built for {jaxops.__version__}"
    with pytest.raises(ImportError, match=message):
        native._load("_cpu")


def test_the_self_check_reaches_every_target_in_use():
    checks, x = self_check.all_checks().values(), self_check.example_image()

    def reached():
        return set(calls(lowered(lambda x: [check(x) for check in checks], x)))

    with lowered_as_for_cuda():
        on_cuda = reached()
    assert on_cuda | reached() == set(native.cpu.handlers) - ONLY_STORED


@pytest.mark.parametrize("kernels_only", [False, True])
def test_the_self_check_names_what_fails_and_goes_on(monkeypatch, capsys, kernels_only):
    def refused(x):
        raise ValueError("no")

    def differs(x):
        return x + (chosen_implementation("", None) == "ffi")

    checks = {"a": refused, "b": differs, "c": lambda x: jaxops.pad(x, (1, 1))}
    monkeypatch.setattr(self_check, "all_checks", lambda: checks)
    assert _count_failures(jax.devices()[0], kernels_only) == (1 if kernels_only else 2)
    outcomes = [line.split(": ", 2)[2] for line in capsys.readouterr().out.splitlines()]
    assert outcomes == ["FAILED: no", *(["ran", "ran"] if kernels_only else ["WRONG", "ok"])]


def test_only_public_jax_is_used():
    assert not [path for path in (ROOT / "jaxops").rglob("*.py") if "jax._src" in path.read_text()]
