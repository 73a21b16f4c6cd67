"""The ways to run a primitive, as parameters of tests."""

import jax
import pytest

# The tests of sharding need them, and JAX takes the setting only before it finds its devices.
jax.config.update("jax_num_cpu_devices", 4)

ON_GPU = jax.default_backend() == "gpu"

# The default: the CPU kernels, or on a GPU the CUDA kernels themselves.
FFI = pytest.param("ffi", marks=pytest.mark.kernel)
CUDA_ON_HOST = pytest.param("cuda_on_host", marks=[pytest.mark.kernel, pytest.mark.cuda_on_host])
LAX_FORM = pytest.param("xla", marks=pytest.mark.lax_form)

OTHERS = [CUDA_ON_HOST, LAX_FORM]


def exhaustive(parameter):
    return pytest.param(*parameter.values, marks=[*parameter.marks, pytest.mark.exhaustive])
