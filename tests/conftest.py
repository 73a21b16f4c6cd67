import os
import re
import subprocess

import hypothesis
import jax
import pytest

from tests import gpu_arithmetic
from tests.cuda_on_host import using
from tests.support import ROOT

jax.config.update("jax_num_cpu_devices", 4)

# Compiling is most of the suite's time, and many tests and workers compile the same programs. The
# cache's key is the lowered program, so it cannot hide a change. Kernels are found by name on load.
jax.config.update("jax_compilation_cache_dir", str(ROOT / "build/compiled"))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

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

NEED_OTHER_EXTRAS = (
    "test_coco",
    "test_cuda_build",
    "test_cuda_work",
    "test_programs",
    "test_recipes",
    "test_torchvision",
)
IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ
ON_GPU = jax.default_backend() == "gpu"

# On a GPU, "ffi" is the CUDA kernels themselves.
KERNELS = ["ffi"] if ON_GPU else ["ffi", "cuda_on_host"]


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the exhaustive tests")
    parser.addoption("--without-extras", action="store_true", help="need only the test extra")
    parser.addoption("--instant-failures", action="store_true", help="print each as it happens")
    parser.addoption("--kernels-first", action="store_true", help="test the lax forms last")
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")
    parser.addoption("--gpu-division", action="store_true", help="divide as XLA does on a GPU")


class FailurePrinter:
    """For a run that may be cut off before its summary."""

    def pytest_runtest_logreport(self, report):
        if report.failed:
            print(f"\nFAILED {report.nodeid}\n{report.longreprtext[-2000:]}", flush=True)


def pytest_configure(config):
    if config.getoption("--quick"):
        hypothesis.settings.register_profile("quick", hypothesis.settings(), max_examples=12)
        hypothesis.settings.load_profile("quick")
    if config.getoption("--instant-failures") and not IS_WORKER:
        config.pluginmanager.register(FailurePrinter())


def pytest_ignore_collect(collection_path, config):
    without_extras = config.getoption("--quick") or config.getoption("--without-extras")
    return (without_extras and collection_path.stem in NEED_OTHER_EXTRAS) or None


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        slow = {
            item for item in items if {"exhaustive", "huge"} & {m.name for m in item.iter_markers()}
        }
        config.hook.pytest_deselected(items=list(slow))
        items[:] = [item for item in items if item not in slow]
    if config.getoption("--kernels-first"):
        items.sort(key=lambda item: bool(re.search(r"\bxla\b", item.name)))


def pytest_sessionstart():
    """Rebuilds the host-run CUDA kernels, so that they are never older than their source."""
    if not ON_GPU and not IS_WORKER:
        subprocess.run(["make", "--silent", "-C", ROOT, "host-cuda"], check=True)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(params=[*KERNELS, "xla"])
def implementation(request):
    with using(request.param):
        yield request.param


@pytest.fixture(params=KERNELS)
def kernel(request):
    with using(request.param):
        yield request.param


@pytest.fixture(autouse=True, scope="session")
def division(request):
    with gpu_arithmetic.model("reciprocal" if request.config.getoption("--gpu-division") else None):
        yield


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True, scope="module")
def release_executables():
    """Thousands of them would exhaust the process's memory maps."""
    yield
    jax.clear_caches()
