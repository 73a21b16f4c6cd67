"""Every recipe of the manual, on 16-bit floats and on masks of 0 and 255."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.manual import recipes_of


def real(*shape, scale=1):
    """Numbers that both bfloat16 and float16 hold."""
    values = np.random.default_rng(shape).random(shape) * scale + 2**-6
    return np.float32(values.astype(jnp.bfloat16))


def boxes(*shape, scale=1):
    low = real(*shape, 2, scale=scale / 2)
    return np.float32(np.concatenate([low, low * 1.2 + scale / 3], -1).astype(jnp.bfloat16))


def bits(*shape):
    return np.kron(real(*shape[:-2], 5, 5) > 0.5, np.ones((shape[-2] // 5, shape[-1] // 5), bool))


def with_head(recipe, head):
    return lambda recipes: functools.partial(recipes[recipe], head)


def box_head(pooled):
    constants = real(6, 3, scale=4), real(6, 3, 4, scale=9)
    return [jnp.asarray(x, pooled.dtype) for x in constants]


def mask_head(pooled):
    return jnp.asarray(real(6, 28, 28), pooled.dtype)


def attend(recipes):
    """The projections are the identity, or give powers of two, and so round nothing."""

    def run(queries, references, memory):
        eye = jnp.eye(2, dtype=memory.dtype)
        weights = {"value": eye[:, None], "offsets": eye.reshape(2, 1, 1, 1, 2), "out": eye[None]}
        weights["logits"] = jnp.zeros((2, 1, 1, 1), memory.dtype)
        return recipes["attention_layer"](weights, queries, references, memory, [(3, 601)])

    return run


PYRAMID, INDEX = [real(1, n, n, 1) for n in (8, 4, 2, 1)], np.arange(6) % 3
HEAD, VALID = (real(80, 80, 4), real(6, 4)), np.array([True, True, False])
MASK_TRUTH, POINTS = bits(3, 600, 600), real(500, 2)

# The page, the recipe or a function of the page's recipes, its arguments, and any static ones.
CASES = {
    "warp": ("sampling", real(30, 640, 1), real(30, 640, 2)),
    "at_points": ("sampling", MASK_TRUTH, POINTS),
    "attention_layer": ("sampling", real(9, 2), real(9, 2), real(1803, 2)),
    "label_map": ("resizing", real(40, 40, 3), (30, 600), (40, 600)),
    "set_loss": (
        "matching",
        real(2, 1, 9, 4),
        real(2, 1, 9, 4),
        INDEX[None, :3],
        real(1, 3, 4),
        VALID[None],
    ),
    "match_masks": ("matching", real(9, 4), real(9, 50, 50), INDEX[:3], MASK_TRUTH, VALID, POINTS),
    "matched_mask_loss": ("matching", real(9, 50, 50), MASK_TRUTH, INDEX[:3] - 1, POINTS),
    "ultralytics_loss": ("mask-head", *HEAD, boxes(6), np.int32(bits(80, 80)), INDEX),
    "yolact_loss": ("mask-head", *HEAD, boxes(6), bits(3, 80, 80), INDEX),
    "decode_ultralytics_8_3": ("mask-head", *HEAD, boxes(6, scale=600), (600, 600)),
    "decode_ultralytics_8_4": ("mask-head", *HEAD, boxes(6, scale=600), (600, 600)),
    "decode_yolact": ("mask-head", *HEAD, boxes(6), (90, 90)),
    "decode_letterboxed": ("mask-head", *HEAD, boxes(6, scale=600), (407, 640), (640, 640)),
    "mask_targets": ("regions", MASK_TRUTH, INDEX, boxes(6, scale=600)),
    "torchvision_mask_targets": ("regions", MASK_TRUTH, INDEX, boxes(6, scale=600)),
    "mask_loss": ("regions", [x[0] for x in PYRAMID], boxes(6, scale=600), MASK_TRUTH, INDEX),
    "torchvision_paste": ("regions", real(6, 28, 28), boxes(6, scale=600), (600, 600)),
    "boundary_loss": ("objects", real(3, 600, 600), MASK_TRUTH),
    "measure_objects": ("objects", MASK_TRUTH, 200),
    "hausdorff_95": ("objects", bits(3, 20, 20), ~bits(3, 20, 20), real(3)),
    "detections": (
        "detection",
        np.hstack([real(6, 4, scale=600), real(6, 7)]),
        HEAD[0],
        (407, 640),
    ),
    "rcnn_detections": ("detection", PYRAMID, boxes(1, 6, scale=1400), np.int32([[803, 1333]])),
    "box_losses": (
        "detection",
        real(1, 6, 4),
        real(1, 6, 4, 4),
        boxes(1, 6, scale=600),
        INDEX[None] - 1,
        INDEX[None, 1:3],
        boxes(1, 2, scale=500),
    ),
}
ADAPTED = {
    "attention_layer": attend,
    "mask_loss": with_head("mask_loss", mask_head),
    "rcnn_detections": with_head("rcnn_detections", box_head),
}
# These round their samples to 16 bits.
TOLERANCES = {"warp": 4e-3, "attention_layer": 4e-3, "matched_mask_loss": 1e-3}


def results(name, change=lambda array: array):
    page, *arguments = CASES[name]
    recipes = recipes_of(f"{page}.md")
    recipe = ADAPTED[name](recipes) if name in ADAPTED else recipes[name]
    arguments = jax.tree.map(
        lambda x: change(jnp.asarray(x)) if isinstance(x, np.ndarray) else x, arguments
    )
    found = jax.jit(lambda: recipe(*arguments))()
    return [np.float64(leaf) for leaf in jax.tree.leaves(found)]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", CASES)
def test_16_bit_floats_give_what_float32_does(name, dtype):
    narrow = results(name, lambda x: x.astype(dtype) if x.dtype == "float32" else x)
    for got, wanted in zip(narrow, results(name), strict=True):
        np.testing.assert_allclose(got, wanted, TOLERANCES.get(name, 1e-5), 1e-6)


def is_mask(x):
    return getattr(x, "dtype", None) == np.bool_ and x.ndim == 3


@pytest.mark.parametrize("name", [name for name in CASES if any(map(is_mask, CASES[name]))])
def test_masks_of_0_and_255_give_what_bools_do(name):
    as_png = results(name, lambda x: x.astype("uint8") * 255 if is_mask(x) else x)
    jax.tree.map(np.testing.assert_array_equal, as_png, results(name))


def test_a_flow_of_zeros_gives_the_image():
    image = jnp.asarray(real(480, 640, 1), "bfloat16")
    assert (
        recipes_of("sampling.md")["warp"](image, jnp.zeros((480, 640, 2), "bfloat16")) == image
    ).all()


@pytest.mark.parametrize("name", ["ultralytics_loss", "yolact_loss"])
@pytest.mark.parametrize("padding", [0, np.nan])
def test_a_slot_with_no_area_adds_nothing(name, padding):
    _, protos, coeffs, corners, truth, index = CASES[name]
    loss = jax.jit(jax.value_and_grad(recipes_of("mask-head.md")[name]))
    padded = np.vstack([corners[:5], np.full((1, 4), padding, "f")])
    expected = loss(protos, coeffs[:5], corners[:5], truth, index[:5])
    for got, wanted in zip(loss(protos, coeffs, padded, truth, index), expected, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-5, 1e-7)


@pytest.mark.parametrize(
    ("name", "place"),
    [("ultralytics_loss", 1), ("yolact_loss", 1), *(("box_losses", place) for place in range(3))],
)
def test_a_prediction_of_nan_gives_a_loss_of_nan(name, place):
    page, *arguments = CASES[name]
    arguments[place] = arguments[place] * np.nan
    assert np.isnan(np.sum(jax.jit(recipes_of(f"{page}.md")[name])(*arguments)))
