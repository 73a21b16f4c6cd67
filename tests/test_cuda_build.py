"""Reads the compiled CUDA kernels, which needs no GPU."""

import collections
import functools
import os
import re
import shutil
import subprocess
import sysconfig

import pytest

from jaxops._primitives import native
from tests.support import ROOT

SEARCHED = os.pathsep.join([sysconfig.get_path("purelib") + "/nvidia/cu13/bin", os.environ["PATH"]])
CUOBJDUMP = shutil.which("cuobjdump", path=SEARCHED)
KERNELS = {
    name
    for path in (ROOT / "xla_ffi/cuda").rglob("*.cu*")
    for name in re.findall(r"__global__[^;{]*?(\w+)_kernel\(", path.read_text())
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
    for part in dump("-sass").split("Function : ")[1:]:
        families[family(part.split()[0])].append((part.split()[0], part))
    return families


def test_built_for_turing_ampere_hopper_and_later():
    assert set(re.findall(r"sm_(\d+)\.cubin", dump("-lelf"))) >= {"75", "80", "90"}
    assert "sm_90.ptx" in dump("-lptx")


def test_no_spills_and_no_local_memory():
    usage = re.findall(
        r"Function (\S+):\s+REG:\d+ STACK:(\d+) SHARED:\d+ LOCAL:(\d+)", dump("-res-usage")
    )
    assert {family(symbol) for symbol, *_ in usage} == KERNELS
    for symbol, stack, local in usage:
        assert (stack, local) == ("0", "0"), symbol


def test_copy_paths_move_128_bits_and_never_divide():
    for name in ("crop_planar", "crop_interleaved", "remap", "fold", "update"):
        for symbol, sass in instructions()[name]:
            # Integer division starts from a floating-point reciprocal, at either width.
            assert "MUFU.RCP" not in sass, symbol
            is_narrow = "Li1E" in symbol or (name == "update" and "Bits128" not in symbol)
            assert is_narrow or (
                re.search(r"LDG\S*\.128", sass) and re.search(r"STG\S*\.128", sass)
            ), symbol
    assert not any(
        re.search(r"\b(ATOM|RED)[GS]?\.", sass) for f in instructions().values() for _, sass in f
    )
