"""Results as Markdown tables."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

Row = dict[str, Any]
Results = dict[str, Any]  # "machine", and the rows of each suite

JAX_FORMS = ("lax form", "jnp", "hand-written", "optax", "jax.image")
PEERS = (
    "PyTorch",
    "PyTorch, channels last",
    "torch.compile",
    "NumPy",
    "pycocotools",
    "SciPy",
    "OpenCV",
    "Pillow",
    "cc3d",
    "edt",
    "lapx",
    "lapx, batched",
    "ONNX Runtime",
    "ONNX Runtime, channels last",
    "OpenVINO",
    "OpenVINO, channels last",
)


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
    return (
        "" if ratio is None else f"{ratio:,.{0 if ratio >= 9.95 else 1 if ratio >= 1.5 else 2}f}x"
    )


def _threads(row: Row, contender: str) -> int:
    return max(1, round(row["contenders"][contender]["threads"]))


def named_lead(row: Row, among: Sequence[str]) -> str:
    rival = fastest(row, among)
    if not rival:
        return ""
    threads = _threads(row, rival)
    return f"{times(speed_up(row, among))} ({rival}, {threads} thread{'s' * (threads > 1)})"


def auto_over_lax(row: Row) -> float | None:
    """`row["auto"]` names the contender that ran the program of "auto"."""
    return speed_up(row, ["lax form"], row["auto"])


def title(row: Row) -> str:
    return ", ".join(filter(None, [row["name"], row["detail"]]))


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """Columns that are empty are left out."""
    lines = list(lines)
    used = [i for i in range(len(header)) if any(line[i] for line in lines)]
    table = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(line[i] for i in used)} |" for line in table)


def _temporaries(row: Row) -> str:
    pair = "jaxops", fastest(row, JAX_FORMS)
    sizes = [row["contenders"].get(name, {}).get("temporary_bytes") or 0 for name in pair]
    return " / ".join(f"{size / 2**20:.0f}" for size in sizes) if max(sizes) >= 2**19 else ""


def leads(row: Row) -> list[str]:
    """The cells of the columns in `LEADS`."""
    return [str(_threads(row, "jaxops")), named_lead(row, JAX_FORMS), named_lead(row, PEERS)]


LEADS = ["Threads", "Over the fastest JAX form", "Over the fastest peer"]


def table(rows: Sequence[Row]) -> str:
    def line(row: Row) -> list[str]:
        ours, fill = row["contenders"]["jaxops"], row["fill_ms"]
        return [
            title(row),
            f"{digits(ours['ms'])} ±{ours['spread'] / 2:.0%}",
            *leads(row),
            times(speed_up(row, JAX_FORMS, "auto")),
            f"{fill / ours['ms']:.0%}" if fill else "",
            _temporaries(row),
        ]

    header = ["Workload", "ms", *LEADS, '`"auto"` over the fastest JAX form']
    return markdown([*header, "Fill", "Temporary MiB"], map(line, rows))
