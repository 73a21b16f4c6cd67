import os
import subprocess

import hypothesis
import jax
import pytest

from tests import gpu_arithmetic
from tests.back_ends import CUDA_ON_HOST, FFI, LAX_FORM, ON_GPU, OTHERS, exhaustive
from tests.cuda_on_host import using
from tests.support import ROOT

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

NEED_OTHER_EXTRAS = {
    ROOT / "tests" / name
    for name in (
        "detection/test_torchvision.py",
        "masks/test_object_recipes.py",
        "masks/test_recipes.py",
        "project/test_benchmarks.py",
        "project/test_coco.py",
        "project/test_programs.py",
        "project/test_segment.py",
        "sampling/test_recipes.py",
        "sampling/test_resize_peers.py",
    )
}
IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the exhaustive tests")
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
    if config.getoption("--gpu-division"):
        gpu_arithmetic.install()
    if config.getoption("--instant-failures") and not IS_WORKER:
        config.pluginmanager.register(FailurePrinter())


def pytest_ignore_collect(collection_path, config):
    return (config.getoption("--quick") and collection_path in NEED_OTHER_EXTRAS) or None


def pytest_collection_modifyitems(config, items):
    left_out = {
        "exhaustive": config.getoption("--quick"),
        "huge": config.getoption("--quick"),
        "cuda_on_host": ON_GPU,
        "gpu_division": not config.getoption("--gpu-division"),
    }
    dropped = {item for item in items if any(left_out.get(m.name) for m in item.iter_markers())}
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]
    if config.getoption("--kernels-first"):
        items.sort(key=lambda item: item.get_closest_marker("lax_form") is not None)


def pytest_sessionstart(session):
    """Rebuilds the host-run CUDA kernels, so that they are never older than their source."""
    if not ON_GPU and not IS_WORKER:
        counted = ["counted-cuda"] * any("cuda_build" in path for path in session.config.args)
        subprocess.run(["make", "--silent", "-C", ROOT, "host-cuda", *counted], check=True)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(params=[FFI, CUDA_ON_HOST, LAX_FORM])
def implementation(request):
    """For a test of what each back end does for itself."""
    with using(request.param):
        yield request.param


@pytest.fixture(params=[FFI, *map(exhaustive, OTHERS)])
def any_implementation(request):
    """For a test of what the back ends share, such as a rule, a recipe or a peer's definition."""
    with using(request.param):
        yield request.param


@pytest.fixture(params=[FFI, CUDA_ON_HOST])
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
