"""The driver of `make gpu-check`, with a stand-in for compute-sanitizer."""

import os
import re

import pytest

from scripts.gpu_check import COMMANDS
from tests.support import run_python

SANITIZERS = ["memcheck", "racecheck", "synccheck"]


@pytest.mark.parametrize(
    ("says", "status", "outcome"),
    [
        (
            "Error: Device not supported. Please refer to the manual",
            1,
            "not run: Device not supported",
        ),
        ("Invalid __global__ read of size 4 bytes", 1, "FAILED"),
        ("ERROR SUMMARY: 0 errors", 0, "passed"),
    ],
)
def test_the_sanitizer_stages(tmp_path, says, status, outcome):
    tool, report = tmp_path / "compute-sanitizer", tmp_path / "report"
    tool.write_text(f"#!/bin/sh\necho '========= {says}'\nexit {status}\n")
    tool.chmod(0o755)
    options = ["check", "--rehearse", "--stages", *SANITIZERS, "--report"]
    finished = run_python(
        "scripts/gpu_check.py", *options, report, PATH=f"{tmp_path}:{os.environ['PATH']}"
    )
    assert finished.returncode == (outcome == "FAILED") and says in finished.stdout
    for stage in SANITIZERS:
        assert f"{stage}: {outcome} (" in (report / "check.txt").read_text()
    assert (report / "check.log").read_text().count(says) == len(SANITIZERS)


def test_a_stage_that_hangs_leaves_the_next_its_time(tmp_path):
    tool = tmp_path / "compute-sanitizer"
    tool.write_text('#!/bin/sh\ncase "$*" in *memcheck*) exec sleep 100;; esac\n')
    tool.chmod(0o755)
    options = ["check", "--rehearse", "--patience", 0.005, "--stages", *SANITIZERS, "--report"]
    run_python("scripts/gpu_check.py", *options, tmp_path, PATH=f"{tmp_path}:{os.environ['PATH']}")
    outcomes = re.findall(r"check: (.*) \(", (tmp_path / "check.txt").read_text())
    assert outcomes == ["FAILED: out of time", "passed", "passed"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_fits_ten_minutes(command):
    assert sum(COMMANDS[command].values()) <= 570


def test_it_fails_without_a_gpu():
    finished = run_python("scripts/gpu_check.py", "check", JAX_PLATFORMS="cpu")
    assert finished.returncode == 1 and "finds no CUDA GPU" in finished.stderr


def test_pytest_starts_beside_a_benchmark_plugin_that_warns(tmp_path):
    """A stand-in for pytest-benchmark, which does so under xdist. Warnings are errors here."""
    (tmp_path / "noisy.py").write_text(
        "import warnings\ndef pytest_configure(): warnings.warn('xdist')"
    )
    (folder := tmp_path / "noisy-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: noisy\nVersion: 1\n")
    (folder / "entry_points.txt").write_text("[pytest11]\nbenchmark = noisy\n")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    finished = run_python(
        "-m", "pytest", "--noconftest", "--co", "tests/movement/test_shapes.py", PYTHONPATH=path
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
