"""The recipes of docs/objects.md and the rows of the porting page, on real images."""

import cc3d
import cv2
import jax
import numpy as np
import pytest
from scipy import ndimage
from skimage import data, filters, measure, morphology, segmentation

import jaxops
from tests.manual import recipes_of
from tests.support import python_output

RECIPES = recipes_of("objects.md")


def coins():
    return data.coins() > filters.threshold_local(data.coins(), 151, offset=-10)


@pytest.mark.parametrize(("connectivity", "steps"), [(4, 1), (8, 2), (6, 1), (18, 2), (26, 3)])
def test_real_images_are_labelled_as_by_scikit_image_and_scipy(implementation, connectivity, steps):
    grey = data.camera()[100:300] if connectivity in (4, 8) else data.lfw_subset()[:40] * 255
    classes = np.uint8(grey // 52)
    labels, count = jaxops.connected_components(classes, connectivity)
    expected, expected_count = measure.label(classes, connectivity=steps, return_num=True)
    assert np.array_equal(labels, expected) and count == expected_count > 10
    assert np.array_equal(labels, cc3d.connected_components(classes, connectivity=connectivity))
    structure = ndimage.generate_binary_structure(grey.ndim, steps)
    binary = jaxops.connected_components(classes > 1, connectivity).labels
    assert np.array_equal(binary, ndimage.label(classes > 1, structure)[0])


def test_distances_in_real_images_are_scipys_and_opencvs(implementation):
    for mask in coins(), data.horse(), ~data.horse():
        found = jaxops.distance_transform(mask)
        np.testing.assert_allclose(found, ndimage.distance_transform_edt(mask), 1e-6)
        theirs = cv2.distanceTransform(np.uint8(mask), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        np.testing.assert_allclose(found, theirs, 1e-5)


def test_cleaning_is_scikit_images():
    solid = morphology.remove_small_holes(coins(), max_size=199, connectivity=1)
    expected = morphology.remove_small_objects(solid, max_size=199, connectivity=2)
    assert (solid != coins()).any() and (expected != solid).any()
    np.testing.assert_array_equal(RECIPES["cleaned"](np.uint8(coins()) * 255, 200), expected)


def test_the_coins_are_counted_and_measured():
    count, found, in_use = RECIPES["measure_objects"](coins(), 200)
    mask = np.asarray(RECIPES["cleaned"](coins(), 200))
    regions = measure.regionprops(measure.label(mask))
    assert count == in_use.sum() == len(regions) == 24
    assert found.areas[in_use].tolist() == [region.area for region in regions]
    assert found.windows[in_use][:, [1, 0, 3, 2]].tolist() == [list(r.bbox) for r in regions]
    centroids = found.centroids[in_use] - 0.5
    np.testing.assert_allclose(centroids[:, ::-1], [r.centroid for r in regions], 1e-6)
    theirs = cv2.connectedComponentsWithStats(np.uint8(mask))[3][1:]
    np.testing.assert_allclose(np.sort(centroids, 0), np.sort(theirs, 0), 1e-6)


def test_the_boundary_loss_and_its_gradient():
    horse = ~data.horse()[::4, ::4]
    masks = np.stack([horse, np.zeros_like(horse), np.ones_like(horse)])
    signed = np.zeros(masks.shape)
    inside, outside = map(ndimage.distance_transform_edt, (horse, ~horse))
    signed[0] = outside * ~horse - (inside - 1) * horse
    logits = np.zeros(masks.shape, "float32")
    loss, gradient = jax.jit(jax.value_and_grad(RECIPES["boundary_loss"]))(logits, masks)
    np.testing.assert_allclose(loss, signed.mean() / 2, 1e-5)
    np.testing.assert_allclose(gradient, signed / 4 / signed.size, 1e-5)


def test_the_hausdorff_distance_between_all_pairs_of_surface_voxels():
    from scipy.spatial import distance

    z, y, x = np.indices((12, 20, 24))
    ball, slab = (z - 6) ** 2 * 4 + (y - 9) ** 2 + (x - 11) ** 2 < 70, (z < 7) & (x > 5) & (y > 3)
    spacing = np.array([2.5, 0.8, 1])

    def points(mask):
        outline = segmentation.find_boundaries(np.pad(mask, 1), mode="inner")[1:-1, 1:-1, 1:-1]
        return np.argwhere(outline) * spacing

    pairs = distance.cdist(points(ball), points(slab))
    expected = max(np.percentile(pairs.min(axis), 95) for axis in (0, 1))
    np.testing.assert_allclose(RECIPES["hausdorff_95"](ball, slab, spacing), expected, 1e-5)
    assert np.isnan(RECIPES["hausdorff_95"](ball, ball & False, spacing))


def test_the_picture_is_drawn(tmp_path):
    assert python_output("-m", "examples.objects", "--out", tmp_path / "a.png").startswith(
        "24 coins"
    )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
