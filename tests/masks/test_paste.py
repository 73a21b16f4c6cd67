import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests import oracle
from tests.support import assert_same_bits, region_cases


@pytest.mark.parametrize("case", region_cases("paste_masks"), ids=lambda case: str(case["shape"]))
def test_detectron2s_cases(any_implementation, case):
    masks = np.float32(np.arange(np.prod(case["shape"])) * 37 % 101 / 100).reshape(case["shape"])
    size = case["args"]["size"]
    paste = functools.partial(
        jaxops.paste_masks, **case["args"], output="rle", max_runs=np.prod(size) + 1
    )
    encoded = jax.jit(paste)(masks, np.float32(case["boxes"])).to_coco()
    assert encoded == [{"size": size, "counts": counts} for counts in case["counts"]]


@pytest.mark.parametrize(
    ("shape", "size", "dtype"),
    [
        ((7, 28, 28), (150, 201), "float32"),
        ((131, 3, 5), (20, 70), "bfloat16"),
        ((4, 40, 60), (17, 9), "float64"),
        ((3, 1, 1), (33, 300), "float16"),
        ((0, 2, 2), (5, 5), "float32"),
        ((2, 0, 2), (5, 5), "float32"),
        ((2, 2, 2), (0, 5), "float32"),
    ],
)
def test_matches_numpy_in_every_form(implementation, x64, shape, size, dtype):
    rng, sides = np.random.default_rng(0), np.array(size[::-1])
    masks, corners = (
        rng.random((2, *shape)).astype(jnp.dtype(dtype)),
        rng.uniform(-0.2, 0.8, (2, shape[0], 2)),
    )
    boxes = np.float32(
        np.concatenate([corners, corners + rng.uniform(-0.1, 1, corners.shape)], -1)
        * np.tile(sides, 2)
    )
    image_size = np.array([size, [size[0] + 3, size[1] * 2 // 3]])

    @jax.jit
    def run(masks, boxes, image_size):
        paste = functools.partial(
            jaxops.paste_masks, masks, boxes, size, threshold=0.4, image_size=image_size
        )
        return (
            paste(),
            paste(output="packed"),
            paste(output="labels"),
            paste(output="rle", max_runs=500),
        )

    pasted, packed, labels, encoded = jax.device_get(run(masks, boxes, image_size))
    assert_same_bits(packed, np.packbits(pasted, -1))
    for image in range(2):
        values = oracle.paste_values(masks[image], boxes[image], image_size[image])
        clear = ~oracle.on_canvas(abs(values - 0.4) < 1e-4, size)
        np.testing.assert_array_equal(
            pasted[image][clear], oracle.on_canvas(values >= 0.4, size)[clear]
        )
        assert_same_bits(labels[image], oracle.labels(pasted[image]))
        for got, wanted in zip(
            encoded, oracle.encode_rle(pasted[image], 500, image_size[image]), strict=True
        ):
            assert_same_bits(got[image], wanted)


def test_wild_boxes(implementation):
    boxes = [[np.nan, 0, 4, 4], [0, 0, np.inf, 4], [3, 0, 1, 4], [2, 2, 2, 3], [-3e38, 0, 3e38, 4],
             [1e30, 1e30, 2e30, 2e30], [-1e30, -1e30, 1e30, 1e30]]  # fmt: skip
    pasted = jaxops.paste_masks(np.ones((7, 2, 2), bool), boxes, (4, 6))
    assert pasted.sum((1, 2)).tolist() == [0] * 6 + [24]


def test_a_value_at_the_threshold_is_set(implementation):
    masks, boxes = np.float32([[[0.5, 0.25, 0]]]), [[0, 0, 3, 1]]
    assert jaxops.paste_masks(masks, boxes, (1, 4)).ravel().tolist() == [1, 0, 0, 0]
    assert jaxops.paste_masks(masks, boxes, (1, 4), threshold=1e-300).ravel().tolist() == [
        1,
        1,
        0,
        0,
    ]


@pytest.mark.parametrize(("dtype", "value"), [("uint8", 255), ("int16", -7), ("int64", 2**32)])
def test_every_nonzero_integer_is_set(implementation, dtype, value):
    masks, boxes = np.random.default_rng(0).random((2, 5, 5)) < 0.5, [[3, 1, 40, 33]] * 2
    expected = jaxops.paste_masks(np.float32(masks), boxes, (48, 48))
    assert_same_bits(jaxops.paste_masks((masks * value).astype(dtype), boxes, (48, 48)), expected)
