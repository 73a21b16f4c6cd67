"""Reads the compiled CUDA kernels, which needs no GPU."""

import collections
import functools
import os
import re
import shutil
import subprocess
import sysconfig

import pytest

from jaxops._core import native
from tests.support import ROOT

SEARCHED = os.pathsep.join([sysconfig.get_path("purelib") + "/nvidia/cu13/bin", os.environ["PATH"]])
CUOBJDUMP = shutil.which("cuobjdump", path=SEARCHED)
KERNELS = {
    name
    for path in (ROOT / "xla_ffi/cuda").rglob("*.cu*")
    for name in re.findall(r"__global__[^;{]*?(\w+)_kernel\(", path.read_text())
}

# A thread's registers limit the blocks that a multiprocessor holds at once, and so the loads that
# are in flight. Each ceiling is for a kernel's largest instance, on any architecture.
MOST_REGISTERS = {
    "add_slots": 48,
    "assignment": 88,
    "binned_fold": 128,
    "crop_interleaved": 72,
    "crop_planar": 40,
    "decode": 144,
    "encode_rle": 128,
    "fold": 128,
    "mask_head": 255,
    "nms": 64,
    "nms_compare": 80,
    "nms_decide": 64,
    "nms_keys": 48,
    "nms_rank": 104,
    "nms_rank_few": 56,
    "paste_labels": 96,
    "paste_planes": 96,
    "probe": 16,
    "remap": 56,
    "remap_elements": 56,
    "roi_align": 128,
    "roi_align_hits": 40,
    "roi_align_table": 72,
    "roi_align_transpose": 128,
    "sample": 96,
    "sample_factors": 112,
    "sample_keys": 32,
    "sample_records": 72,
    "sample_runs": 80,
    "sample_tiers": 64,
    "sample_value": 80,
    "sort_count": 40,
    "sort_move": 64,
    "sort_scan": 40,
    "tally_edges": 88,
    "update": 32,
}

pytestmark = pytest.mark.skipif(
    not (native.cuda and CUOBJDUMP), reason="needs a CUDA build and cuobjdump"
)


def dump(*options):
    command = [CUOBJDUMP, *options, native.cuda.__file__]
    return subprocess.check_output(command, text=True, env={**os.environ, "PATH": SEARCHED})


def family(symbol):
    return re.search(r"\d([a-z_]+)_kernel[IE]", symbol)[1]


@functools.cache
def instructions():
    """For each family of kernels, the symbol and the SASS of each instance."""
    families = collections.defaultdict(list)
    # Blackwell's code is assembled from the PTX of sm_90.
    listing = "".join(dump("-sass", "-arch", f"sm_{number}") for number in (75, 80, 90))
    for part in listing.split("Function : ")[1:]:
        families[family(part.split()[0])].append((part.split()[0], part))
    return families


@functools.cache
def resources():
    """Each instance's symbol, registers, and bytes of stack and of local memory."""
    pattern = r"Function (\S+):\s+REG:(\d+) STACK:(\d+) SHARED:\d+ LOCAL:(\d+)"
    return [
        (symbol, *map(int, sizes)) for symbol, *sizes in re.findall(pattern, dump("-res-usage"))
    ]


def test_built_for_turing_ampere_hopper_blackwell_and_later():
    """With nvcc 12.8 or later, which is the first that has Blackwell."""
    assert set(re.findall(r"sm_(\d+)\.cubin", dump("-lelf"))) >= {"75", "80", "90", "100", "120"}
    assert "sm_90.ptx" in dump("-lptx")


def test_no_spills_and_no_local_memory():
    assert {family(symbol) for symbol, *_ in resources()} == KERNELS
    assert [symbol for symbol, _, stack, local in resources() if stack or local] == []


@pytest.mark.parametrize("name", sorted(KERNELS))
def test_registers(name):
    used = max(registers for symbol, registers, *_ in resources() if family(symbol) == name)
    assert used <= MOST_REGISTERS[name]


@pytest.mark.parametrize(
    ("name", "instance"),
    [
        ("roi_align_transpose", "kernelIfiLi"),
        *((f"sample{part}", r"kernelIff?NS0_4PathILb1") for part in ("", "_factors", "_value")),
    ],
)
def test_float32_with_narrow_offsets_leaves_room_for_half_the_warps(name, instance):
    used = [
        n for symbol, n, *_ in resources() if family(symbol) == name and re.search(instance, symbol)
    ]
    assert used and max(used) <= 64


def test_copy_paths_move_128_bits_and_never_divide():
    for name in ("crop_planar", "crop_interleaved", "remap", "remap_elements", "fold", "update"):
        for symbol, sass in instructions()[name]:
            # Integer division starts from a floating-point reciprocal, at either width.
            assert "MUFU.RCP" not in sass, symbol
            is_narrow = "Li1E" in symbol or (name == "update" and "Bits128" not in symbol)
            assert is_narrow or (
                re.search(r"LDG\S*\.128", sass) and re.search(r"STG\S*\.128", sass)
            ), symbol
    assert not any("MUFU.RCP" in sass for _, sass in instructions()["binned_fold"])


def test_the_only_atomics_count_in_shared_memory():
    """An integer sum is the same in any order. BAR.RED is a barrier with a vote."""
    found = {
        (name, atomic)
        for name, instances in instructions().items()
        for _, sass in instances
        for atomic in re.findall(r"\s((?:ATOM|RED)[GS]?\.\w+)", sass)
    }
    assert {name for name, _ in found} == {"sort_count", "sort_move"}
    assert {atomic for _, atomic in found} <= {"ATOMS.ADD", "ATOMS.POPC"}
