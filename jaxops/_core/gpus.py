"""Whether this machine's GPUs can run this build's CUDA kernels, and if not, what to do."""

from typing import Any, NamedTuple

import jax

from jaxops._core import native

_NOT_BUILT = "CUDA in this build. Reinstall with nvcc on the PATH, or with JAXOPS_CUDA=PYPI set"

# What the runtime answers when the driver is older than it, or than the PTX.
_OLD_DRIVER = ("cudaErrorInsufficientDriver", "cudaErrorUnsupportedPtxVersion")
_NO_CODE = ("cudaErrorNoKernelImageForDevice", "cudaErrorInvalidDeviceFunction")

_lasting_answers: dict[Any, tuple[str, int, int]] = {}


class Verdict(NamedTuple):
    driver: str  # the latest CUDA that it supports
    obstacle: str | None  # completes "there is no kernel for"


def local_gpus() -> list[Any]:
    try:
        return list(jax.local_devices(backend="cuda"))
    except RuntimeError:
        return []


def _version(number: int) -> str:
    return f"CUDA {number // 1000}.{number % 1000 // 10}" if number else "no CUDA"


def _probe(device: Any) -> tuple[str, int, int]:
    """Any other error, such as a lack of memory, may pass, so the device is asked again."""
    assert native.cuda
    answer = _lasting_answers.get(device) or native.cuda.probe(device.local_hardware_id)
    if answer[0] in ("", *_OLD_DRIVER, *_NO_CODE):
        _lasting_answers[device] = answer
    return answer


def verdict(device: Any) -> Verdict:
    if not native.cuda:
        return Verdict("unknown", _NOT_BUILT)
    error, driver, runtime = _probe(device)
    cause = f"this {device.device_kind}, on which the CUDA runtime reports {error}"
    if error in _OLD_DRIVER:
        cause += (
            f": its driver supports {_version(driver)}, and jaxops was built with "
            f"{_version(runtime)}. Update the driver, or reinstall jaxops with an nvcc that is no "
            "newer than the driver on the PATH"
        )
    elif error in _NO_CODE:
        architecture = device.compute_capability.replace(".", "")
        cause += (
            f": it is sm_{architecture}, and jaxops was built for {native.cpu.cuda_architectures}. "
            f"Reinstall with JAXOPS_CUDA_ARCHITECTURES={architecture}, and below 75 with nvcc 12"
        )
    return Verdict(_version(driver), cause if error else None)


def obstacle(for_export: bool) -> str | None:
    """An export is for another machine, so it needs only a build with the kernels."""
    if not native.cuda:
        return _NOT_BUILT
    devices = [] if for_export else local_gpus()
    return next(filter(None, (verdict(device).obstacle for device in devices)), None)
