"""`python -m jaxops`: prints the build, and checks each kernel on each local device."""

import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxops

# Enough for several tiles, groups of instances and chunks of channels in every kernel.
HEIGHT, WIDTH, CHANNELS, INSTANCES = 72, 136, 40, 130


def _checks() -> dict[str, Callable[[jax.Array], Any]]:
    """Functions of one `[h, w, k]` array that between them reach every kernel."""
    rng = np.random.default_rng(1)
    corners = rng.integers(-4, [WIDTH, HEIGHT], (INSTANCES, 2))
    windows = np.concatenate([corners, corners + rng.integers(0, 40, corners.shape)], -1)
    ids, index = rng.integers(0, 5, (HEIGHT, WIDTH)), np.arange(INSTANCES) % 5

    def head(x: jax.Array) -> tuple[jax.Array, jax.Array, np.ndarray]:
        return x, x[0, :INSTANCES], windows

    def with_derivatives(function: Callable[[jax.Array], jax.Array]) -> Callable[[jax.Array], Any]:
        def run(x: jax.Array) -> Any:
            result, pull_back = jax.vjp(function, x)
            return result, pull_back(result), jax.jvp(function, (x,), (x,))[1]

        return run

    differentiable: dict[str, Callable[[jax.Array], jax.Array]] = {
        "crop_windows, NHW": lambda x: jaxops.crop_windows(x, windows[:HEIGHT]),
        "crop_windows, HWN": lambda x: jaxops.crop_windows(x, windows[:CHANNELS], layout="HWN"),
        "pad, constant": lambda x: jaxops.pad(x, (1, 2, -1, 3), value=7),
        "pad, reflect": lambda x: jaxops.pad(x, (1, 2, -1, 3), "reflect"),
        "strided_slice": lambda x: jaxops.strided_slice(x, [0, 1], None, None, [2, -3]),
        "slice_update": lambda x: jaxops.slice_update(x, x[0], 0, 1, 8, 3),
        "padded_slice": lambda x: jaxops.padded_slice(x, [-2, 15], [5, 9], [0, 1], mode="wrap"),
        "assemble_masks": lambda x: jaxops.assemble_masks(*head(x)),
        "mask_bce": lambda x: jaxops.mask_bce(*head(x), ids, index),
    }
    return {name: with_derivatives(function) for name, function in differentiable.items()} | {
        "decode_masks": lambda x: jaxops.decode_masks(*head(x), (2 * HEIGHT, 2 * WIDTH))
    }


def _agrees_with_xla(check: Callable[[jax.Array], Any], x: jax.Array) -> bool:
    results = []
    for implementation in ("ffi", "xla"):
        with jaxops.use_implementation(implementation):
            results.append(jax.jit(check)(x))
    pairs = zip(
        *([np.asarray(leaf, float) for leaf in jax.tree.leaves(r)] for r in results), strict=True
    )
    return all(np.abs(ours - plain).max() <= 1e-4 * np.abs(plain).max() for ours, plain in pairs)


def main() -> int:
    info = jaxops.build_info()
    for name, value in {**info, "jax": jax.__version__}.items():
        print(f"{name}: {(' '.join(value) or 'none') if isinstance(value, tuple) else value}")
    # Eighths make every logit exact, so that no pixel is decided by rounding.
    x = np.random.default_rng(0).integers(-8, 9, (HEIGHT, WIDTH, CHANNELS)).astype(np.float32) / 8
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
