"""Loads the compiled modules and registers their handlers with XLA."""

import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import jax

from jaxops._version import __version__

_REINSTALL = "Reinstall from the source folder with `pip install --force-reinstall --no-deps .`"


def _load(name: str) -> ModuleType:
    try:
        module = importlib.import_module(f"jaxops.{name}")
    except ImportError as error:
        raise ImportError(
            f"jaxops cannot load its compiled module {name}: {error.__cause__ or error}. "
            f"{_REINSTALL}"
        ) from error
    if module.version != __version__:
        raise ImportError(
            f"jaxops {__version__} found a stale compiled module, built for {module.version}, at "
            f"{module.__file__}. {_REINSTALL}"
        )
    return module


def register(handlers: Mapping[str, Any], platform: str) -> None:
    for target, handler in handlers.items():
        jax.ffi.register_ffi_target(target, handler, platform=platform)
        jax.ffi.register_ffi_target_as_batch_partitionable(target)


cpu = _load("_cpu")
cuda = _load("_cuda") if cpu.cuda_architectures else None

register(cpu.handlers, "cpu")
if cuda:
    register(cuda.handlers, "CUDA")
