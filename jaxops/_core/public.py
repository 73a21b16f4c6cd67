"""What every public function gets as it is exported."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import jax

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# A pickle names a class by its module. Stored `Kept` and `RunLengths` results name these.
_FORMER_MODULES = ("_nms", "_run_lengths")


def with_own_constants(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Lets an eager call put its thresholds, sizes and fills on devices, past a transfer guard."""

    @functools.wraps(function)
    def allowed(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with (
            jax.transfer_guard_host_to_device("allow"),
            jax.transfer_guard_device_to_device("allow"),
        ):
            return function(*arguments, **options)

    return allowed


def publish(package_name: str) -> None:
    """Also keeps the private layout of the package out of `help()` and out of pickles."""
    package = sys.modules[package_name]
    for name in package.__all__:
        member = getattr(package, name)
        if inspect.isfunction(member):
            setattr(package, name, member := with_own_constants(member))
        if callable(member):
            member.__module__ = package_name
    for name in _FORMER_MODULES:
        sys.modules[f"{package_name}.{name}"] = package
