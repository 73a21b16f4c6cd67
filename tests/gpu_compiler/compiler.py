"""XLA's GPU compiler, and what it made of a program."""

import functools
import pathlib
import re

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from tests.gpu_compiler import hlo


@functools.cache
def devices():
    description = pathlib.Path(__file__).with_name("h100.txtpb").read_text()
    return topologies.get_topology_desc(
        "h100", "cuda", target_config=description, topology="1x1x4"
    ).devices


class Program:
    """`function` compiled for `count` devices, which split the first axis of every argument."""

    def __init__(self, function, *arguments, count=1, donate=()):
        split = P("data") if count > 1 else P()
        sharding = NamedSharding(Mesh(np.array(devices()[:count]), ("data",)), split)
        types = jax.tree.map(
            lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=sharding), arguments
        )
        lowered = jax.jit(function, donate_argnums=donate).lower(*types)
        compiled = lowered.compile({"xla_gpu_autotune_level": 0})  # tuning would need the device
        self.text = compiled.as_text()
        self.temporary_bytes = compiled.memory_analysis().temp_size_in_bytes
        self.calls = re.findall(r'custom_call_target="jaxops_(\w+)"', self.text)
        self.sorts = re.findall(r' sort\(|custom_call_target="[^"]*[sS]ort', self.text)
        self.launches = hlo.launches(self.text)
        self.overlaps = hlo.overlaps(self.text)
