"""Runs the CUDA kernels' source on XLA's CPU platform, lowered just as it is for a GPU."""

import contextlib
import ctypes
import dataclasses
import functools

import jax

import jaxops
from jaxops._primitives import lowering, native
from tests.support import ROOT

PREFIX = "host_"

# The prefix of the targets while calls are lowered as for CUDA. It is part of `jit`'s cache key.
_prefix = jax.make_user_context(None)
_lower_call = lowering.lower_call


def _lower_as_for_cuda(call, platform, *rest):
    if _prefix.value is None:
        return _lower_call(call, platform, *rest)
    call = call.on_cuda or call
    return _lower_call(dataclasses.replace(call, target=_prefix.value + call.target), "cuda", *rest)


lowering.lower_call = _lower_as_for_cuda


class Handler(ctypes.Structure):
    _fields_ = (("target", ctypes.c_char_p), ("function", ctypes.c_void_p))


@functools.cache
def _register():
    get_table = ctypes.CDLL(
        str(ROOT / "build/testing-host/libcuda_on_host.so")
    ).jaxops_host_handlers
    get_table.restype = ctypes.POINTER(Handler)
    table = get_table()[: len(native.cpu.handlers)]
    native.register(
        {PREFIX + h.target.decode(): jax.ffi.pycapsule(h.function) for h in table}, "cpu"
    )


def lowered_as_for_cuda():
    """CUDA's calls, on the CPU's handlers."""
    return _prefix("")


@contextlib.contextmanager
def using(name):
    """`jaxops.use_implementation`, which here also takes "cuda_on_host"."""
    on_host = name == "cuda_on_host"
    if on_host:
        _register()
    with (
        jaxops.use_implementation("ffi" if on_host else name),
        _prefix(PREFIX if on_host else None),
    ):
        yield
