"""Segments a photograph, and writes an overlay and a COCO results file."""

import json
import sys
import time

from PIL import Image

from examples.segment import checkpoint, masks, overlay
from examples.segment.options import MIN_AREA_SHARE, checked_photograph, make_parser, results_path
from examples.segment.pipeline import Segmenter


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser()
    options = parser.parse_args(arguments)
    photograph = checked_photograph(parser, options)
    height, width, _ = photograph.shape
    print(f"Loading {options.weights}", file=sys.stderr)
    try:
        model = checkpoint.load(options.weights)
    except checkpoint.CheckpointError as error:
        parser.error(str(error))

    start = time.perf_counter()
    segmenter = Segmenter(model, photograph)
    if prompt := options.point or options.box:
        found = segmenter.one_object(prompt, options.min_area or 0)
    else:
        min_area = MIN_AREA_SHARE * height * width if options.min_area is None else options.min_area
        thresholds = options.min_score, options.min_stability
        found = segmenter.every_object(options.grid, *thresholds, min_area)
    results = masks.coco_results(found, options.image_id)
    segmented = time.perf_counter()

    try:
        results_path(options.out).write_text(json.dumps(results))
        picture = Image.fromarray(overlay.draw(photograph, found))
        picture.save(options.out, quality=88, subsampling=0)  # which keeps thin outlines' colours
    except OSError as error:
        parser.error(f"cannot write {options.out} and its results: {error}")
    print(f"Found {len(found)} object{'s' * (len(found) != 1)} in {width}x{height} pixels.")
    if not found and not prompt:
        print("A lower --min-score or --min-stability keeps masks that the model is less sure of.")
    print(f"Wrote {options.out} and {results_path(options.out)}.")
    print(
        f"With compilation, the network took {segmenter.network_seconds:.1f} s, "
        f"the rest {segmented - start - segmenter.network_seconds:.1f} s, "
        f"and drawing and saving {time.perf_counter() - segmented:.1f} s."
    )


if __name__ == "__main__":
    main()
