"""Choosing an implementation, exporting, and reporting what is installed."""

from contextlib import AbstractContextManager
from typing import Any

import jax

from jaxops import _arguments
from jaxops._primitives import lowering, native
from jaxops._version import __version__

# Part of the key of every `jit` cache, so a function is traced again under another setting.
_default = jax.make_user_context(None)


def _checked(caller: str, name: str | None) -> str | None:
    return _arguments.choice(
        caller, "implementation", name, (None, "ffi", "xla", *lowering.stand_ins)
    )


def chosen_implementation(caller: str, name: str | None) -> str | None:
    return _default.value if name is None else _checked(caller, name)


def use_implementation(name: str | None) -> AbstractContextManager[Any]:
    """A context in which `implementation=None` means `name`: "ffi", "xla" or None.

    >>> with jaxops.use_implementation("xla"):
    ...     print(jaxops.pad(jnp.arange(3), (1, 1)))
    [0 0 1 2 0]
    """
    return _default(_checked("use_implementation", name))


def export_checks() -> list[jax.export.DisabledSafetyCheck]:
    """The `disabled_checks` that `jax.export.export` needs for this package's custom calls.

    >>> border = jax.jit(lambda x: jaxops.pad(x, (1, 1)))
    >>> exported = jax.export.export(border, disabled_checks=jaxops.export_checks())(jnp.ones(2))
    >>> print(exported.call(jnp.ones(2)))
    [0. 1. 1. 0.]
    """
    return [jax.export.DisabledSafetyCheck.custom_call(target) for target in native.cpu.handlers]


def build_info() -> dict[str, Any]:
    """What is installed. `cuda_architectures` is empty in a build without CUDA kernels.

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
