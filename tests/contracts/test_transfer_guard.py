"""Eager calls on device arrays need no transfer but that of jaxops' own constants."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import jaxops
from tests.catalog import BY_NAME, assert_close, for_each
from tests.meshes import make_mesh

CALLS = {
    "box_iou": lambda b, x: jaxops.box_iou(b, b, kind="giou"),
    "box_mask": lambda b, x: jaxops.box_mask(b, (4, 4)),
    "box_windows": lambda b, x: jaxops.box_windows(b, (4, 4)),
    "chunk": lambda b, x: jaxops.chunk(x, 2, -1),
    "constant_pad1d": lambda b, x: jaxops.constant_pad1d(b, 1, 2.5),
    "constant_pad2d": lambda b, x: jaxops.constant_pad2d(x, 1),
    "constant_pad3d": lambda b, x: jaxops.constant_pad3d(x, (1, 1, 0, 0, 0, 0)),
    "convert_boxes": lambda b, x: jaxops.convert_boxes(b, "xyxy", "cxcywh"),
    "crop": lambda b, x: jaxops.crop(x, b),
    "decode_rle": lambda b, x: jaxops.decode_rle(jaxops.encode_rle(x.astype(bool)), (5, 2)),
    "encode_rle": lambda b, x: jaxops.encode_rle(x.astype(bool)).take([1, 0]).to_coco(),
    "letterbox": lambda b, x: jaxops.letterbox((3, 4), (8, 8)),
    "mask_windows": lambda b, x: jaxops.mask_windows(x),
    "nms": lambda b, x: jaxops.nms(b, np.int32([[2, 1]] * 4), 2),
    "nms_by_overlap": lambda b, x: jaxops.nms_by_overlap(jaxops.box_iou(b, b), [[2, 1]] * 4, 2),
    "run_length_areas": lambda b, x: jaxops.encode_rle(x.astype(bool)).areas(),
    "pyramid_levels": lambda b, x: jaxops.pyramid_levels(b),
    "sanitize_coordinates": lambda b, x: jaxops.sanitize_coordinates(b, b, 10, 1),
    "squeeze": lambda b, x: jaxops.squeeze(jaxops.unsqueeze(x, -1)),
    "transform_boxes": lambda b, x: jaxops.transform_boxes(b, [0, 0, 1, 1], [0, 0, 2, 2]),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("sharded", [False, True])
def test_each_function(name, sharded):
    place = NamedSharding(make_mesh("auto"), P("data")) if sharded else None
    arrays = jax.device_put((np.ones((4, 2, 4), "f"), np.ones((4, 3, 5, 2), "f")), place)
    with jax.transfer_guard("disallow"):
        result = CALLS[name](*arrays)
    from_the_host = CALLS[name](*jax.device_get(arrays))
    assert jax.tree.all(jax.tree.map(np.array_equal, result, from_the_host))


# The entry for `nms` has arithmetic of its own.
@for_each(lambda entry: entry is not BY_NAME["nms"])
def test_each_primitive_and_its_backward_pass(entry):
    arguments = list(map(jnp.asarray, entry.arguments()))
    with jax.transfer_guard("disallow"):
        result = entry.function(*arguments)
        if entry.linear:
            jax.vjp(lambda x: entry.function(x, *arguments[1:]), arguments[0])[1](result)
    assert_close(result, entry.reference(*entry.arguments()))
