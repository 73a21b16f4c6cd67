"""Exporting, and reporting what is installed."""

from typing import Any

import jax

from jaxops._core import native
from jaxops._version import __version__


def export_checks() -> list[jax.export.DisabledSafetyCheck]:
    """Lists the safety checks that `jax.export.export` must skip to accept jaxops' custom calls.

    Returns:
        A list to pass as `disabled_checks`.

    Examples:
        >>> border = jax.jit(lambda x: jaxops.pad(x, (1, 1)))
        >>> export = jax.export.export(border, disabled_checks=jaxops.export_checks())
        >>> exported = export(jnp.ones(2))
        >>> print(exported.call(jnp.ones(2)))
        [0. 1. 1. 0.]
    """
    return [jax.export.DisabledSafetyCheck.custom_call(target) for target in native.cpu.handlers]


def build_info() -> dict[str, Any]:
    """Reports how this installation of jaxops was built, and which CPU kernels it uses.

    Returns:
        A dict of `version`, `cpu_isa` (the instruction set in use), `huge_pages` (whether large
        results ask for them), `cuda_architectures` (empty in a build without CUDA kernels) and
        `ffi_version`.

    Examples:
        >>> list(jaxops.build_info())
        ['version', 'cpu_isa', 'huge_pages', 'cuda_architectures', 'ffi_version']
    """
    return {
        "version": __version__,
        "cpu_isa": native.cpu.isa,
        "huge_pages": native.cpu.huge_pages,
        "cuda_architectures": tuple(native.cpu.cuda_architectures.split()),
        "ffi_version": "{}.{}".format(*native.cpu.ffi_version),
    }
