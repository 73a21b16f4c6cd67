import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests import oracle
from tests.lowering import reloaded
from tests.support import assert_same_bits


def awkward_masks(size, seed=0):
    """Empty, full, noise, sparse, each corner alone, and a band of whole columns."""
    rng, masks = np.random.default_rng(seed), np.zeros((9, *size), bool)
    masks[1], masks[2], masks[3] = True, rng.random(size) < 0.5, rng.random(size) < 0.01
    masks[4, :1, :1] = masks[5, -1:, -1:] = masks[6, -1:, :1] = masks[7, :1, -1:] = True
    masks[8, :, 1:-1] = True
    return masks


@pytest.mark.parametrize(
    ("size", "dtype"),
    [
        ((37, 301), "bool"),
        ((9, 70), "uint8"),
        ((1, 5), "int16"),
        ((8, 1), "int64"),
        ((0, 3), "bool"),
        ((4, 4), "int4"),
    ],
)
def test_matches_numpy(implementation, x64, size, dtype):
    value = 1 if dtype in ("bool", "int4") else 1 << (8 * np.dtype(dtype).itemsize - 2)
    masks = (np.stack([awkward_masks(size, seed) for seed in range(4)]) * value).astype(
        jnp.dtype(dtype)
    )
    sizes = np.int32([size, [size[0] // 2, size[1] - 1], [size[0] + 2, 2**31 - 1], [-3, 2]])
    encoded = jax.jit(lambda m, s: jaxops.encode_rle(m, image_size=s, max_runs=400))(masks, sizes)
    for image in range(4):
        expected = oracle.encode_rle(masks[image].astype(bool), 400, sizes[image])
        for got, wanted in zip(jax.device_get(encoded), expected, strict=True):
            assert_same_bits(got[image], wanted)


def test_wide_host_integers_are_not_narrowed():
    assert jaxops.encode_rle(np.array([[[2**32, 0]]])).to_coco()[0]["counts"] == "011"


def test_what_does_not_fit_is_an_error_that_names_the_need(implementation):
    masks = np.eye(4, dtype=bool)[None]
    assert len(jaxops.encode_rle(masks, max_runs=8).to_coco()) == 1
    with pytest.raises(ValueError, match="needs max_runs=8"):
        jaxops.encode_rle(masks, max_runs=7).to_coco()
    of_size = jax.jit(lambda size: jaxops.encode_rle(masks, image_size=size))
    with pytest.raises(ValueError, match=r"needs size=\(4, 5\)"):
        of_size((4, 5)).to_coco()
    with pytest.raises(ValueError, match="must not be negative"):
        of_size((-1, 0)).to_coco()


def test_to_coco_keeps_the_nesting_and_needs_the_host():
    encoded = jaxops.encode_rle(np.zeros((2, 1, 3, 4), bool), image_size=[[3, 4], [1, 2]])
    assert encoded.counts.shape == (2, 1, 33)
    assert encoded.to_coco() == [
        [{"size": [3, 4], "counts": "<"}],
        [{"size": [1, 2], "counts": "2"}],
    ]
    assert jaxops.encode_rle(np.zeros((2, 0, 3, 4), bool)).to_coco() == [[], []]
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(lambda encoded: encoded.to_coco())(encoded)
    with pytest.raises(ValueError, match="must have shapes"):
        encoded._replace(size=encoded.size[0]).to_coco()


def test_it_stays_run_lengths_through_scan_and_a_stored_export():
    masks = np.stack([awkward_masks((3, 5), seed) for seed in range(2)])
    exported = reloaded(lambda masks: jax.lax.map(jaxops.encode_rle, masks), masks)
    assert exported.call(masks).to_coco() == jaxops.encode_rle(masks).to_coco()


@pytest.mark.parametrize("size", [(1, 1), (23, 77), (1500, 1500)])
@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_the_strings_are_pycocotools(implementation, size):
    """The largest has runs of over 2^20."""
    peer, masks = pytest.importorskip("pycocotools.mask"), awkward_masks(size)
    masks = masks if size[0] < 100 else masks[[0, 1, 3, 5, 8]]
    expected = peer.encode(np.asfortranarray(np.moveaxis(masks, 0, -1), np.uint8))
    expected = [{"size": each["size"], "counts": each["counts"].decode()} for each in expected]
    assert jaxops.encode_rle(masks, max_runs=50_000).to_coco() == expected
