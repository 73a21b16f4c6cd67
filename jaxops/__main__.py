"""`python -m jaxops`: prints the build, and checks each kernel on each local device."""

import sys
from typing import Any

import jax

import jaxops
from jaxops._core import gpus
from jaxops._ops import self_check


def _count_failures(device: Any) -> int:
    x, failures = jax.device_put(self_check.example_image(), device), 0
    for name, check in self_check.all_checks().items():
        try:
            outcome = "ok" if self_check.agrees_with_xla(check, x) else "WRONG"
        except (ValueError, RuntimeError) as error:
            outcome = f"FAILED: {error}"
        failures += outcome != "ok"
        print(f"{device}: {name}: {outcome}", flush=True)
    return failures


def _check_gpu(device: Any) -> int:
    driver, obstacle = gpus.verdict(device)
    print(f"{device} is {device.device_kind}, compute capability {device.compute_capability}")
    print(f"{device} has a driver for {driver}")
    if obstacle:
        print(f"{device} uses plain XLA operations, as there is no kernel for {obstacle}")
        return 1
    print(f"{device} can run this build's kernels")
    return _count_failures(device)


def main() -> int:
    for name, value in {**jaxops.build_info(), "jax": jax.__version__}.items():
        print(f"{name}: {(' '.join(value) or 'none') if isinstance(value, tuple) else value}")
    cpus, with_cuda = jax.local_devices(backend="cpu"), gpus.local_gpus()
    failures = sum(map(_count_failures, cpus)) + sum(map(_check_gpu, with_cuda))
    if not with_cuda:
        print("JAX finds no CUDA device")
    for device in jax.local_devices():
        if device not in cpus + with_cuda:
            print(f"{device} has no kernels for its platform, and uses plain XLA operations")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
