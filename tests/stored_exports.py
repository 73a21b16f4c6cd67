"""Run as a module, this stores an export for each custom-call target that has none yet."""

import jax
import numpy as np

import jaxops
from jaxops._primitives import native
from tests.catalog import ENTRIES
from tests.support import ROOT

FOLDER = ROOT / "tests/data/exports"


def candidates():
    """Each entry with its gradient and its tangent, batched so that example axes are stored too."""
    for entry in ENTRIES:

        def tangent(x, *rest, entry=entry):
            return jax.jvp(lambda x: entry.function(x, *rest), (x,), (x,))[1]

        for function in [entry.function, *[entry.gradient, tangent] * bool(entry.floats)]:
            yield jax.vmap(function), entry.arguments((2,))


def store(target):
    """Stores, as one function, every candidate that calls `target`."""
    chosen = [
        pair for pair in candidates() if f"@{target}(" in jax.jit(pair[0]).lower(*pair[1]).as_text()
    ]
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
    # Source locations would store the paths of this machine.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    for target in native.cpu.handlers:
        if not (FOLDER / f"{target}.npz").exists():
            store(target)
            print("stored", target)
