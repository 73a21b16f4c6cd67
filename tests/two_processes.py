"""One of two processes that take a data-parallel step together: `PORT PROCESS_ID`."""

import sys

import jax
import numpy as np
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import jaxops
from tests.catalog import BY_NAME


def loss(weights, images, coeffs, windows, ids, index):
    padded = jaxops.pad(images, {1: (1, 1), 2: (1, 1)}, "reflect")
    protos = jaxops.slice(padded @ weights, np.s_[:, 2:, :-2])
    cropped = jaxops.crop_windows(jaxops.assemble_masks(protos, coeffs, windows), windows)
    return jaxops.mask_bce(protos, coeffs, windows, ids, index).mean() + cropped.mean()


@jax.jit
def step(weights, *batch):
    return weights - 0.1 * jax.grad(loss)(weights, *batch)


if __name__ == "__main__":
    address, process = f"127.0.0.1:{sys.argv[1]}", int(sys.argv[2])
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(address, 2, process, coordinator_bind_address=address)
    mesh = jax.make_mesh((4,), ("data",), (jax.sharding.AxisType.Auto,))
    weights, batch = np.eye(3, dtype=np.float32), BY_NAME["mask_bce"].arguments((8,))
    shards = [
        jax.make_array_from_callback(a.shape, NamedSharding(mesh, P("data")), a.__getitem__)
        for a in batch
    ]
    text = step.lower(weights, *shards).compile().as_text()
    assert "all-reduce" in text and "all-gather" not in text
    together, alone = step(weights, *shards).addressable_data(0), step(weights, *batch)
    assert abs(alone - weights).max() > 1e-3
    np.testing.assert_allclose(together, alone, rtol=1e-5, atol=1e-6)
    print("matches one device")
