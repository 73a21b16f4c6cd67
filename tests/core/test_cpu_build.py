"""Reads the compiled CPU module: no wide instruction may be reached from narrower code.

An inline function of the standard library is compiled for each instruction set, and the linker
keeps one copy. If that were a wide one, the baseline kernels would crash on an older processor.
"""

import bisect
import collections
import functools
import platform
import re
import subprocess

import pytest

from jaxops._core import native

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="reads x86-64 ELF"
)

LEVELS = ("baseline", "avx2", "avx512")


def level_of(instruction):
    if re.search(r"%zmm|%k[0-7]|%[xy]mm(1[6-9]|[23]\d)|^vpternlog", instruction):
        return 2
    return int(instruction.startswith("v"))


def level_of_name(name):
    return max((i for i, isa in enumerate(LEVELS) if f"cpu::{isa}::" in name), default=0)


def objdump(*options):
    return subprocess.check_output(["objdump", *options, native.cpu.__file__], text=True)


@functools.cache
def functions():
    """By address: names, the widest instruction of each, and the addresses that each mentions."""
    names, widest, mentions = {}, collections.defaultdict(int), collections.defaultdict(set)
    for line in objdump("-d", "-C", "--no-show-raw-insn").splitlines():
        if header := re.fullmatch(r"([0-9a-f]+) <(.*)>:", line):
            current = int(header[1], 16)
            names[current] = header[2]
        elif parts := re.fullmatch(r"\s+[0-9a-f]+:\t([^<]*?)(?:\b([0-9a-f]+) <.*)?", line):
            widest[current] = max(widest[current], level_of(parts[1]))
            mentions[current].add(int(parts[2] or "0", 16))
    return names, widest, mentions


def reachable(level):
    """From every function that is not named for a wider set and whose address is taken in data, and
    from every one that is named for this set. The wider sets' entry points are not followed."""
    names, _, mentions = functions()
    starts = sorted(names)
    in_data = {int(a, 16) for a in re.findall(r"RELATIVE\s+\*ABS\*\+0x(\w+)", objdump("-R"))}
    pending = [
        at
        for at, name in names.items()
        if level_of_name(name) <= level
        and (at in in_data or name.startswith("PyInit") or f"cpu::{LEVELS[level]}::" in name)
    ]
    seen = set(pending)
    while pending:
        for address in mentions[pending.pop()]:
            if not starts[0] <= address <= starts[-1]:
                continue
            at = starts[bisect.bisect(starts, address) - 1]
            is_entry = level_of_name(names[at]) > level and "::run_target(" in names[at]
            if at not in seen and not is_entry:
                seen.add(at)
                pending.append(at)
    return seen


@pytest.mark.parametrize("isa", LEVELS)
def test_each_instruction_set_reaches_its_own_instructions_and_none_wider(isa):
    names, widest, _ = functions()
    level = LEVELS.index(isa)
    assert any(f"cpu::{isa}::run_target(" in name for name in names.values()), "it is stripped"
    reached = reachable(level)
    assert [names[at] for at in reached if widest[at] > level] == []
    assert max(widest[at] for at in reached) == level
