"""Just enough of a reader for optimised HLO text."""

import re
from typing import NamedTuple

_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = .*? ([a-z][a-z-]*)\((.*?)\)(.*)")


class Instruction(NamedTuple):
    opcode: str
    operands: list[str]  # for a parameter, its number
    attributes: str


def computations(text):
    """For each computation, its instructions by name. The entry is called ENTRY."""
    found, current = {}, None
    for line in text.splitlines():
        if header := re.match(r"(ENTRY|%\S+) .*\{$", line):
            current = found[header[1].removeprefix("%")] = {}
        elif current is not None and (parts := _INSTRUCTION.match(line)):
            name, opcode, inside, attributes = parts.groups()
            operands = [inside] if opcode == "parameter" else re.findall(r"%([^\s,)]+)", inside)
            current[name] = Instruction(opcode, operands, attributes)
    return found


def is_ours(instruction):
    return 'custom_call_target="jaxops_' in instruction.attributes


def _buffer(computation, name):
    """The instruction in whose buffer a value lies."""
    while computation[name].opcode in ("bitcast", "reshape", "slice", "dynamic-slice"):
        name = computation[name].operands[0]
    return name


def _shared_buffers(body, outer, fusion):
    def outside(name):
        source = body[_buffer(body, name)]
        if source.opcode == "parameter":
            return _buffer(outer, fusion.operands[int(source.operands[0])])

    written = {outside(i.operands[0]) for i in body.values() if i.opcode == "dynamic-update-slice"}
    read = set()
    for call in filter(is_ours, body.values()):
        in_place = "output_to_operand_aliasing" in call.attributes
        written |= set(map(outside, call.operands[:in_place]))
        read |= set(map(outside, call.operands[in_place:]))
    return read & written - {None}


def overlaps(text):
    """The buffers that one of our calls both reads and writes, other than by its own aliasing.

    Outside a fusion, XLA's buffer assignment rules that out.
    """
    program, found = computations(text), set()
    for outer in program.values():
        for fusion in (i for i in outer.values() if i.opcode == "fusion"):
            body = program[re.search(r"calls=%([^\s,]+)", fusion.attributes)[1]]
            found |= _shared_buffers(body, outer, fusion)
    return found


def launches(text):
    """The opcodes of the entry computation's instructions that do work on the device."""
    free = ("parameter", "constant", "bitcast", "tuple", "get-tuple-element")
    return [i.opcode for i in computations(text)["ENTRY"].values() if i.opcode not in free]
