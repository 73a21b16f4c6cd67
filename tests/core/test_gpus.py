"""What happens on a GPU that cannot run the kernels. Only hardware can give the CUDA runtime's
answers, so a stand-in device and a stand-in probe give them here."""

import dataclasses
import types

import jax
import jax.numpy as jnp
import pytest

import jaxops
from jaxops import __main__ as self_check
from jaxops._core import gpus, lowering, native
from tests.lowering import calls, lowered, needs_cuda_build


@dataclasses.dataclass(frozen=True)
class Device:
    device_kind: str = "Tesla V100"
    compute_capability: str = "7.0"
    local_hardware_id: int = 0


@pytest.fixture
def answers(monkeypatch):
    """The probe's answer for each GPU of the machine."""
    given = []
    monkeypatch.setattr(native, "cuda", types.SimpleNamespace(probe=given.__getitem__))
    monkeypatch.setattr(
        gpus, "local_gpus", lambda: [Device(local_hardware_id=i) for i in range(len(given))]
    )
    monkeypatch.setattr(gpus, "_lasting_answers", {})
    yield given
    lowering._warn_once.cache_clear()
    jax.clear_caches()


FINE = ("", 13000, 13000)
FAULTS = [
    (
        ("cudaErrorInsufficientDriver", 12040, 13000),
        "CUDA 12.4.*built with CUDA 13.0. Update the driver",
    ),
    (("cudaErrorUnsupportedPtxVersion", 12000, 12090), "CUDA 12.0.*CUDA 12.9. Update the driver"),
    (("cudaErrorNoKernelImageForDevice", 13000, 13000), "sm_70.*JAXOPS_CUDA_ARCHITECTURES=70"),
    (("cudaErrorDevicesUnavailable", 13000, 13000), "V100.*cudaErrorDevicesUnavailable"),
]


def cuda_calls(implementation, width=1):
    def loss(protos):
        operands = protos[0, :1], [[0, 0, 1, 1]], jnp.ones((1, 2, width))
        return jaxops.mask_bce(protos, *operands, implementation=implementation)

    return calls(lowered(loss, jnp.ones((2, width, 3)), platform="cuda"))


@pytest.mark.parametrize(("answer", "message"), FAULTS)
def test_one_warning_and_the_lax_forms(answers, answer, message):
    answers += [FINE, answer]
    with pytest.warns(RuntimeWarning, match=message) as caught:
        assert not (cuda_calls(None) or cuda_calls(None, 2) or cuda_calls("auto"))
    assert len(caught) == 1
    with pytest.raises(ValueError, match=f"implementation='ffi' needs a kernel.*{message}"):
        cuda_calls("ffi")


@pytest.mark.parametrize("machine", [[], [FINE]], ids=["no_gpu", "good_gpu"])
def test_otherwise_the_kernels(answers, machine):
    answers += machine
    assert cuda_calls(None) == ["jaxops_mask_bce_v1"]


def test_a_passing_error_is_not_remembered(answers):
    answers.append(("cudaErrorMemoryAllocation", 13000, 13000))
    with pytest.warns(RuntimeWarning, match="cudaErrorMemoryAllocation"):
        assert not cuda_calls(None)
    answers[0] = FINE
    assert cuda_calls(None, 2) == ["jaxops_mask_bce_v1"]


@pytest.mark.parametrize("answer", [FINE, *(answer for answer, _ in FAULTS[:3])])
def test_a_lasting_answer_is_asked_for_once(answers, answer):
    answers.append(answer)
    first = gpus.verdict(Device())
    answers.clear()
    assert gpus.verdict(Device()) == first


def test_an_export_does_not_depend_on_the_local_gpu(answers):
    answers.append(FAULTS[0][0])
    border = jax.jit(lambda x: jaxops.pad(x, (1, 1)))
    export = jax.export.export(border, platforms=["cuda"], disabled_checks=jaxops.export_checks())
    assert calls(export(jnp.ones(2)).mlir_module()) == ["jaxops_remap_v1"]


def test_the_self_check_gives_the_device_the_driver_and_the_verdict(answers, monkeypatch, capsys):
    answers += [FINE, FAULTS[0][0]]
    monkeypatch.setattr(self_check, "_count_failures", lambda *_: 0)
    assert self_check.main() == 1
    report = capsys.readouterr().out
    assert all(fact in report for fact in ("Tesla V100", "7.0", "CUDA 12.4"))
    assert report.count("Update the driver") == 1


@pytest.mark.parametrize("options", [[], ["--kernels-only"]])
def test_the_self_check_takes_the_gpus_first(answers, monkeypatch, options):
    answers += [FINE, FINE]
    checked = []
    monkeypatch.setattr(self_check, "_count_failures", lambda on, _: checked.append(on) or 0)
    assert self_check.main(options) == 0
    assert checked == gpus.local_gpus() + ([] if options else jax.local_devices(backend="cpu"))


@needs_cuda_build
def test_the_real_probe():
    error, driver, runtime = native.cuda.probe(0)
    assert runtime >= 12000
    if gpus.local_gpus():
        assert not error and driver >= 12000
    elif not driver:
        assert error == "cudaErrorInsufficientDriver"
    else:
        assert error in ("", "cudaErrorNoDevice")
