import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxops
from tests import oracle
from tests.masks.heads import make_head
from tests.support import assert_same_bits, examples, random_windows


@examples(30)
@given(
    grid=st.sampled_from([(12, 20), (1, 1), (7, 5), (40, 33), (50, 300)]),
    size=st.sampled_from([(48, 80), (21, 15), (5, 3), (1, 1), (131, 77), (0, 9), (20, 70)]),
    k=st.sampled_from([32, 1, 5, 19, 64]),
    n=st.sampled_from([6, 1, 0, 131]),
    dtype=st.sampled_from(["float32", "float32", "float64", "bfloat16", "float16"]),
    crop=st.sampled_from(["after", "before"]),
    activation=st.sampled_from([None, "sigmoid"]),
    threshold=st.sampled_from([None, 0.3]),
    letterbox=st.booleans(),
    seed=st.integers(0, 999),
)
def test_matches_numpy(
    implementation, x64, grid, size, k, n, dtype, crop, activation, threshold, letterbox, seed
):
    protos, coeffs, windows = make_head((2,), grid, k, n, dtype, seed)
    windows = windows if crop == "before" else random_windows((2, n), size, seed)
    margins = np.random.default_rng(seed).integers(-4, 9, (2, 4)) / 32 * np.tile(grid[::-1], 2)
    source = [0, 0, *grid[::-1]] + margins * [1, 1, -1, -1] if letterbox else None
    options = {"crop": crop, "activation": activation}

    @jax.jit
    def run(*head, source):
        decode = functools.partial(
            jaxops.decode_masks, *head, size, threshold=threshold, source=source, **options
        )
        return decode(), decode(output="packed"), decode(output="labels")

    masks, packed, labels = map(np.asarray, run(protos, coeffs, windows, source=source))
    assert (masks.shape, masks.dtype) == ((2, n, *size), bool)
    assert_same_bits(packed, np.packbits(masks, -1))
    level = threshold or (0.5 if activation else 0)
    for image in range(2):
        rectangle = None if source is None else source[image]
        values = oracle.decode_values(
            protos[image], coeffs[image], windows[image], size, source=rectangle, **options
        )
        # Rounding may decide a pixel that is all but at the threshold, though not one cropped to 0.
        clear = (abs(values - level) > 5e-4) | (values == 0)
        np.testing.assert_array_equal(masks[image][clear], (values > level)[clear])
        assert_same_bits(labels[image], oracle.labels(masks[image]))


@pytest.mark.parametrize("scale", [1, 3, 7, 41])
def test_a_cropped_mask_does_not_leak_at_pixel_centres(implementation, scale):
    """At odd scales some samples fall exactly on a centre, and give its neighbour no weight."""
    protos, coeffs = np.ones((1, 47, 1), np.float32), np.ones((46, 1), np.float32)
    windows = np.int32([[x, 0, x + 1, 1] for x in range(46)])
    masks = jaxops.decode_masks(protos, coeffs, windows, (1, 47 * scale), crop="before")
    assert_same_bits(
        masks, oracle.decode_values(protos, coeffs, windows, (1, 47 * scale), "before") > 0
    )


def test_a_source_strips_letterbox_borders(implementation):
    protos, coeffs, _ = make_head((), (16, 16), 4, 3, "float32", 0)
    protos, coeffs, windows = protos.round(), coeffs.round(), [[0, 0, 64, 32]] * 3
    content = jaxops.decode_masks(protos[4:12], coeffs, windows, (32, 64))
    protos[:4] = protos[12:] = np.nan
    assert content.any()
    assert_same_bits(
        jaxops.decode_masks(protos, coeffs, windows, (32, 64), source=[0, 4, 16, 12]), content
    )


@pytest.mark.parametrize("corner", [np.nan, np.inf])
def test_a_source_that_is_not_finite_selects_nothing(implementation, corner):
    ones = np.ones((2, 4, 4, 1), np.float32)
    source = [[0, 0, corner, 4], [0, 0, 4, 4]]
    masks = jaxops.decode_masks(ones, ones[:, 0, :1], [[[0, 0, 8, 8]]] * 2, (8, 8), source=source)
    assert masks.sum((1, 2, 3)).tolist() == [0, 64]


def test_may_sit_inside_a_differentiated_function(implementation):
    def area(protos):
        masks = jaxops.decode_masks(protos, protos[0, :1], [[0, 0, 3, 2]], (4, 4))
        return masks.sum() * protos[0, 0, 0]

    assert jax.grad(area)(jnp.ones((2, 2, 1))).ravel().tolist() == [6, 0, 0, 0]


def test_holds_no_float_mask(kernel):
    head = make_head((), (40, 40), 8, 20, "float32", 0)
    decode = jax.jit(lambda *head: jaxops.decode_masks(*head, (160, 160), output="packed"))
    assert decode.lower(*head).compile().memory_analysis().temp_size_in_bytes < 1024


@pytest.mark.parametrize("crop", ["after", "before"])
@pytest.mark.parametrize("letterbox", [False, True])
def test_a_traced_image_size_gives_the_bits_of_a_static_one(implementation, crop, letterbox):
    size, sizes = (50, 140), np.int32([[50, 140], [21, 77], [63, 135], [0, 9]])
    protos, coeffs, windows = make_head((4,), (21, 27), 5, 7, "float32", 0)
    windows = windows if crop == "before" else random_windows((4, 7), size)
    sources = np.float32([[0, 2.25, 27, 18.75]] * 4)

    def decode(image, size, **options):
        source = jnp.asarray(sources[image]) if letterbox else None
        head = protos[image], coeffs[image], windows[image]
        return jaxops.decode_masks(*head, size, crop=crop, source=source, **options)

    @jax.jit
    def run(sizes):
        forms = ("bool", "packed", "labels", "rle")
        return [decode(..., size, image_size=sizes, output=output) for output in forms]

    masks, packed, labels, encoded = jax.device_get(run(sizes))
    assert masks.any()
    assert_same_bits(packed, np.packbits(masks, -1))
    for image, own in enumerate(sizes):
        expected = oracle.on_canvas(np.asarray(decode(image, own)), size)
        assert_same_bits(masks[image], expected)
        assert_same_bits(labels[image], oracle.labels(expected))
        for got, wanted in zip(encoded, oracle.encode_rle(expected, 8 * 140 + 1, own), strict=True):
            assert_same_bits(got[image], wanted)


def test_run_lengths_of_100_masks_at_4k_need_little_memory(implementation):
    head = make_head((), (160, 160), 32, 100, "float32", 0)
    decode = jax.jit(lambda *head: jaxops.decode_masks(*head, (2160, 3840), output="rle"))
    memory = decode.lower(*head).compile().memory_analysis()
    assert memory.temp_size_in_bytes + memory.output_size_in_bytes < 150 * 2**20
