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

from benchmarks import report
from benchmarks.report import PEERS, PLAIN_JAX, Results, Row, markdown, speed_up, times

ROOT = pathlib.Path(__file__).parents[1]
STORED = ROOT / "docs/results.json"
PAGES = [ROOT / "README.md", ROOT / "docs/performance.md", ROOT / "docs/sweeps.md"]

# The README's rows: a label, how the workload's name starts, and a whole step that uses it.
HEADLINES = [
    ("`mask_bce` and its gradients", "mask_bce with both gradients, batch 8$", "mask head on"),
    ("`roi_align` from a pyramid", "roi_align, 512 boxes to", "Mask R-CNN"),
    ("Its gradient", "gradient of roi_align, 512 boxes to", "Mask R-CNN"),
    ("`nms` of 5,250 boxes", "nms, 5,250", "YOLO-seg's output"),
    ("`decode_masks` to 640x640", "decode_masks to 640x640, bool$", "YOLO-seg's output"),
    ("`crop` of 8 x 100 masks", "crop, vmapped", "dense mask loss"),
    ("Gradient of a reflect `pad`", "gradient of reflect pad$", "causal 3-D"),
]
HEADLINE_SUITES = ["movement", "head", "regions", "detection"]
STEP_SUITES = ["coco", "models"]
COMPILED = "compiled for an H100"
HUGE_PAGES = {"both": "huge pages for both", "neither": "huge pages for neither"}

# Variants of other rows, which stand with the sweeps.
MINOR = (
    r"adaptive|bfloat16|1 channel|366 of|4,000"
    r"|^crop \[|replicate|circular|channels last|::-2|patches|^relu"
)
LAYOUT_FAMILIES = {
    "Pads of channels-last images": r"pad \w+\[\d+, 255",
    "Slices of those, by 2, 3, -1 and -2": r"slice by \[1, -?\d, ",
    "Pads and reversal of rows of 1 to 7": r"\w\[\d+, [1-7]\]$",
    "Crop of 1 to 32 instances, and of small planes": "^crop ",
    "`slice_update` of RGB images": "^slice_update",
    "The mask head with k of 8 to 64, bfloat16 and float64": ", k ",
}


def _find(results: Results, suites: list[str], pattern: str) -> Row:
    (row,) = (row for suite in suites for row in results[suite] if re.match(pattern, row["name"]))
    return row


def headline(results: Results) -> str:
    lines = []
    for label, pattern, step in HEADLINES:
        row = _find(results, HEADLINE_SUITES, pattern)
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
            [label, *(_both_leads(_find(results, suites, pattern)) for suites in runs)]
            for label, pattern, _ in HEADLINES
        ),
    )


def _both_leads(row: Row) -> str:
    return f"{times(speed_up(row, PLAIN_JAX))} / {times(speed_up(row, PEERS))}"


def _grid(
    suite: str, pattern: str, title: str, cell: Callable[[Row], str], results: Results
) -> str:
    """The pattern's groups `line` and `column` place each row of a suite."""
    cells: dict[str, dict[str, str]] = {}
    for row in results[suite]:
        found = re.fullmatch(pattern, row["name"])
        assert found, row["name"]
        cells.setdefault(found["line"], {})[found["column"]] = cell(row)
    columns = list(next(iter(cells.values())))
    return markdown([title, *columns], ([name, *line.values()] for name, line in cells.items()))


def _lead(row: Row) -> str:
    return times(speed_up(row, PLAIN_JAX))


def _kernel_and_auto(row: Row) -> str:
    return f"{_lead(row)} / {times(speed_up(row, PLAIN_JAX, 'auto'))}"


def _ms(row: Row) -> str:
    return report.digits(row["contenders"]["jaxops"]["ms"])


def _fusion(results: Results) -> str:
    forward = {"fusion": [row for row in results["fusion"] if not row["name"].startswith("grad")]}
    title = "Kernel / `auto`, over best JAX"
    return _grid("fusion", "(?P<line>.*), (?P<column>.*)", title, _kernel_and_auto, forward)


def _layouts(results: Results) -> str:
    lines = []
    for family, pattern in LAYOUT_FAMILIES.items():
        rows = [row for row in results["layouts"] if re.search(pattern, row["name"])]
        leads = [speed_up(row, PLAIN_JAX) or 0 for row in rows]
        summary = (times(pick(leads)) for pick in (min, statistics.median, max))
        lines.append([family, str(len(rows)), *summary, str(sum(lead < 0.9 for lead in leads))])
    return markdown(["Over best JAX", "Cases", "Worst", "Median", "Best", "Under 0.9x"], lines)


def _missed(results: Results) -> str:
    """The sweeps' losses are in their own tables."""
    named = {suite: results[suite] for suite in (*HEADLINE_SUITES, *STEP_SUITES, "overhead")}
    return markdown(["Workload", "Ratio", "Reached", "Goal"], report.missed_goals(named))


def _rows(suites: list[str], is_minor: bool, results: Results) -> str:
    rows = (row for suite in suites for row in results[suite])
    return report.table([row for row in rows if bool(re.search(MINOR, row["name"])) == is_minor])


def _machine(results: Results) -> str:
    facts = results["machine"]
    return (
        f"{facts['cores']} cores of an {facts['processor']}, with the {facts['jaxops']['cpu_isa']} "
        f"kernels and transparent huge pages on `{facts['transparent_huge_pages']}`.\n"
        + ", ".join(f"{name} {facts[name]}" for name in ("jax", "torch", "torchvision", "numpy"))
        + "."
    )


def _compiled(results: Results) -> str:
    def cell(program: Row) -> str:
        launches = f"{program['launches']}{'+' * program['loops']}"
        return f"{launches}, {program['temporary_bytes'] / 2**20:.1f}"

    names = ("jaxops", "lax form", "careful JAX", "jnp")
    return markdown(
        [f"Launches and temporary MiB, jax {results['GPU compiler']['jax']}", *names],
        (
            [row["name"], *(cell(row[n]) if n in row else "" for n in names)]
            for row in results[COMPILED]
        ),
    )


TABLES: dict[str, Callable[[Results], str]] = {
    "headline": headline,
    "huge pages": huge_pages,
    "machine": _machine,
    "masks and boxes": functools.partial(_rows, ["head", "regions", "detection", "coco"], False),
    "copies": functools.partial(_rows, ["movement"], False),
    "variants": functools.partial(_rows, ["regions", "detection", "movement"], True),
    "coverage": functools.partial(
        _grid, "coverage", "(?P<line>.*) at (?P<column>.*)", "Over best JAX, with boxes of", _lead
    ),
    "growth": functools.partial(_grid, "growth", "(?P<line>.*align), (?P<column>.*)", "ms", _ms),
    "sizes": functools.partial(
        _grid, "sizes", "(?P<line>.*), (?P<column>.*)", "Over best JAX", _lead
    ),
    "fusion": _fusion,
    "layouts": _layouts,
    "missed": _missed,
    "compiled": _compiled,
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
        results |= json.loads(pathlib.Path(path).read_text())
    STORED.write_text(dumped(results))
    for page in PAGES:
        page.write_text(with_tables(page.read_text(), results))


if __name__ == "__main__":
    main()
