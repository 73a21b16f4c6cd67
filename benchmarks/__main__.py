"""Runs benchmark suites, prints their tables, and writes JSON and plots."""

import argparse
import json
import os
import pathlib
import platform
import re
from typing import Any

# PyTorch's threads would otherwise spin on after its turn, and slow the next contender.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# JAX would otherwise take three quarters of a GPU that PyTorch needs too.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import numpy as np
import torch

import jaxops
from benchmarks import (
    detection,
    floors,
    fusion,
    mask_head,
    models,
    movement,
    overhead,
    report,
    sweep,
    timing,
)
from benchmarks.boxes import Boxes
from benchmarks.peers import Settings
from examples.coco import CocoError

SUITES = {
    "movement": movement.workloads,
    "head": mask_head.workloads,
    "coverage": mask_head.coverage_workloads,
    "detection": detection.workloads,
    "coco": detection.coco_workloads,
    "models": models.workloads,
    "fusion": fusion.workloads,
    "overhead": overhead.workloads,
    "layouts": sweep.layout_workloads,
    "sizes": sweep.size_workloads,
}


def _machine() -> dict[str, Any]:
    huge_pages = pathlib.Path("/sys/kernel/mm/transparent_hugepage/enabled")
    return {
        "device": jax.devices()[0].device_kind,
        "architecture": platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "transparent_huge_pages": huge_pages.read_text().strip() if huge_pages.exists() else None,
        **{module.__name__: module.__version__ for module in (jax, torch, np)},
        "jaxops": jaxops.build_info(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--coco", type=pathlib.Path, help="take boxes from this annotation file")
    parser.add_argument("--match", default="", help="time only workloads that match this regex")
    parser.add_argument("--seconds", type=float, default=1, help="for each workload, at least")
    parser.add_argument("--no-torch-compile", action="store_true")
    parser.add_argument("--out", type=pathlib.Path, default=pathlib.Path("build/bench"))
    options = parser.parse_args()

    try:
        settings = Settings(Boxes(options.coco), not options.no_torch_compile)
    except CocoError as error:
        parser.error(str(error))
    options.out.mkdir(parents=True, exist_ok=True)
    machine, results = _machine(), dict[str, list[report.Row]]()
    print(machine, "\nTimes are medians in ms, with half the interquartile range.")
    for suite in options.suites:
        chosen = (w for w in SUITES[suite](settings) if re.search(options.match, w.name))
        results[suite] = rows = [timing.measure(workload, options.seconds) for workload in chosen]
        for row in rows:
            row["floor_ms"] = floors.floor_ms(row["bytes_moved"], row["flops"])
        print(f"\n## {suite}\n{report.table(rows)}", flush=True)
        (options.out / "results.json").write_text(
            json.dumps({"machine": machine, **results}, indent=1)
        )

    if headline := results.get("movement", []) + results.get("head", []):
        report.plot_speed_ups(headline, options.out / "speed-ups.png")
    if results.get("coverage"):
        report.plot_coverage(results["coverage"], options.out / "coverage.png")
    missed = [
        line for rows in results.values() for row in rows for line in report.missed_goals(row)
    ]
    print(f"\nGoals missed: {len(missed)}", *missed, f"Written to {options.out}", sep="\n")


if __name__ == "__main__":
    main()
