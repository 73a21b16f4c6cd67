"""Runs benchmark suites, prints their tables, and writes the results as JSON."""

import argparse
import ctypes
import json
import os
import pathlib
import platform
import re
import subprocess
import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from typing import Any

# PyTorch's threads would otherwise spin on after its turn, and slow the next contender.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# JAX would otherwise take three quarters of a GPU that PyTorch needs too.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax

import jaxops
from benchmarks import peers, publish, report, tables, timing, training
from benchmarks.boxes import Boxes
from benchmarks.peers import Settings
from benchmarks.suites import ON_REQUEST, SUITES
from examples.coco import CocoError

_PR_SET_THP_DISABLE = 41


def _setting(path: str, pattern: str) -> str | None:
    file = pathlib.Path(path)
    found = file.exists() and re.search(pattern, file.read_text())
    return found[1] if found else None


def _machine() -> dict[str, Any]:
    return {
        "device": jax.devices()[0].device_kind,
        "processor": _setting("/proc/cpuinfo", r"model name\s*: (.*)") or platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "transparent_huge_pages": _setting(
            "/sys/kernel/mm/transparent_hugepage/enabled", r"\[(\w+)"
        ),
        "versions": peers.versions(),
        "jaxops": jaxops.build_info(),
        "missing_peers": peers.missing(),
    }


def _options() -> tuple[argparse.Namespace, Settings]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--headline", action="store_true", help="only the README's figures")
    parser.add_argument("--suites", nargs="+", choices=SUITES | ON_REQUEST)
    parser.add_argument("--coco", type=pathlib.Path, help="take boxes from this annotation file")
    parser.add_argument("--match", default="", help="time only workloads that match this regex")
    parser.add_argument("--seconds", type=float, default=1, help="for each workload, at least")
    parser.add_argument("--no-torch-compile", action="store_true")
    parser.add_argument("--no-huge-pages", action="store_true", help="for any contender")
    parser.add_argument("--out", type=pathlib.Path, default=pathlib.Path("build/bench"))
    options = parser.parse_args()
    try:
        return options, Settings(Boxes(options.coco), not options.no_torch_compile)
    except CocoError as error:
        parser.error(str(error))


def _with_huge_pages_for(who: str, out: pathlib.Path) -> list[report.Row]:
    """In a process of its own, since glibc reads its setting at start-up."""
    command = [sys.executable, "-m", "benchmarks", *sys.argv[1:], "--out", str(out / who)]
    command += ["--headline", "--suites", *tables.LARGE_RESULTS]
    if who == "neither":
        command.append("--no-huge-pages")
    tunables = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"} if who == "both" else {}
    print(f"\n# With huge pages for {who}", flush=True)
    subprocess.run(command, env=os.environ | tunables, check=True)
    results = json.loads((out / who / "results.json").read_text())
    return [row for suite in tables.LARGE_RESULTS for row in results[suite]]


def _measured(
    suite: str, workloads: Iterable[timing.Workload], seconds: float
) -> Iterator[report.Row | str]:
    """Yields each workload's row as it ends, or its name if it fails."""
    try:
        for workload in workloads:
            try:
                yield timing.measure(workload, seconds, peers.fill)
            except Exception:
                traceback.print_exc()
                yield workload.name
    except Exception:
        traceback.print_exc()
        yield f"setting up the rest of {suite}"


def main() -> None:
    began = time.perf_counter()
    options, settings = _options()
    if options.no_huge_pages:
        ctypes.CDLL(None).prctl(_PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    in_readme = tables.OPERATIONS | tables.STEPS
    suites = options.suites or list(in_readme if options.headline else SUITES)
    is_whole = not (options.suites or options.match)
    headlines = {name for names in in_readme.values() for name in names}

    def is_chosen(workload: timing.Workload) -> bool:
        matches = re.search(options.match, f"{workload.name}, {workload.detail}") is not None
        return matches and (workload.name in headlines or not options.headline)

    options.out.mkdir(parents=True, exist_ok=True)
    results: report.Results = {"machine": _machine()}
    print(results["machine"], "\nTimes are medians, with half the interquartile range.")

    def keep(name: str, rows: list[report.Row]) -> None:
        results[name] = rows
        (options.out / "results.json").write_text(publish.dumped(results))

    for suite in suites:
        print(f"\n## {suite}, after {(time.perf_counter() - began) / 60:.1f} min", flush=True)
        rows: list[report.Row] = []
        chosen = filter(is_chosen, (SUITES | ON_REQUEST)[suite](settings))
        for row in _measured(suite, chosen, options.seconds):
            if isinstance(row, str):
                keep("failures", [*results.get("failures", []), {"name": row}])
            else:
                rows.append(row)
                keep(suite, rows)
        print(report.table(rows), flush=True)
        keep(suite, rows)
    if failures := [row["name"] for row in results.get("failures", [])]:
        sys.exit(f"These failed, and the rest is in {options.out}: {'; '.join(failures)}")
    if is_whole:
        for who, name in tables.HUGE_PAGES.items():
            keep(name, _with_huge_pages_for(who, options.out))
        for name in ("huge pages", "headline", "headline steps"):
            print(f"\n{tables.TABLES[name](results)}", flush=True)
    if is_whole and not options.headline:
        keep("training", training.rows(options.out))
    print(f"Written to {options.out} after {(time.perf_counter() - began) / 60:.1f} min")


if __name__ == "__main__":
    main()
