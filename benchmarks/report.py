"""Results as Markdown tables and as plots."""

import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.timing import PLAIN_JAX

Row = dict[str, Any]
CONTENDERS = ("jaxops", "auto", *PLAIN_JAX, "PyTorch", "torch.compile", "NumPy", "pycocotools")


# What "auto" must reach of the best JAX form.
AUTO_GOAL = 0.95


def speed_up(row: Row, over: Sequence[str], ours: str = "jaxops") -> float | None:
    """Over the fastest of those that ran."""
    ran = row["contenders"]
    times = [ran[name]["ms"] for name in over if name in ran]
    return min(times) / ran[ours]["ms"] if times and ours in ran else None


def missed_goals(row: Row) -> list[str]:
    reached = [(name, speed_up(row, [name]), goal) for name, goal in row["goals"].items()]
    reached.append(("the best JAX form, under auto", speed_up(row, PLAIN_JAX, "auto"), AUTO_GOAL))
    return [
        f"{row['name']}: {ratio:.2f}x {name}, short of {goal:.2g}x"
        for name, ratio, goal in reached
        if ratio is not None and ratio < goal
    ]


def _three_digits(value: float) -> str:
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def _mebibytes(contender: Row) -> str:
    size = contender["temporary_bytes"]
    return "-" if size is None else f"{size / 2**20:.1f}".removesuffix(".0")


def table(rows: Sequence[Row]) -> str:
    names = [name for name in CONTENDERS if any(name in row["contenders"] for row in rows)]
    lines = [
        ["Workload", *names, "Over best JAX", "Floor", "Temporary MiB"],
        ["---"] * (len(names) + 4),
    ]
    for row in rows:
        ran, floor = row["contenders"], row["floor_ms"]
        best = min((ran[name] for name in PLAIN_JAX if name in ran), key=lambda c: c["ms"])
        auto = speed_up(row, PLAIN_JAX, "auto")
        lines.append(
            [
                row["name"],
                *(
                    f"{_three_digits(ran[n]['ms'])} ±{ran[n]['spread'] / 2:.0%}" if n in ran else ""
                    for n in names
                ),
                f"{speed_up(row, PLAIN_JAX):.2f}x" + (f", auto {auto:.2f}x" if auto else ""),
                f"{_three_digits(floor)} ({floor / ran['jaxops']['ms']:.0%})" if floor else "",
                f"{_mebibytes(ran['jaxops'])} / {_mebibytes(best)}",
            ]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def plot_speed_ups(rows: Sequence[Row], path: pathlib.Path) -> None:
    figure = Figure(figsize=(9.5, 1.3 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for label, over, marker in [
        ("the obvious jnp call", ["jnp"], "o"),
        ("the fastest JAX form", PLAIN_JAX, "x"),
        ("the faster of PyTorch and torch.compile", ["PyTorch", "torch.compile"], "^"),
    ]:
        points = [(ratio, y) for y, row in enumerate(rows) if (ratio := speed_up(row, over))]
        if points:
            axes.plot(*zip(*points, strict=True), marker, label=label, alpha=0.8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="speed-up of jaxops", ylim=(len(rows) - 0.5, -0.5))
    axes.set_yticks(range(len(rows)), [row["name"] for row in rows])
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=90)


def plot_coverage(rows: Sequence[Row], path: pathlib.Path) -> None:
    curves: dict[str, dict[int, Row]] = {}
    for row in rows:
        operation, percent = row["name"].removesuffix("%").rsplit(" at ", 1)
        curves.setdefault(operation, {})[int(percent)] = row["contenders"]
    figure = Figure(figsize=(11, 3.3), layout="constrained")
    panels = figure.subplots(1, len(curves), squeeze=False)[0]
    for axes, (operation, points) in zip(panels, curves.items(), strict=True):
        for name in ("jaxops", "careful JAX"):
            axes.plot(list(points), [ran[name]["ms"] for ran in points.values()], "o-", label=name)
        axes.set(title=operation, xlabel="share of the image in each box, %", ylabel="ms", ylim=0)
        axes.legend()
    figure.savefig(path, dpi=90)
