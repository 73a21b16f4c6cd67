"""Run as a module, this stores an export for each custom-call target that has none yet."""

import contextlib

import jax
import numpy as np

import jaxops
from jaxops._core import native
from tests.catalog import ENTRIES
from tests.cuda_on_host import lowered_as_for_cuda
from tests.support import ROOT

FOLDER = ROOT / "tests/data/exports"


def candidates():
    """Each entry with its gradient and its tangent, batched so that example axes are stored too."""
    for entry in ENTRIES:
        for function in entry.programs():
            yield jax.vmap(function), entry.arguments((2,))


def calling(target):
    return [
        pair for pair in candidates() if f"@{target}(" in jax.jit(pair[0]).lower(*pair[1]).as_text()
    ]


def store(target):
    """Stores, as one function, every candidate that calls `target`."""
    chosen = calling(target)
    inputs, structure = jax.tree.flatten([arguments for _, arguments in chosen])

    @jax.jit
    def combined(*inputs):
        groups = zip(chosen, structure.unflatten(inputs), strict=True)
        return jax.tree.leaves([function(*arguments) for (function, _), arguments in groups])

    export = jax.export.export(
        combined, platforms=("cpu", "cuda"), disabled_checks=jaxops.export_checks()
    )
    np.savez_compressed(
        FOLDER / target,
        export=np.frombuffer(export(*inputs).serialize(), np.uint8),
        **{f"input{i:03}": a for i, a in enumerate(inputs)},
        **{f"result{i:03}": a for i, a in enumerate(combined(*inputs))},
    )


if __name__ == "__main__":
    assert native.cuda, "an export stores the CUDA calls too, so it needs a build that has them"
    # Source locations would store the paths of this machine.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    for target in native.cpu.handlers:
        if not (FOLDER / f"{target}.npz").exists():
            # A target that only CUDA uses is stored for both platforms, so that the CPU can run it.
            with contextlib.nullcontext() if calling(target) else lowered_as_for_cuda():
                store(target)
            print("stored", target)
