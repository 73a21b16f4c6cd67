"""`python -m jaxops`: prints the build, and checks each kernel on each local device."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

import jax

import jaxops
from jaxops._core import gpus
from jaxops._ops import self_check


def _count_failures(device: Any, kernels_only: bool) -> int:
    """Every kernel runs before any `lax` form is compiled, since those take most of the time."""
    x, checks = jax.device_put(self_check.example_image(), device), self_check.all_checks()
    failures, results = 0, {}

    def report(name: str, outcome: str) -> None:
        nonlocal failures
        failures += outcome not in ("ran", "ok")
        print(f"{device}: {name}: {outcome}", flush=True)

    for name, result in self_check.run_each(checks, x, "ffi"):
        if isinstance(result, Exception):
            report(name, f"FAILED: {result}")
        elif kernels_only:
            report(name, "ran")
        else:
            results[name] = result
    for name, expected in self_check.run_each({name: checks[name] for name in results}, x, "xla"):
        if isinstance(expected, Exception):
            report(name, f"FAILED: {expected}")
        else:
            report(name, "ok" if self_check.agree(results[name], expected) else "WRONG")
    return failures


def _check_gpu(device: Any, kernels_only: bool) -> int:
    driver, obstacle = gpus.verdict(device)
    print(f"{device} is {device.device_kind}, compute capability {device.compute_capability}")
    print(f"{device} has a driver for {driver}")
    if obstacle:
        print(f"{device} uses plain XLA operations, as there is no kernel for {obstacle}")
        return 1
    print(f"{device} can run this build's kernels")
    return _count_failures(device, kernels_only)


def main(arguments: Sequence[str] = ()) -> int:
    parser = argparse.ArgumentParser(prog="python -m jaxops", description=__doc__)
    parser.add_argument(
        "--kernels-only",
        action="store_true",
        help="run the kernels without checking their results, and only on GPUs if there are any",
    )
    kernels_only = parser.parse_args(arguments).kernels_only
    for name, value in {**jaxops.build_info(), "jax": jax.__version__}.items():
        print(f"{name}: {(' '.join(value) or 'none') if isinstance(value, tuple) else value}")
    cpus, with_cuda = jax.local_devices(backend="cpu"), gpus.local_gpus()
    failures = sum(_check_gpu(device, kernels_only) for device in with_cuda)
    if not (kernels_only and with_cuda):
        failures += sum(_count_failures(device, kernels_only) for device in cpus)
    if not with_cuda:
        print("JAX finds no CUDA device")
    for device in jax.local_devices():
        if device not in cpus + with_cuda:
            print(f"{device} has no kernels for its platform, and uses plain XLA operations")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
