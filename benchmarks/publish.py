"""Stores the results of a whole run, and writes the README's and the manual's tables from them.

A table stands between `<!-- table: NAME -->` and `<!-- end -->`.
"""

import argparse
import json
import pathlib
import re

from benchmarks import report
from benchmarks.report import Results
from benchmarks.tables import TABLES

ROOT = pathlib.Path(__file__).parents[1]
STORED = ROOT / "docs/results.json"
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "<!-- table: " in page.read_text()
]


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
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument("run", nargs="?", type=pathlib.Path, default=STORED, help="a results.json")
    run = parser.parse_args().run
    try:
        # That comparison needs a COCO file, and is the same on every machine.
        results = json.loads(run.read_text()) | {
            "rasterisers": json.loads(STORED.read_text())["rasterisers"]
        }
        pages = {page: with_tables(page.read_text(), results) for page in PAGES}
    except (OSError, ValueError, KeyError) as error:
        parser.error(
            f"{run} must hold one whole run of `make bench`, but reading it gave {error!r}"
        )
    if lacking := results["machine"].get("missing_peers"):
        parser.error(f"{run} must hold one whole run of `make bench`, but it lacked {lacking}")
    STORED.write_text(dumped(results))
    for page, text in pages.items():
        page.write_text(text)


if __name__ == "__main__":
    main()
