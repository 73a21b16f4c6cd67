"""The command line. Everything here is checked before the weights are downloaded."""

import argparse
import importlib.resources
import pathlib
import tempfile
from collections.abc import Callable

import numpy as np

from examples import photographs

OVERLAY_SUFFIXES = ".jpg", ".jpeg", ".png"
MIN_AREA_SHARE = 2e-4
MAX_SIDE = 65_500  # of a JPEG


def _between(kind: type, least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}, got {text}")
        return value

    return number


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m examples.segment",
        usage="%(prog)s [photograph] [options]",
        description="Finds every object in a photograph with Segment Anything, or the one object "
        "at a point or in a box. Positions are in pixels of the upright photograph.",
    )
    add, prompt = parser.add_argument, parser.add_mutually_exclusive_group()
    add("photograph", nargs="?", type=pathlib.Path, help="default: scikit-image's motorcycle")
    prompt.add_argument(
        "--point", nargs=2, type=float, metavar=("X", "Y"), help="find the object at this point"
    )
    prompt.add_argument(
        "--box",
        nargs=4,
        type=float,
        metavar=("X1", "Y1", "X2", "Y2"),
        help="find the object in this box",
    )
    prompt.add_argument(
        "--grid",
        type=_between(int, 1, 64),
        default=32,
        help="prompt with this many points along each side (default: %(default)s)",
    )
    add(
        "--min-score",
        type=_between(float, 0, 1),
        default=0.8,
        help="the predicted IoU that a mask of the grid must exceed (default: %(default)s)",
    )
    add(
        "--min-stability",
        type=_between(float, 0, 1),
        default=0.85,
        help="the stability that a mask of the grid must exceed (default: %(default)s)",
    )
    add(
        "--min-area",
        type=_between(int, 0, 2**31 - 1),
        help="remove holes and islands of fewer pixels (default: "
        f"{100 * MIN_AREA_SHARE:g}%% of the photograph, or 0 with a point or a box)",
    )
    add(
        "--weights",
        default="facebook/sam-vit-base",
        help="a folder, or a name on the Hugging Face Hub (default: %(default)s)",
    )
    add(
        "--out",
        type=pathlib.Path,
        default=pathlib.Path("build/segment.jpg"),
        help="the overlay, beside which the COCO results are written (default: %(default)s)",
    )
    add("--image-id", type=int, default=1, help="the id in the COCO results (default: %(default)s)")
    return parser


def results_path(overlay: pathlib.Path) -> pathlib.Path:
    return overlay.with_name(f"{overlay.stem}_results.json")


def checked_photograph(parser: argparse.ArgumentParser, options: argparse.Namespace) -> np.ndarray:
    """Reads the photograph, and exits with a message if it or the options will not do."""
    example = importlib.resources.files("skimage.data") / "motorcycle_left.png"
    path = options.photograph or pathlib.Path(str(example))
    try:
        image = photographs.as_rgb(photographs.upright(path))
        if max(image.size) > MAX_SIDE:
            raise ValueError(f"{path} has a side of more than {MAX_SIDE} pixels")
        _check_prompt(options, *image.size)
        _check_outputs(options.out, path)
    except ValueError as error:
        parser.error(str(error))
    return np.asarray(image)


def _check_prompt(options: argparse.Namespace, width: int, height: int) -> None:
    inside = f"inside the photograph, which is {width} wide and {height} high"
    if options.point:
        x, y = options.point
        if not (0 <= x < width and 0 <= y < height):
            raise ValueError(f"--point must be {inside}")
    if options.box:
        x1, y1, x2, y2 = options.box
        if not (0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height):
            raise ValueError(f"--box must have X1 < X2 and Y1 < Y2, and be {inside}")


def _check_outputs(overlay: pathlib.Path, photograph: pathlib.Path) -> None:
    if overlay.suffix.lower() not in OVERLAY_SUFFIXES:
        raise ValueError(f"--out must end in one of {', '.join(OVERLAY_SUFFIXES)}")
    try:
        # First, because a path such as new/../photo.jpg leads nowhere until its folders exist.
        overlay.parent.mkdir(parents=True, exist_ok=True)
        for path in (overlay, results_path(overlay)):
            if not path.exists():
                tempfile.TemporaryFile(dir=path.parent).close()
            elif path.samefile(photograph):
                raise ValueError(f"{path} would overwrite the photograph. Choose another --out")
            else:
                path.open("ab").close()
    except OSError as error:
        raise ValueError(f"cannot write {overlay} and its results: {error}") from None
