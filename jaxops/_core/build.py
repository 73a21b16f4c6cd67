"""Exporting, and reporting what is installed."""

from typing import Any

import jax

from jaxops._core import native
from jaxops._version import __version__


def export_checks() -> list[jax.export.DisabledSafetyCheck]:
    """Lists the safety checks that `jax.export` must skip to accept jaxops' custom calls.

    Returns:
        A list to pass to `jax.export.export` as `disabled_checks`.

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
        A dict with these keys.

        - `version` is the version of jaxops.
        - `cpu_isa` is the instruction set of the CPU kernels in use.
        - `huge_pages` says whether the CPU kernels ask the system for huge pages for large results.
        - `cuda_architectures` lists the GPU architectures that were compiled for. It is empty in a
          build without CUDA kernels.
        - `ffi_version` is the version of XLA's foreign function interface that the kernels were
          built with.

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
