"""Counts the work of the CUDA kernels while their source runs on the host, into a JSON file."""

import json
import pathlib
import sys
from collections.abc import Iterator

from benchmarks.boxes import Boxes
from benchmarks.peers import Settings
from benchmarks.report import Row
from benchmarks.suites import SUITES
from tests.cuda_on_host import counted_launches

# For each suite, the names of the workloads to count.
COUNTED = {
    "movement": ["gradient of 40000 3x3 patches of [2048, 2048, 3]"],
    "regions": ["gradient of roi_align, 512 clustered boxes to 7x7"],
    "targets": ["roi_align, mask targets for 512 boxes from 70 masks of 800x800"],
    "detection": [
        "nms, 5,250 of 8,400 boxes",
        "nms, 10,000 proposals",
        "paste_masks, 100 of 28x28 to 640x640",
    ],
    "coco": ["encode_rle, 100 of 640x640"],
    "sampling": [
        "deformable_attention, encoder",
        "deformable_attention, encoder, with gradients",
        "deformable_attention, decoder",
        "grid_sample, a warp of 8 images of 512x512x3, with gradients",
    ],
    "matching": [
        "linear_assignment, 48 of 300x100, about 8 columns valid",
        "linear_assignment, one of 1000x1000",
    ],
}


def rows() -> Iterator[Row]:
    for suite, names in COUNTED.items():
        workloads = SUITES[suite](Settings(Boxes(None), compile_torch=False))
        sources = {workload.name: workload.contenders["jaxops"].source for workload in workloads}
        for name in names:
            source = sources[name]
            assert source
            launches = counted_launches(source[0], *source[1])
            yield {
                "name": name,
                "launches": len(launches),
                "blocks": max(launch.blocks for launch in launches),
                "chain": sum(launch.chain for launch in launches),
            }


if __name__ == "__main__":
    pathlib.Path(sys.argv[1]).write_text(json.dumps(list(rows())))
