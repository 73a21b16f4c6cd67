"""Keeps the private layout of the package out of `help()` and out of pickles."""

import sys

# A pickle names a function or a class by its module. Some name these, which held the public ones.
_FORMER_MODULES = (
    "_boxes _crop _decode _encode_rle _geometry _implementation _mask_head _nms _pad _padded_slice "
    "_paste _roi_align _run_lengths _shapes _slice _utilities"
)


def publish(package_name: str) -> None:
    package = sys.modules[package_name]
    for name in package.__all__:
        if callable(member := getattr(package, name)):
            member.__module__ = package_name
    for name in _FORMER_MODULES.split():
        sys.modules[f"{package_name}.{name}"] = package
