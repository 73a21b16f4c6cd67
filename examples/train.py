"""Runs one of the examples that train. The other options are the example's own."""

import argparse
import importlib


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.train", add_help=False)
    parser.add_argument("--model", choices=["masks", "detr"], default="masks")
    options, others = parser.parse_known_args()
    if {"-h", "--help"} & set(others):
        parser.print_usage()
    importlib.import_module(f"examples.train_{options.model}").main(others)


if __name__ == "__main__":
    main()
