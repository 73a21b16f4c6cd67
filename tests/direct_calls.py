"""Calls a target's planner and its CUDA kernel on the host, with no XLA and no compilation."""

import ctypes
from ctypes import POINTER, c_char_p, c_double, c_int64, c_void_p

import jax.numpy as jnp
import numpy as np

from tests.cuda_on_host import host_library

# In the order of `DType` in xla_ffi/common/dtype.h.
DTYPES = [
    "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64",
    "float16", "bfloat16", "float32", "float64", "complex64", "complex128",
]  # fmt: skip


# These three are those of xla_ffi/testing/described_calls.cc.
class Buffer(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int64),
        ("rank", c_int64),
        ("dims", POINTER(c_int64)),
    )


class Attribute(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("count", c_int64),
        ("integers", POINTER(c_int64)),
        ("real", c_double),
    )


class Description(ctypes.Structure):
    _fields_ = (
        ("buffers", POINTER(Buffer)),
        ("attributes", POINTER(Attribute)),
        *((f"{name}_count", c_int64) for name in ("operand", "result", "attribute")),
    )


def _array(kind, items):
    return (kind * len(items))(*items)


def _buffer(x):
    return Buffer(x.ctypes.data, DTYPES.index(x.dtype.name), x.ndim, _array(c_int64, x.shape))


def _attribute(name, value):
    if isinstance(value, float):
        return Attribute(name.encode(), -1, None, value)
    return Attribute(name.encode(), len(value), _array(c_int64, value))


def refusal(target, operands, results, attributes):
    """Why the call is refused, or None if it runs. Buffers are zeros, of a shape and a dtype."""
    library, targets = host_library()
    arrays = [np.zeros(shape, jnp.dtype(dtype)) for shape, dtype in (*operands, *results)]
    description = Description(
        _array(Buffer, list(map(_buffer, arrays))),
        _array(Attribute, [_attribute(*pair) for pair in attributes.items()]),
        len(operands),
        len(results),
        len(attributes),
    )
    run = library.jaxops_run_described
    run.restype = c_char_p
    cause = run(c_int64(targets.index(target)), ctypes.byref(description))
    return cause and cause.decode()
