"""The time that each training example takes, and its AP on held-out images."""

import pathlib
import re
import subprocess
import sys
import time

from benchmarks.report import Row

COMMANDS = {"masks": "make train", "detr": 'make train ARGS="--model detr"'}


def rows(out: pathlib.Path) -> list[Row]:
    """Each example runs in a new process, so its time includes imports and compilation."""
    found = []
    for model, command in COMMANDS.items():
        arguments = ["--model", model, "--out", str(out / f"train_{model}.png")]
        began = time.perf_counter()
        report = subprocess.check_output(
            [sys.executable, "-m", "examples.train", *arguments], text=True
        )
        seconds = round(time.perf_counter() - began, 1)
        print(report, flush=True)
        scores = {kind: float(ap) for kind, ap in re.findall(r"held-out (\w+) AP (\S+),", report)}
        found.append({"command": command, "seconds": seconds, **scores})
    return found
