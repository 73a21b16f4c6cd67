"""Runs a function on four virtual CPU devices."""

import jax
from jax.sharding import AxisType, NamedSharding

KINDS = {"auto": AxisType.Auto, "explicit": AxisType.Explicit}


def make_mesh(kind, shape=(4,), names=("data",)):
    return jax.make_mesh(shape, names, (KINDS[kind],) * len(shape), devices=jax.devices("cpu"))


def run_sharded(function, mesh, arguments, specs, may_gather=False):
    placed = [
        jax.device_put(a, NamedSharding(mesh, s)) for a, s in zip(arguments, specs, strict=True)
    ]
    with jax.set_mesh(mesh):
        compiled = jax.jit(function).lower(*placed).compile()
        assert may_gather or "all-gather" not in compiled.as_text()
        return compiled(*placed), compiled.as_text()
