"""Everything that needs a real GPU, with no network and no installs.

This Python must already have jax with its CUDA plugin, scikit-build-core, nanobind, and the test
and bench extras. Output is shown as it comes, and kept with the figures in one folder.
"""

import argparse
import os
import pathlib
import shutil
import subprocess
import sys
import time
from typing import NamedTuple

SITE = pathlib.Path("build/gpu/site").resolve()

# What compute-sanitizer says where it cannot attach, as on some virtual GPUs.
NOT_SUPPORTED = "Device not supported"


class Stage(NamedTuple):
    seconds: int
    command: list[str]
    environment: dict[str, str]


def stages(report: pathlib.Path, capability: str | None) -> dict[str, Stage]:
    """`capability` is the GPU's, or None for a rehearsal on the CPU."""
    python = [sys.executable, "-m"]
    build = "pip install --verbose --no-index --no-build-isolation --no-deps --upgrade"
    build += " --config-settings=build-dir=build/gpu/package"
    suite = "pytest --quick -q -n auto --maxprocesses 12 --instant-failures"
    bench = "benchmarks --suites sampling regions detection coco head movement matching"
    bench += " --seconds 0.2 --no-torch-compile"
    sanitizer = (
        "compute-sanitizer --error-exitcode 1 --report-api-errors no --kernel-name kns=jaxops"
    )
    # Other architectures would only lengthen the build.
    for_this_gpu = {
        "JAXOPS_CUDA": "ON",
        "JAXOPS_CUDA_ARCHITECTURES": (capability or "9.0").replace(".", ""),
    }
    # XLA's own allocator would hide an overrun inside its pool.
    unpooled = {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}
    return {
        "build": Stage(110, [*python, *build.split(), "--target", str(SITE), "."], for_this_gpu),
        "self-check": Stage(40, [*python, "jaxops"], {}),
        "suite": Stage(200, [*python, *suite.split()], {}),
        **{
            tool: Stage(60, [*sanitizer.split(), "--tool", tool, *python, "jaxops"], unpooled)
            for tool in ("memcheck", "racecheck")
        },
        "benchmarks": Stage(120, [*python, *bench.split(), "--out", str(report)], {}),
    }


def run(stage: Stage, log: pathlib.Path, patience: float) -> str:
    if not shutil.which(stage.command[0]):
        return f"not run: there is no {stage.command[0]}"
    environment = {**os.environ, "PYTHONPATH": str(SITE), "PYTHONUNBUFFERED": "1"}
    with (
        log.open("w") as kept,
        subprocess.Popen(
            ["timeout", "--kill-after=5", str(stage.seconds * patience), *stage.command],
            env=environment | stage.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process,
    ):
        for line in process.stdout or ():
            print(line, end="", flush=True)
            print(line, end="", flush=True, file=kept)
    if stage.command[0] == "compute-sanitizer" and NOT_SUPPORTED in log.read_text():
        return f"not run: {NOT_SUPPORTED}"
    return {0: "passed", 124: "FAILED: out of time"}.get(process.returncode, "FAILED")


def find_gpu() -> str:
    """In another process, so that this one holds none of the device's memory."""
    script = "import jax; print(jax.devices('cuda')[0].compute_capability)"
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if found.returncode:
        sys.exit(f"{found.stderr}gpu-check: JAX in {sys.executable} finds no CUDA GPU")
    return found.stdout.split()[-1]


def main() -> int:
    names = list(stages(pathlib.Path(), None))
    parser = argparse.ArgumentParser(prog="make gpu-check", description=__doc__)
    parser.add_argument("--stages", nargs="+", choices=names, default=names)
    parser.add_argument("--report", type=pathlib.Path, default=pathlib.Path("build/gpu/report"))
    parser.add_argument("--patience", type=float, default=1, help="multiplies the time limits")
    parser.add_argument("--rehearse", action="store_true", help="run on the CPU, with no GPU")
    options, for_benchmarks = parser.parse_known_args()

    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    plan = stages(options.report, None if options.rehearse else find_gpu())
    plan["benchmarks"].command.extend(for_benchmarks)
    options.report.mkdir(parents=True, exist_ok=True)
    summary = ["A rehearsal: nothing ran on a GPU"] if options.rehearse else []
    for name in (name for name in names if name in options.stages):
        began = time.monotonic()
        outcome = run(plan[name], options.report / f"{name}.log", options.patience)
        summary.append(f"{name}: {outcome} ({time.monotonic() - began:.0f} s)")
        print(f"gpu-check: {summary[-1]}", flush=True)
        (options.report / "summary.txt").write_text("\n".join(summary) + "\n")
        if name == "build" and outcome != "passed":
            break
    print("", *summary, f"Logs and figures are in {options.report}", sep="\n")
    return any("FAILED" in line for line in summary)


if __name__ == "__main__":
    sys.exit(main())
