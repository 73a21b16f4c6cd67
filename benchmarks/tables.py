"""The tables of the README and the manual, by name."""

import functools
import statistics
from collections.abc import Callable

from benchmarks import report
from benchmarks.report import JAX_FORMS, PEERS, Results, Row, markdown, speed_up, times
from benchmarks.timing import VARIANTS

# For each suite, the names of the README's workloads, and what the README calls them.
Choice = dict[str, dict[str, str]]

LARGE_RESULTS: Choice = {
    "regions": {
        "roi_align, 512 boxes to 7x7": "`roi_align` of 512 boxes from a feature pyramid",
        "gradient of roi_align, 512 boxes to 7x7": "The gradient of that `roi_align`",
    },
    "head": {
        "mask_bce with both gradients, batch 8": "`mask_bce` of 8 x 100 masks, with gradients",
        "decode_masks to 640x640, bool": "`decode_masks` of 100 masks to 640x640",
    },
    "movement": {
        "crop, vmapped [8, 138, 138, 100]": "`crop` of 8 x 100 masks",
        "gradient of reflect pad": "The gradient of a reflect `pad`",
    },
}
OPERATIONS: Choice = {
    "detection": {
        "nms, 5,250 of 8,400 boxes": "`nms` of a detector's 5,250 boxes",
        "nms, 30,000 small boxes on 4000x4000": "`nms` of 30,000 small boxes that seldom touch",
    },
    "resizing": {
        "interpolate, 2 of 128x128x19 to 512x512, bilinear": "`interpolate`, enlarging logits",
        "interpolate, 4 of 1080x1920x3 to 360x640, bilinear, antialiased": (
            "`interpolate`, shrinking with antialiasing"
        ),
    },
    "sampling": {
        "deformable_attention, encoder, with gradients": "`deformable_attention`, with gradients",
        "grid_sample, a warp of 8 images of 512x512x3": "`grid_sample` of 8 RGB images",
        "grid_sample, nearest, 48 bool masks of 640x640, as channels": (
            "`grid_sample` of 48 bool masks, nearest"
        ),
    },
    "matching": {
        "linear_assignment, 48 of 300x100, about 8 columns valid": "`linear_assignment` for DETR",
        "linear_assignment, one of 1000x1000": "`linear_assignment` of 1000x1000",
    },
    "objects": {
        "connected_components, 2048x2048": "`connected_components` of 2048x2048",
        "distance_transform, 2048x2048": "`distance_transform` of 2048x2048",
    },
    "annotations": {
        "mask_iou, 200 of 640x640 with themselves, dense": "`mask_iou` of 200 masks",
        "draw_polygons, 48 of 640x640": "`draw_polygons` of 48 outlines",
    },
    **LARGE_RESULTS,
}
STEPS: Choice = {
    "transformer": {
        "a training step of a small deformable transformer": "A small deformable transformer"
    },
    "pyramid": {"a training step of a small feature pyramid": "A small feature pyramid"},
    "models": {
        "Mask R-CNN head": "A Mask R-CNN head, without its backbone",
        "two layers and mask_bce": "Two convolutions and `mask_bce`",
        "causal 3-D block, replicate pad": "Two 3-D convolutions, each after a replicate `pad`",
    },
}
HUGE_PAGES = {"both": "huge pages for both", "neither": "huge pages for neither"}


def _named(rows: list[Row], name: str) -> Row:
    (row,) = (row for row in rows if row["name"] == name)
    return row


def _leads(title: str, choice: Choice, results: Results) -> str:
    lines = (
        [label, *report.leads(_named(results[suite], name))]
        for suite, labels in choice.items()
        for name, label in labels.items()
    )
    return markdown([title, *report.LEADS], lines)


def _huge_pages(results: Results) -> str:
    def both_leads(row: Row) -> str:
        return f"{times(speed_up(row, JAX_FORMS))} / {times(speed_up(row, PEERS))}"

    lines = (
        [label, *(both_leads(_named(results[run], name)) for run in [suite, *HUGE_PAGES.values()])]
        for suite, labels in LARGE_RESULTS.items()
        for name, label in labels.items()
    )
    title = "Over the fastest JAX form / peer"
    return markdown([title, "By default", "Huge pages for both", "For neither"], lines)


def _lax_forms(results: Results) -> str:
    lines = (
        [label, times(speed_up(_named(results[suite], name), ["lax form"]))]
        for suite in ("detection", "objects", "regions", "head")
        for name, label in OPERATIONS[suite].items()
    )
    return markdown(["Operation", "Time of the `lax` form over the kernel's"], lines)


def _rasterisers(results: Results) -> str:
    return markdown(["Measure", "Value"], results["rasterisers"].items())


_AUTO_GROUPS = {
    "Masks and boxes": ["head", "regions", "detection", "coco", "coverage", "targets"],
    "Resizing, sampling and matching": ["resizing", "sampling", "matching"],
    "Objects and annotations": ["objects", "annotations"],
    "Crop, pad and slice, and the sweeps of sizes and layouts": ["movement", "sizes", "layouts"],
    "Growth and extreme shapes": ["growth", "extremes"],
    "Between elementwise operations": ["fusion"],
    "Training steps": ["models", "transformer", "pyramid"],
}


def _auto(results: Results) -> str:
    lines = []
    for label, suites in _AUTO_GROUPS.items():
        ratios = [
            (report.auto_over_lax(row) or 0, report.title(row))
            for suite in suites
            for row in results[suite]
        ]
        lowest, where = min(ratios)
        lines.append([label, str(len(ratios)), times(lowest), where if lowest != 1 else ""])
    return markdown(['`"auto"` over the `lax` form', "Workloads", "Lowest", "Where"], lines)


def _training(results: Results) -> str:
    lines = (
        [
            f"`{row['command']}`",
            f"{row['seconds']:.0f}",
            *(f"{row[kind]:.3f}" if kind in row else "" for kind in ("bbox", "segm")),
        ]
        for row in results["training"]
    )
    return markdown(["Command", "Seconds", "Box AP", "Mask AP"], lines)


def _grid(suite: str, title: str, cell: Callable[[Row], str], results: Results) -> str:
    """A line for each name, and a column for each detail."""
    cells: dict[str, dict[str, str]] = {}
    for row in results[suite]:
        cells.setdefault(row["name"], {})[row["detail"]] = cell(row)
    columns = list(next(iter(cells.values())))
    return markdown([title, *columns], ([name, *line.values()] for name, line in cells.items()))


def _lead(row: Row) -> str:
    return times(speed_up(row, JAX_FORMS))


def _time_and_peer(row: Row) -> str:
    lead = report.named_lead(row, PEERS)
    return f"{report.digits(row['contenders']['jaxops']['ms'])} ms" + f", {lead}" * bool(lead)


def _kernel_and_auto(row: Row) -> str:
    return f"{_lead(row)} / {times(speed_up(row, JAX_FORMS, 'auto'))}"


def _cost(row: Row, contender: str) -> str:
    ran = row["contenders"][contender]
    return f"{report.digits(ran['ms'])} ms, {ran['temporary_bytes'] / 2**20:.0f} MiB"


def _both_costs(row: Row) -> str:
    return f"{_cost(row, 'jaxops')} / {_cost(row, 'lax form')}"


def _mask_targets(results: Results) -> str:
    names = list(results["targets"][0]["contenders"])
    lines = ([row["name"], *(_cost(row, name) for name in names)] for row in results["targets"])
    return markdown(["Workload", *names], lines)


def _layouts(results: Results) -> str:
    lines = []
    for family in dict.fromkeys(row["group"] for row in results["layouts"]):
        rows = [row for row in results["layouts"] if row["group"] == family]
        leads = [speed_up(row, JAX_FORMS) or 0 for row in rows]
        summary = (times(pick(leads)) for pick in (min, statistics.median, max))
        lines.append([family, str(len(rows)), *summary, str(sum(lead < 0.9 for lead in leads))])
    return markdown(["Family", "Cases", "Worst", "Median", "Best", "Under 0.9x"], lines)


def _rows(suites: list[str], group: str, results: Results) -> str:
    return report.table(
        [row for suite in suites for row in results[suite] if row["group"] == group]
    )


def _machine(results: Results) -> str:
    facts = results["machine"]
    return (
        f"- Processor: {facts['processor']}, {facts['cores']} cores, with jaxops' "
        f"`{facts['jaxops']['cpu_isa']}` kernels\n"
        f"- Transparent huge pages: `{facts['transparent_huge_pages']}`\n- Libraries: "
        + ", ".join(f"{name} {version}" for name, version in facts["versions"].items())
    )


TABLES: dict[str, Callable[[Results], str]] = {
    "headline": functools.partial(_leads, "Operation", OPERATIONS),
    "headline steps": functools.partial(_leads, "Training step of", STEPS),
    "huge pages": _huge_pages,
    "machine": _machine,
    "auto": _auto,
    "lax forms": _lax_forms,
    "rasterisers": _rasterisers,
    "patterns": functools.partial(_grid, "patterns", "Over the fastest peer", _time_and_peer),
    "training": _training,
    "steps": functools.partial(_rows, ["models", "transformer", "pyramid"], ""),
    "masks and boxes": functools.partial(_rows, ["head", "regions", "detection", "coco"], ""),
    "sampling": functools.partial(_rows, ["sampling"], ""),
    "copies": functools.partial(_rows, ["movement"], ""),
    "variants": functools.partial(_rows, ["regions", "detection", "movement"], VARIANTS),
    "coverage": functools.partial(_grid, "coverage", "Share of the image in each box", _lead),
    "growth": functools.partial(_grid, "growth", "Kernel / `lax` form", _both_costs),
    "targets": _mask_targets,
    "sizes": functools.partial(_grid, "sizes", "Size of the result", _lead),
    "fusion": functools.partial(_grid, "fusion", '`"ffi"` / `"auto"`', _kernel_and_auto),
    "layouts": _layouts,
}
