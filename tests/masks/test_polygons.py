"""`draw_polygons` against a point-in-polygon test in exact arithmetic."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests import oracle
from tests.catalog import run_together
from tests.support import assert_same_bits

NAN = (np.nan, np.nan)
SQUARE = [(1, 1), (4, 1), (4, 3), (1, 3)]


def padded(*instances):
    longest = max(map(len, instances))
    return np.float32([[*own, *[NAN] * (longest - len(own))] for own in instances])


def random_outlines(n, slots, size, steps, seed=0):
    """They cross themselves and the image's sides. With few `steps` in a pixel, ties are common."""
    rng = np.random.default_rng(seed)
    vertices = np.round(rng.uniform(-0.2, 1.2, (n, slots, 2)) * size[::-1] * steps) / steps
    vertices[rng.random(vertices.shape) < rng.uniform(0, 0.1, (n, 1, 1))] = np.nan
    return np.float32(vertices)


def test_random_outlines_in_every_output(implementation):
    size = 70, 133
    parts = [random_outlines(3, 40, size, steps, steps) for steps in (1, 2, 100)]
    vertices = np.concatenate(parts)
    masks = oracle.draw_polygons(vertices, size)
    draw = functools.partial(jaxops.draw_polygons, size=size)
    cases = [functools.partial(draw, output=output) for output in ("bool", "packed", "labels")]
    cases.append(functools.partial(draw, output="rle", max_runs=1500))
    dense, packed, labels, runs = run_together([(case, [vertices]) for case in cases])
    assert_same_bits(dense, masks)
    assert_same_bits(packed, np.packbits(masks, -1))
    assert_same_bits(labels, np.int32(masks.any(0) * (masks.argmax(0) + 1)))
    jax.tree.map(assert_same_bits, tuple(runs), oracle.encode_rle(masks, 1500))


def test_unusual_outlines(implementation):
    far, tiny = 3e38, 1e-42
    vertices = padded(
        [(0, 0), (8, 6), (8, 0), (0, 6)],  # a bow tie
        [*SQUARE, *SQUARE],  # twice round is outside
        [*SQUARE, NAN, *SQUARE],  # but two outlines are a union
        [vertex for vertex in SQUARE for _ in range(3)],
        [(1, 1), NAN, (0, 0), (7, 5), (np.inf, 0), (0, np.nan), NAN, *SQUARE],
        [(0.5, 0.5), (3.5, 0.5), (3.5, 2.5), (0.5, 2.5)],
        [(-far, -far), (far, far), (-far, far)],
        [(-1e20, -1e20), (1e20, 1e20), (1e20, -1e20)],
        [(2, 1), (far, 1e38), (-1e9, 3e9)],
        [(-1e7, -1e7 + 1), (1e7, 1e7), (0, 9)],
        [(tiny, 0), (6, 6), (9, 0)],
        [(-tiny, 0), (6, 6), (9, 0)],
    )
    found = np.asarray(jaxops.draw_polygons(vertices, (6, 8)))
    assert_same_bits(found, oracle.draw_polygons(vertices, (6, 8)))
    assert found[1:6].sum((1, 2)).tolist() == [0, 6, 6, 6, 6] and found[5, 0, 0]
    assert (found[6] == np.tri(6, 8, -1)).all() and (found[6] != found[7]).all()
    assert found[11].sum() - found[10].sum() == 6


def test_a_mesh_of_triangles_covers_each_pixel_once(implementation):
    rng = np.random.default_rng(0)
    nodes = np.moveaxis(np.indices((6, 6)), 0, -1) * 12 - 5 + rng.integers(-4, 5, (6, 6, 2)) / 2
    a, b, c, d = nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]
    triangles = np.stack([np.stack([a, b, c], 2), np.stack([a, d, c], 2)]).reshape(-1, 3, 2)
    assert (jaxops.draw_polygons(triangles, (50, 50)).sum(0) == 1).all()


def test_a_long_outline_over_several_bands(implementation):
    turn = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    radius = 0.4 + 0.08 * np.sin(17 * turn)
    vertices = np.float32([(0.5 + radius * [np.cos(turn), np.sin(turn)]).T * [40, 600]])
    expected = oracle.draw_polygons(vertices, (600, 40))
    assert_same_bits(jaxops.draw_polygons(vertices, (600, 40)), expected)


def test_the_last_pixels_of_the_widest_image(kernel):
    side = 2**23
    mask = jaxops.draw_polygons(
        [[(side - 2.5, 0), (side, 0), (side, 1), (side - 2.5, 1)]], (1, side)
    )
    assert np.flatnonzero(mask).tolist() == [side - 3, side - 2, side - 1]


@pytest.mark.parametrize(
    ("shape", "size"), [((0, 4), (3, 5)), ((2, 0), (3, 5)), ((2, 4), (0, 5)), ((0, 2, 4), (3, 0))]
)
def test_nothing_to_draw(implementation, shape, size):
    vertices = np.ones((*shape, 2), "float32")
    masks = jaxops.draw_polygons(vertices, size)
    assert masks.shape == (*shape[:-1], *size) and not masks.any()
    assert (jaxops.draw_polygons(vertices, size, output="rle").runs == 1).all()


def test_vertices_as_people_write_them():
    expected = oracle.draw_polygons(np.float32([SQUARE]), (4, 5))
    forms = [[SQUARE], np.uint8([SQUARE]), np.float64([SQUARE]), jnp.asarray([SQUARE], "bfloat16")]
    for form in forms:
        assert_same_bits(jaxops.draw_polygons(form, np.array([4, 5])), expected)
    moved = jax.jit(lambda x: jaxops.draw_polygons([[(x, 1), *SQUARE[1:]]], (4, 5)))
    assert_same_bits(moved(1), expected)
    assert jaxops.draw_polygons([], (4, 5)).shape == (0, 4, 5)
    assert jaxops.draw_polygons([[(0, 0), (1e300, 0), (0, 1e300)]], (4, 5)).all()


def test_under_grad_it_acts_as_a_constant():
    def loss(scale):
        return scale * jaxops.draw_polygons(scale * np.float32([SQUARE]), (4, 5)).sum()

    assert jax.grad(loss)(1.0) == 6
