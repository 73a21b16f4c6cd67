"""Stores the given result files, and writes the README's and the manual's tables from the store.

A table stands between `<!-- table: NAME -->` and `<!-- end -->`.
"""

import functools
import json
import pathlib
import re
import statistics
import sys
from collections.abc import Callable
from typing import NamedTuple

from benchmarks import report
from benchmarks.report import PEERS, PLAIN_JAX, Results, Row, markdown, speed_up, times
from benchmarks.timing import VARIANTS

ROOT = pathlib.Path(__file__).parents[1]
STORED = ROOT / "docs/results.json"
PAGES = [ROOT / "README.md", ROOT / "docs/performance.md", ROOT / "docs/sweeps.md"]


class Headline(NamedTuple):
    """A row of the README's table."""

    label: str
    workload: str
    step: str  # a whole step that uses the operation


_YOLO_SEG, _MASK_RCNN = "YOLO-seg's output to COCO's strings", "Mask R-CNN head"
HEADLINES = [
    Headline(
        "`mask_bce` and its gradients",
        "mask_bce with both gradients, batch 8",
        "mask head on a small backbone",
    ),
    Headline("`roi_align` from a pyramid", "roi_align, 512 boxes to 7x7", _MASK_RCNN),
    Headline("Its gradient", "gradient of roi_align, 512 boxes to 7x7", _MASK_RCNN),
    Headline("`nms` of 5,250 boxes", "nms, 5,250 of 8,400 boxes", _YOLO_SEG),
    Headline("`decode_masks` to 640x640", "decode_masks to 640x640, bool", _YOLO_SEG),
    Headline(
        "`crop` of 8 x 100 masks", "crop, vmapped [8, 138, 138, 100]", "dense mask loss with a crop"
    ),
    Headline(
        "Gradient of a reflect `pad`", "gradient of reflect pad", "causal 3-D block, replicate pad"
    ),
]
HEADLINE_SUITES = ["movement", "head", "regions", "detection"]
# That of the latest run of some suites alone.
SECOND_MACHINE = "second machine"
STEP_SUITES = ["coco", "models"]
HUGE_PAGES = {"both": "huge pages for both", "neither": "huge pages for neither"}


def _find(results: Results, suites: list[str], name: str) -> Row:
    (row,) = (row for suite in suites for row in results[suite] if row["name"] == name)
    return row


def headline(results: Results) -> str:
    lines = []
    for label, name, step in HEADLINES:
        row = _find(results, HEADLINE_SUITES, name)
        whole = times(speed_up(_find(results, STEP_SUITES, step), PLAIN_JAX))
        lines.append([label, times(speed_up(row, PLAIN_JAX)), report.named_lead(row, PEERS), whole])
    return markdown(
        ["Speed-up of", "Over the best JAX", "Over the best peer", "On a whole step"], lines
    )


def huge_pages(results: Results) -> str:
    runs = [HEADLINE_SUITES, *([suite] for suite in HUGE_PAGES.values())]
    return markdown(
        ["Over best JAX / best peer", "By default", "Huge pages for both", "For neither"],
        (
            [label, *(_both_leads(_find(results, suites, name)) for suites in runs)]
            for label, name, _ in HEADLINES
        ),
    )


def _both_leads(row: Row) -> str:
    return f"{times(speed_up(row, PLAIN_JAX))} / {times(speed_up(row, PEERS))}"


def _grid(suite: str, title: str, cell: Callable[[Row], str], results: Results) -> str:
    """A line for each name, and a column for each detail. Variants are left out."""
    cells: dict[str, dict[str, str]] = {}
    for row in results[suite]:
        if row["group"] != VARIANTS:
            cells.setdefault(row["name"], {})[row["detail"]] = cell(row)
    columns = list(next(iter(cells.values())))
    return markdown([title, *columns], ([name, *line.values()] for name, line in cells.items()))


def _lead(row: Row) -> str:
    return times(speed_up(row, PLAIN_JAX))


def _kernel_and_auto(row: Row) -> str:
    return f"{_lead(row)} / {times(speed_up(row, PLAIN_JAX, 'auto'))}"


def _cost(row: Row, contender: str) -> str:
    ran = row["contenders"][contender]
    return f"{report.digits(ran['ms'])} ms, {ran['temporary_bytes'] / 2**20:.0f} MiB"


def _both_costs(row: Row) -> str:
    return f"{_cost(row, 'jaxops')} / {_cost(row, 'lax form')}"


def _costs(suite: str, results: Results) -> str:
    names = list(results[suite][0]["contenders"])
    lines = ([row["name"], *(_cost(row, name) for name in names)] for row in results[suite])
    return markdown(["Workload", *names], lines)


def _layouts(results: Results) -> str:
    lines = []
    for family in dict.fromkeys(row["group"] for row in results["layouts"]):
        rows = [row for row in results["layouts"] if row["group"] == family]
        leads = [speed_up(row, PLAIN_JAX) or 0 for row in rows]
        summary = (times(pick(leads)) for pick in (min, statistics.median, max))
        lines.append([family, str(len(rows)), *summary, str(sum(lead < 0.9 for lead in leads))])
    return markdown(["Over best JAX", "Cases", "Worst", "Median", "Best", "Under 0.9x"], lines)


def _rows(suites: list[str], group: str, results: Results) -> str:
    return report.table(
        [row for suite in suites for row in results[suite] if row["group"] == group]
    )


def _machine(name: str, results: Results) -> str:
    facts = results[name]
    return (
        f"{facts['cores']} cores of an {facts['processor']}, with the {facts['jaxops']['cpu_isa']} "
        f"kernels and transparent huge pages on `{facts['transparent_huge_pages']}`.\n"
        + ", ".join(f"{name} {facts[name]}" for name in ("jax", "torch", "torchvision", "numpy"))
        + "."
    )


TABLES: dict[str, Callable[[Results], str]] = {
    "headline": headline,
    "huge pages": huge_pages,
    "machine": functools.partial(_machine, "machine"),
    SECOND_MACHINE: functools.partial(_machine, SECOND_MACHINE),
    "masks and boxes": functools.partial(_rows, ["head", "regions", "detection", "coco"], ""),
    "sampling": functools.partial(_rows, ["sampling", "transformer"], ""),
    "copies": functools.partial(_rows, ["movement"], ""),
    "variants": functools.partial(_rows, ["regions", "detection", "movement"], VARIANTS),
    "coverage": functools.partial(_grid, "coverage", "Over best JAX, with boxes of", _lead),
    "growth": functools.partial(_grid, "growth", "Kernel / lax form", _both_costs),
    "extremes": functools.partial(_costs, "extremes"),
    "targets": functools.partial(_costs, "targets"),
    "sizes": functools.partial(_grid, "sizes", "Over best JAX", _lead),
    "fusion": functools.partial(
        _grid, "fusion", "Kernel / `auto`, over best JAX", _kernel_and_auto
    ),
    "layouts": _layouts,
}


def with_tables(page: str, results: Results) -> str:
    def table(found: re.Match[str]) -> str:
        name = found[1]
        text = TABLES[name](results) if name in TABLES else report.table(results[name])
        return f"<!-- table: {name} -->\n{text}\n<!-- end -->"

    return re.sub(r"<!-- table: (.+?) -->\n.*?<!-- end -->", table, page, flags=re.DOTALL)


def dumped(results: Results) -> str:
    """JSON with a line for each row."""
    parts = (
        f"{json.dumps(name)}: "
        + (
            "[\n" + ",\n".join(map(json.dumps, value)) + "\n]"
            if isinstance(value, list)
            else json.dumps(value)
        )
        for name, value in results.items()
    )
    return "{\n" + ",\n".join(parts) + "\n}\n"


def main() -> None:
    results = json.loads(STORED.read_text())
    for path in sys.argv[1:]:
        run = json.loads(pathlib.Path(path).read_text())
        run[SECOND_MACHINE] = run["machine"] if HEADLINE_SUITES[0] in run else run.pop("machine")
        results |= run
    STORED.write_text(dumped(results))
    for page in PAGES:
        page.write_text(with_tables(page.read_text(), results))


if __name__ == "__main__":
    main()
