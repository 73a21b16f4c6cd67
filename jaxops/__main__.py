"""`python -m jaxops`: prints the build, and checks each kernel on each local device."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxops


def _checks() -> dict[str, Callable[[jax.Array], Any]]:
    """Functions of one `[9, 20, 4]` array that between them reach every custom call."""
    windows = np.array([[1, 2, 17, 8], [0, 0, 20, 9], [5, 5, 5, 9], [-3, 4, 6, 99]])
    ids = np.arange(9 * 20).reshape(9, 20) % 5

    def with_derivatives(function: Callable[[jax.Array], jax.Array]) -> Callable[[jax.Array], Any]:
        def run(x: jax.Array) -> Any:
            result, pull_back = jax.vjp(function, x)
            return result, pull_back(result), jax.jvp(function, (x,), (x,))[1]

        return run

    differentiable: dict[str, Callable[[jax.Array], jax.Array]] = {
        "crop_windows": lambda x: jaxops.crop_windows(x, windows, layout="HWN"),
        "pad, constant": lambda x: jaxops.pad(x, (1, 2, -1, 3), value=7),
        "pad, reflect": lambda x: jaxops.pad(x, (1, 2, -1, 3), "reflect"),
        "strided_slice": lambda x: jaxops.strided_slice(x, [0, 1], None, None, [2, -3]),
        "slice_update": lambda x: jaxops.slice_update(x, x[0], 0, 1, 8, 3),
        "padded_slice": lambda x: jaxops.padded_slice(x, [-2, 15], [5, 9], [0, 1], mode="wrap"),
        "assemble_masks": lambda x: jaxops.assemble_masks(x, x[0, :4], windows),
        "mask_bce": lambda x: jaxops.mask_bce(x, x[0, :4], windows, ids, [1, 2, 3, 4]),
    }
    return {name: with_derivatives(function) for name, function in differentiable.items()} | {
        "decode_masks": lambda x: jaxops.decode_masks(x, x[0, :4], windows, (18, 40))
    }


def _agrees_with_xla(check: Callable[[jax.Array], Any], x: jax.Array) -> bool:
    results = []
    for implementation in ("ffi", "xla"):
        with jaxops.use_implementation(implementation):
            results.append(jax.jit(check)(x))
    close = functools.partial(np.allclose, rtol=1e-4, atol=1e-2)
    return jax.tree.all(jax.tree.map(close, *results))


def main() -> int:
    info = jaxops.build_info()
    for name, value in {**info, "jax": jax.__version__}.items():
        print(f"{name}: {(' '.join(value) or 'none') if isinstance(value, tuple) else value}")
    # Eighths make every logit exact, so that no pixel is decided by rounding.
    x = np.random.default_rng(0).integers(-8, 9, (9, 20, 4)).astype(np.float32) / 8
    failures = 0
    for device in dict.fromkeys([*jax.local_devices(backend="cpu"), *jax.local_devices()]):
        if device.platform != "cpu" and "cuda" not in device.client.platform_version.lower():
            print(f"{device}: no kernels for this platform, so plain XLA operations are used")
            continue
        for name, check in _checks().items():
            try:
                verdict = "ok" if _agrees_with_xla(check, jax.device_put(x, device)) else "WRONG"
            except (ValueError, RuntimeError) as error:
                verdict = f"FAILED: {error}"
            failures += verdict != "ok"
            print(f"{device}: {name}: {verdict}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
