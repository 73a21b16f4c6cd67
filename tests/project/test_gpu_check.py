"""The driver of `make gpu-check`, with a stand-in for compute-sanitizer."""

import os
import re

import pytest

from scripts import gpu_check
from tests.support import run_python

SANITIZERS = ["memcheck", "racecheck", "synccheck"]


@pytest.fixture
def sanitize(tmp_path, monkeypatch):
    """Runs the sanitizers' stages as if there were a GPU, with a shell script for the tool."""

    def run(script, *options):
        (tool := tmp_path / "compute-sanitizer").write_text(f"#!/bin/sh\n{script}\n")
        tool.chmod(0o755)
        monkeypatch.setattr(gpu_check, "find_gpu", lambda: "9.0")
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        arguments = ["check", *options, "--report", str(tmp_path), "--stages", *SANITIZERS]
        monkeypatch.setattr("sys.argv", ["gpu_check", *arguments])
        failed = gpu_check.main()
        return failed, re.findall(r"check: (.*) \(", (tmp_path / "check.txt").read_text())

    return run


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
def test_the_sanitizer_stages(sanitize, tmp_path, says, status, outcome):
    failed, outcomes = sanitize(f"echo '========= {says}'; exit {status}")
    assert failed == (outcome == "FAILED") and outcomes == [outcome] * len(SANITIZERS)
    assert (tmp_path / "check.log").read_text().count(says) == len(SANITIZERS)


def test_a_stage_that_hangs_leaves_the_next_its_time(sanitize):
    _, outcomes = sanitize('case "$*" in *memcheck*) exec sleep 100;; esac', "--patience", "0.005")
    assert outcomes == ["FAILED: out of time", "passed", "passed"]


@pytest.mark.parametrize("command", gpu_check.COMMANDS)
def test_each_command_fits_ten_minutes(command):
    assert sum(gpu_check.COMMANDS[command].values()) <= 570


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
