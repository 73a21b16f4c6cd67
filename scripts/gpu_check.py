"""Everything that needs a real GPU, with no network and no installs.

This Python must already have jax with its CUDA plugin, scikit-build-core, nanobind, pytest and
PyTorch. Output is shown as it comes, and kept with the figures in one folder.
"""

import argparse
import os
import pathlib
import shutil
import subprocess
import sys
import time
from typing import NamedTuple, TextIO

SITE = pathlib.Path("build/gpu/site").resolve()

# The tests keep their programs here too.
COMPILATION_CACHE = pathlib.Path("build/compiled").resolve()

# What compute-sanitizer says where it cannot attach, as on some virtual GPUs.
NOT_SUPPORTED = "Device not supported"

# For each command, its stages and their seconds. A stage also has whatever time the earlier ones
# left. The totals leave room for a command to end within ten minutes.
COMMANDS = {
    "check": {
        "build": 130,
        "self-check": 100,
        "memcheck": 40,
        "racecheck": 50,
        "synccheck": 30,
        "suite": 210,
    },
    "bench": {"build": 130, "benchmarks": 430},
}


class Stage(NamedTuple):
    command: list[str]
    environment: dict[str, str]


def stages(report: pathlib.Path, capability: str | None) -> dict[str, Stage]:
    """`capability` is the GPU's, or None for a rehearsal on the CPU."""
    python = [sys.executable, "-m"]
    build = "pip install --verbose --no-index --no-build-isolation --no-deps --upgrade"
    build += " --config-settings=build-dir=build/gpu/package"
    suite = "pytest --quick -q -n auto --maxprocesses 12 --instant-failures --kernels-first"
    bench = "benchmarks --suites sampling resizing regions detection movement head coco matching"
    bench += " objects annotations large --seconds 0.2 --no-torch-compile"
    sanitizer = "compute-sanitizer --error-exitcode 1 --report-api-errors no"
    sanitizer += " --kernel-name kns=jaxops --tool"
    for_this_gpu = {
        "JAXOPS_CUDA": "ON",
        # Other architectures would only lengthen the build.
        "JAXOPS_CUDA_ARCHITECTURES": (capability or "9.0").replace(".", ""),
        # The sanitizers can then name the line of a fault.
        "CUDAFLAGS": f"{os.environ.get('CUDAFLAGS', '')} -lineinfo",
    }
    # XLA's own allocator would hide an overrun inside its pool.
    unpooled = {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}
    kernels = [*python, "jaxops", "--kernels-only"]
    return {
        "build": Stage([*python, *build.split(), "--target", str(SITE), "."], for_this_gpu),
        "self-check": Stage([*python, "jaxops"], {}),
        **{
            # With no driver the sanitizer cannot start a program, so a rehearsal runs it bare.
            tool: Stage([*sanitizer.split(), tool, *kernels] if capability else kernels, unpooled)
            for tool in ("memcheck", "racecheck", "synccheck")
        },
        "suite": Stage([*python, *suite.split()], {}),
        "benchmarks": Stage([*python, *bench.split(), "--out", str(report)], {}),
    }


def run(stage: Stage, log: TextIO, seconds: float) -> str:
    if not shutil.which(stage.command[0]):
        return f"not run: there is no {stage.command[0]}"
    environment = {
        **os.environ,
        "PYTHONPATH": str(SITE),
        "PYTHONUNBUFFERED": "1",
        "JAX_COMPILATION_CACHE_DIR": str(COMPILATION_CACHE),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        **stage.environment,
    }
    is_supported = True
    with subprocess.Popen(
        ["timeout", "--kill-after=5", str(seconds), *stage.command],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            print(line, end="", flush=True, file=log)
            is_supported &= NOT_SUPPORTED not in line
    if stage.command[0] == "compute-sanitizer" and not is_supported:
        return f"not run: {NOT_SUPPORTED}"
    return {0: "passed", 124: "FAILED: out of time"}.get(process.returncode, "FAILED")


def find_gpu() -> str:
    """In another process, so that this one holds none of the device's memory."""
    script = "import jax; print(jax.devices('cuda')[0].compute_capability)"
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if found.returncode:
        sys.exit(f"{found.stderr}JAX in {sys.executable} finds no CUDA GPU")
    return found.stdout.split()[-1]


def parse_options() -> tuple[argparse.Namespace, list[str]]:
    """Returns this script's options, and those that it passes on to the benchmarks."""
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, limits in COMMANDS.items():
        add = commands.add_parser(name, prog=f"make gpu-{name}", description=__doc__).add_argument
        add("--stages", nargs="+", choices=limits, default=list(limits))
        add("--report", type=pathlib.Path, default=pathlib.Path("build/gpu/report"))
        add("--patience", type=float, default=1, help="multiplies the time limits")
        add("--rehearse", action="store_true", help="run on the CPU, with no GPU")
    options, others = parser.parse_known_args()
    if others and options.command != "bench":
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    return options, others


def main() -> int:
    options, for_benchmarks = parse_options()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    plan = stages(options.report, None if options.rehearse else find_gpu())
    plan["benchmarks"].command.extend(for_benchmarks)
    options.report.mkdir(parents=True, exist_ok=True)
    summary = (
        ["A rehearsal: nothing ran on a GPU, or under a sanitizer"] if options.rehearse else []
    )
    deadline = time.monotonic()
    with (options.report / f"{options.command}.log").open("w") as log:
        for name, seconds in COMMANDS[options.command].items():
            deadline += seconds * options.patience
            if name not in options.stages:
                continue
            began = time.monotonic()
            outcome = run(plan[name], log, max(deadline - began, 1))
            summary.append(f"{name}: {outcome} ({time.monotonic() - began:.0f} s)")
            for file in (sys.stdout, log):
                print(f"gpu-{options.command}: {summary[-1]}", flush=True, file=file)
            (options.report / f"{options.command}.txt").write_text("\n".join(summary) + "\n")
            if name == "build" and outcome != "passed":
                break
    print("", *summary, f"Logs and figures are in {options.report}", sep="\n")
    return any("FAILED" in line for line in summary)


if __name__ == "__main__":
    sys.exit(main())
