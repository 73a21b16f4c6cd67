"""Runs the CUDA kernels' source on XLA's CPU platform, lowered just as it is for a GPU."""

import contextlib
import ctypes
import dataclasses
import functools

import jax
from jax.extend.mlir import ir
from jax.interpreters import mlir

import jaxops
from jaxops._core import lowering, native
from tests.support import ROOT

PREFIX = "host_"

# The prefix of the targets while calls are lowered as for CUDA. It is part of `jit`'s cache key.
_prefix = jax.make_user_context(None)
_kernel, _lower_call = lowering.Forms.kernel, lowering.lower_call


def _kernel_as_for_cuda(forms, platform, *rest):
    return _kernel(forms, platform if _prefix.value is None else "cuda", *rest)


def _lower_as_for_cuda(call, platform, *rest):
    if _prefix.value is None:
        return _lower_call(call, platform, *rest)
    return _lower_call(dataclasses.replace(call, target=_prefix.value + call.target), "cuda", *rest)


lowering.Forms.kernel, lowering.lower_call = _kernel_as_for_cuda, _lower_as_for_cuda


class Handler(ctypes.Structure):
    _fields_ = (("target", ctypes.c_char_p), ("function", ctypes.c_void_p))


@functools.cache
def _load(name, prefix):
    library = ctypes.CDLL(str(ROOT / f"build/testing-host/lib{name}.so"))
    library.jaxops_host_handlers.restype = ctypes.POINTER(Handler)
    table = library.jaxops_host_handlers()[: len(native.cpu.handlers)]
    native.register(
        {prefix + h.target.decode(): jax.ffi.pycapsule(h.function) for h in table}, "cpu"
    )
    return library, [handler.target.decode() for handler in table]


def host_library():
    """With the names of its targets, in order."""
    return _load("cuda_on_host", PREFIX)


def lowered_as_for_cuda():
    """CUDA's calls, on the CPU's handlers."""
    return _prefix("")


@contextlib.contextmanager
def using(name):
    """`jaxops.use_implementation`, which here also takes "cuda_on_host"."""
    on_host = name == "cuda_on_host"
    if on_host:
        host_library()
    with (
        jaxops.use_implementation("ffi" if on_host else name),
        _prefix(PREFIX if on_host else None),
    ):
        yield


def cuda_branch_on_host(exported):
    """An export for the CPU and CUDA, changed to make the calls that it would make on a GPU."""
    text = exported.mlir_module().replace("@jaxops_", f"@{PREFIX}jaxops_")
    with mlir.make_ir_context():
        module = mlir.module_to_bytecode(ir.Module.parse(text))
    assert exported.platforms == ("cpu", "cuda")
    return dataclasses.replace(exported, platforms=("cuda", "cpu"), mlir_module_serialized=module)


class Launch(ctypes.Structure):
    """`LaunchCounts` in xla_ffi/testing/shim/monitor.h."""

    _fields_ = tuple((n, ctypes.c_int64) for n in ("blocks", "barriers", "chain", "total_loads"))


def counted_launches(function, *arguments):
    """The counts of each CUDA launch that the jitted function makes."""
    (library, _), launches = _load("cuda_counted", "counted_"), []
    library.jaxops_take_launch.restype = ctypes.c_bool
    with jaxops.use_implementation("ffi"), _prefix("counted_"):
        jax.block_until_ready(jax.jit(function)(*arguments))
    while library.jaxops_take_launch(ctypes.byref(launch := Launch())):
        launches.append(launch)
    return launches
