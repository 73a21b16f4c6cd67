import ctypes
import pathlib

import hypothesis
import jax
import pytest

import jaxops
from jaxops._primitives import lowering, native

jax.config.update("jax_num_cpu_devices", 4)

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    # The fixtures only choose an implementation, which holds for every example.
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

HOST_LIBRARY = pathlib.Path(__file__).parents[1] / "build/testing-host/libcuda_on_host.so"
ON_GPU = jax.default_backend() == "gpu"

# On a GPU, "ffi" is the CUDA kernels themselves.
KERNELS = ["ffi"] if ON_GPU else ["ffi", "cuda_on_host"]


class Handler(ctypes.Structure):
    _fields_ = (("target", ctypes.c_char_p), ("function", ctypes.c_void_p))


def pytest_configure():
    if ON_GPU:
        return
    if not HOST_LIBRARY.exists():
        raise pytest.UsageError(f"{HOST_LIBRARY} is missing: `make host-cuda` builds it")
    get_table = ctypes.CDLL(str(HOST_LIBRARY)).jaxops_host_handlers
    get_table.restype = ctypes.POINTER(Handler)
    table = get_table()[: len(native.cpu.handlers)]
    native.register(
        {"host_" + h.target.decode(): jax.ffi.pycapsule(h.function) for h in table}, "cpu"
    )
    lowering.stand_ins["cuda_on_host"] = "host_"


@pytest.fixture(params=[*KERNELS, "xla"])
def implementation(request):
    with jaxops.use_implementation(request.param):
        yield request.param


@pytest.fixture(params=KERNELS)
def kernel(request):
    with jaxops.use_implementation(request.param):
        yield request.param


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True, scope="module")
def release_executables():
    """Thousands of them would exhaust the process's memory maps."""
    yield
    jax.clear_caches()
