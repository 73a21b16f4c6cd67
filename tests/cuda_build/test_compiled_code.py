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
# Each kernel's name, and whether its launch bounds say how many blocks must fit a multiprocessor.
KERNELS = {
    name: bool(re.match(r"\w+,", bounds))
    for path in (ROOT / "xla_ffi/cuda").rglob("*.cu*")
    for bounds, name in re.findall(
        r"__global__ void (?:__launch_bounds__\(([^;{]*?))?(\w+)_kernel\(", path.read_text()
    )
}

# A thread's registers limit the blocks that a multiprocessor holds at once, and so the loads that
# are in flight. Each ceiling is for a kernel's largest instance, on any architecture. A kernel has
# none if it uses all that its launch bounds allow, since more would then show as a spill.
MOST_REGISTERS = {
    "add_slots": 48,
    "assignment": 88,
    "crop_interleaved": 72,
    "crop_planar": 40,
    "decode": 144,
    "nms": 64,
    "nms_compare": 80,
    "nms_keys": 48,
    "nms_rank": 104,
    "nms_rank_few": 56,
    "paste_labels": 96,
    "paste_planes": 96,
    "probe": 16,
    "remap": 56,
    "remap_elements": 56,
    "roi_align_hits": 40,
    "roi_align_table": 72,
    "sample": 96,
    "sample_factors": 112,
    "sample_keys": 32,
    "sample_records": 72,
    "sample_runs": 80,
    "sample_tiers": 64,
    "sample_value": 80,
    "sort_count": 40,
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
    built = set(re.findall(r"(sm_\d\d)\.cubin", dump("-lelf")))
    listing = "".join(dump("-sass", "-arch", architecture) for architecture in built)
    for part in listing.split("Function : ")[1:]:
        families[family(part.split()[0])].append((part.split()[0], part))
    return dict(families)


@functools.cache
def resources():
    """Each instance's symbol, registers, and bytes of stack and of local memory."""
    pattern = r"Function (\S+):\s+REG:(\d+) STACK:(\d+) SHARED:\d+ LOCAL:(\d+)"
    return [
        (symbol, *map(int, sizes)) for symbol, *sizes in re.findall(pattern, dump("-res-usage"))
    ]


@pytest.mark.exhaustive
def test_built_for_turing_ampere_hopper_blackwell_and_later():
    """With nvcc 12.8 or later, which is the first that has Blackwell."""
    assert set(re.findall(r"sm_(\d+)\.cubin", dump("-lelf"))) >= {"75", "80", "90", "100", "120"}
    assert "sm_90.ptx" in dump("-lptx")


def test_no_spills_and_no_local_memory():
    assert {family(symbol) for symbol, *_ in resources()} == set(KERNELS)
    assert [symbol for symbol, _, stack, local in resources() if stack or local] == []


@pytest.mark.parametrize("name", MOST_REGISTERS)
def test_registers(name):
    used = max(registers for symbol, registers, *_ in resources() if family(symbol) == name)
    assert used <= MOST_REGISTERS[name]


def test_every_kernel_has_a_ceiling_or_launch_bounds():
    assert {name for name, is_bounded in KERNELS.items() if not is_bounded} <= set(MOST_REGISTERS)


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


def test_the_only_atomics_are_sums_minima_and_maxima_of_integers():
    """Those are the same in any order. BAR.RED is a barrier with a vote."""
    found = {
        (name, atomic)
        for name, instances in instructions().items()
        for _, sass in instances
        for atomic in re.findall(r"\s((?:ATOM|RED)[GS]?\.\S+)", sass)
    }
    assert {"sort_count", "measure"} <= {name for name, _ in found}
    is_integer = re.compile(r"\w+(\.E)?\.(ADD|POPC|MIN|MAX)(?!\S*F(16|32|64))")
    assert [pair for pair in found if not is_integer.match(pair[1])] == []
