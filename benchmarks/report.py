"""Results as Markdown tables."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

Row = dict[str, Any]
Results = dict[str, Any]  # "machine", and the rows of each suite

BY_HAND = ("jnp", "careful JAX")
PLAIN_JAX = ("lax form", "optax", *BY_HAND)
_JAX_COLUMNS = (*BY_HAND, "optax", "lax form")
PEERS = ("PyTorch", "torch.compile", "NumPy", "pycocotools", "SciPy")


def fastest(row: Row, among: Sequence[str]) -> str | None:
    ran = row["contenders"]
    return min((name for name in among if name in ran), key=lambda n: ran[n]["ms"], default=None)


def speed_up(row: Row, over: Sequence[str], ours: str = "jaxops") -> float | None:
    """Over the fastest of those that ran."""
    ran, rival = row["contenders"], fastest(row, over)
    return ran[rival]["ms"] / ran[ours]["ms"] if rival and ours in ran else None


def digits(value: float, count: int = 3) -> str:
    return np.format_float_positional(value, count, fractional=False, trim="-")


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.{0 if ratio >= 9.95 else 1 if ratio >= 1.5 else 2}f}x"


def named_lead(row: Row, among: Sequence[str]) -> str:
    rival = fastest(row, among)
    return f"{times(speed_up(row, among))} {rival}" if rival else ""


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """Columns that are empty are left out."""
    lines = list(lines)
    used = [i for i in range(len(header)) if any(line[i] for line in lines)]
    table = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(line[i] for i in used)} |" for line in table)


def _temporaries(row: Row) -> str:
    sizes = [
        row["contenders"].get(n, {}).get("temporary_bytes")
        for n in ("jaxops", "lax form", fastest(row, BY_HAND))
    ]
    if not any(size and size >= 2**19 for size in sizes):
        return ""
    return " / ".join("-" if size is None else f"{size / 2**20:.0f}" for size in sizes)


def table(rows: Sequence[Row]) -> str:
    def line(row: Row) -> list[str]:
        ours, floor = row["contenders"]["jaxops"], row["floor_ms"]
        return [
            ", ".join(filter(None, [row["name"], row["detail"]])),
            f"{digits(ours['ms'])} ±{ours['spread'] / 2:.0%}",
            *(times(speed_up(row, [name])) for name in _JAX_COLUMNS),
            named_lead(row, PEERS),
            times(speed_up(row, PLAIN_JAX, "auto")),
            f"{floor / ours['ms']:.0%}" if floor else "",
            _temporaries(row),
        ]

    header = ["Workload", "ms", *(f"Over {name}" for name in _JAX_COLUMNS), "Over best peer"]
    return markdown([*header, "`auto` over best JAX", "Floor", "Temporary MiB"], map(line, rows))
