"""What XLA's GPU compiler makes of the workloads for an H100. Nothing is run on a GPU.

It needs jax 0.11.2 or later with its CUDA plugin, and a build with the CUDA kernels.
"""

import itertools
import pathlib
import re
from typing import Any

import jax

import jaxops
from benchmarks import detection, mask_head, movement, publish, regions, report
from benchmarks.boxes import Boxes
from benchmarks.peers import Settings
from benchmarks.timing import Workload
from tests.gpu_compiler.compiler import Program

OUT = pathlib.Path("build/bench/gpu_compiler.json")
CHOSEN = "|".join(
    [*(row for _, row, _ in publish.HEADLINES), "assemble", "paste", "encode_rle", "YOLO-seg"]
)


def _row(workload: Workload) -> report.Row:
    row: dict[str, Any] = {"name": workload.name}
    for name, contender in workload.contenders.items():
        if contender.source is None or name in report.PEERS:
            continue
        function, arguments, implementation = contender.source
        with jaxops.use_implementation(implementation):
            program = Program(function, *arguments)
        row[name] = {
            "launches": len(program.launches),
            "loops": "while" in program.launches,
            "temporary_bytes": program.temporary_bytes,
        }
    return row


def main() -> None:
    settings = Settings(Boxes(None), compile_torch=False)
    suites = [m.workloads for m in (mask_head, regions, detection, movement)]
    workloads = itertools.chain(*(suite(settings) for suite in [*suites, detection.coco_workloads]))
    rows = [_row(workload) for workload in workloads if re.match(CHOSEN, workload.name)]
    results = {publish.COMPILED: rows, "GPU compiler": {"jax": jax.__version__}}
    OUT.parent.mkdir(parents=True, exist_ok=True)
    OUT.write_text(publish.dumped(results))
    print(publish.TABLES["compiled"](results), f"Written to {OUT}", sep="\n")


if __name__ == "__main__":
    main()
