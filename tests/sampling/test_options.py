"""Shapes, layouts, masks, fills and types."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from gridtruth.options import MODES, PADDINGS, SPLINES

A = np.array([2.0, 3, 7, 13])


@pytest.mark.parametrize(
    ("image", "coords", "result", "result_channels_last"),
    [
        ((4, 5), (2,), (), ()),
        ((4, 5), (6, 7, 2), (6, 7), (6, 7)),
        ((3, 4, 5), (6, 7, 2), (3, 6, 7), (6, 7, 3)),
        ((8, 3, 4, 5), (2,), (8, 3), (8, 3)),
        ((8, 3, 4, 5), (6, 2), (8, 3, 6), (8, 6, 3)),
        ((8, 3, 4, 5), (8, 6, 2), (8, 3, 6), (8, 6, 3)),
        ((8, 3, 4, 5), (1, 6, 7, 2), (8, 3, 6, 7), (8, 6, 7, 3)),
        ((3, 4, 5), (0, 2), (3, 0), (0, 3)),
        ((0, 3, 4, 5), (6, 2), (0, 3, 6), (0, 6, 3)),
        ((0, 4, 5), (6, 2), (0, 6), (6, 0)),
    ],
)
def test_shapes_and_layouts(lib, rng, image, coords, result, result_channels_last):
    pixels, points = rng.normal(size=image), rng.uniform(-1, 5, coords)
    values, slopes = lib.sample(pixels, points), lib.spatial_gradient(pixels, points)
    assert (values.shape, slopes.shape) == (result, (*result, 2))
    for index in np.ndindex(image[:-2]):
        own = points[index[0] % len(points)] if len(image) == 4 and len(coords) > 2 else points
        expected = ndimage.map_coordinates(pixels[index], own.reshape(-1, 2).T, order=1, mode="grid-constant")
        assert_allclose(values[index].ravel(), expected, atol=1e-12)

    def last(array, to=-1):
        return np.moveaxis(array, len(image) - 3, to) if len(image) > 2 else array

    other = {"indexing": "xy", "channels_last": True}
    assert lib.sample(last(pixels), points[..., ::-1], **other).shape == result_channels_last
    assert_allclose(lib.sample(last(pixels), points[..., ::-1], **other), last(values), atol=1e-12)
    assert_allclose(
        lib.spatial_gradient(last(pixels), points[..., ::-1], **other),
        last(slopes, -2)[..., ::-1],
        atol=1e-12,
    )
    by_image, by_coords = lib.gradients(
        lambda lib, *args: lib.sample(*args), pixels, points, cotangent=values
    )
    assert by_coords.shape == coords
    assert_allclose(
        lib.splat(last(values), points[..., ::-1], last(pixels).shape, **other), last(by_image), atol=1e-12
    )


@pytest.mark.parametrize(("images", "grids"), [(1, 3), (3, 1)])
def test_either_batch_of_grid_sample_may_be_one(lib, rng, images, grids):
    image, grid = rng.normal(size=(images, 2, 4, 5)), rng.uniform(-1, 1, (grids, 3, 6, 2))
    full = image.repeat(3 // images, 0), grid.repeat(3 // grids, 0)
    assert_allclose(lib.grid_sample(image, grid), lib.grid_sample(*full), atol=1e-12)
    shared, separate = (
        lib.gradients(lambda lib, *args: lib.grid_sample(*args), *args) for args in ((image, grid), full)
    )
    for one, each in zip(shared, separate, strict=True):
        assert_allclose(one, each.sum(0, keepdims=True) if len(one) == 1 else each, atol=1e-12)


def test_padding_per_axis(lib, rng):
    image, coords = rng.normal(size=(3, 4)), rng.uniform(-6, 8, (200, 2))
    padded = np.pad(np.pad(image, [(9, 9), (0, 0)], "wrap"), [(0, 0), (9, 9)], "symmetric")
    expected = ndimage.map_coordinates(padded, coords.T + 9, order=1)
    assert_allclose(lib.sample(image, coords, padding=("wrap", "reflect")), expected, atol=1e-12)


def test_fill_per_channel_is_differentiable(lib):
    image, coords, fill = np.stack([A, -A]), np.array([[3.5], [-7], [1], [np.nan]]), np.array([100.0, 1])
    assert_array_equal(lib.sample(image, coords, fill=fill), [[56.5, 100, 3, np.nan], [-6, 1, -3, np.nan]])
    gradients = lib.gradients(
        lambda lib, image, coords, fill: lib.sample(image, coords, fill=fill), image, coords, fill
    )
    assert gradients[1].ravel().tolist() == [87 + 14, 0, 0, 0]
    assert gradients[2].tolist() == [1.5, 1.5]


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic", "spline3"])
def test_a_nan_point_sends_nothing_to_any_gradient(lib, rng, mode):
    image, fill = rng.normal(size=(2, 4, 5)), np.array([1.0, 2])
    coords = np.array([[3.3, 0.2], [np.nan, 1], [1, np.inf]])

    def function(lib, image, coords, fill):
        return lib.sample(image, coords, mode=mode, padding=("zeros", "wrap"), fill=fill) ** 2

    alone, together = (lib.gradients(function, image, points, fill) for points in (coords[:1], coords))
    assert_allclose(together[0], alone[0], atol=1e-12)
    assert_allclose(together[1], np.vstack([alone[1], np.zeros((2, 2))]), atol=1e-12)
    assert_allclose(together[2], alone[2], atol=1e-12)


def test_mask(lib):
    image, mask = np.array([2, np.nan, 7, 13, np.nan, np.inf]), np.array([1, 0, 1, 1, 0, 0], bool)
    coords = np.array([[0.5], [1], [2.25], [4.5], [-0.5], [np.nan]])
    assert_array_equal(lib.sample(image, coords, mask=mask, fill=-1), [2, -1, 8.5, -1, 2, np.nan])
    assert_array_equal(
        lib.sample(image, coords, mask=mask, fill=-1, mode="nearest"), [-1, -1, 7, -1, 2, np.nan]
    )
    assert lib.spatial_gradient(image, coords, mask=mask).ravel().tolist() == [0, 0, 6, 0, 0, 0]
    by_image, by_coords, by_mask = lib.gradients(
        lambda lib, image, coords, mask: lib.sample(image, coords, mask=mask),
        image,
        coords,
        mask.astype(float),
    )
    assert by_image.tolist() == [2, 0, 0.75, 0.25, 0, 0]
    assert by_coords.ravel().tolist() == [0, 0, 6, 0, 0, 0]
    assert by_mask.tolist() == [0, 0, 0.75 * -1.5, 0.25 * 4.5, 0, 0]


def test_mask_of_weights_per_item(lib, rng):
    image, mask, coords = (
        rng.normal(size=(2, 3, 4, 5)),
        rng.uniform(size=(2, 4, 5)),
        rng.uniform(-3, 7, (40, 2)),
    )
    values = lib.sample(image, coords, mask=mask, padding="mirror")
    for item, channel in np.ndindex(2, 3):
        total, divisor = (
            ndimage.map_coordinates(plane, coords.T, order=1, mode="mirror")
            for plane in (image[item, channel] * mask[item], mask[item])
        )
        assert_allclose(values[item, channel], total / divisor, atol=1e-12)


@pytest.mark.parametrize("mode", SPLINES)
def test_splines_return_the_pixels_on_short_axes(lib, rng, mode):
    for size, padding in (
        ((1, 2, 3), ("reflect", "reflect", "wrap")),
        ((2, 1, 3), ("zeros", "mirror", "border")),
    ):
        image = rng.normal(size=size)
        assert_allclose(
            lib.sample(image, lib.pixel_grid(size), mode=mode, padding=padding, fill=5), image, atol=1e-11
        )


@pytest.mark.parametrize("padding", PADDINGS[1:])
def test_an_axis_of_length_one_repeats(lib, padding):
    coords = np.array([[-7.25, 1.5], [0, 1.5], [3.5, 1.5]])
    assert_allclose(lib.sample(A[None], coords, padding=padding), 5)
    assert_allclose(lib.spatial_gradient(A[None], coords, padding=padding), [[0, 4]] * 3, atol=1e-15)


@pytest.mark.parametrize("mode", MODES)
def test_taps_are_the_jacobian_with_respect_to_the_image(lib, rng, mode):
    image, coords, options = (
        rng.normal(size=(4, 6)),
        rng.uniform(-4, 9, (5, 8, 2)),
        {"mode": mode, "padding": ("zeros", "mirror")},
    )
    indices, weights = lib.taps(image.shape, coords, **options)
    assert indices.shape == (*weights.shape, 2)
    assert ((indices >= 0) & (indices < image.shape)).all()
    expected = lib.sample(image, coords, prefilter=False, **options)
    assert_allclose((weights * image[indices[..., 0], indices[..., 1]]).sum(-1), expected, atol=1e-12)


def test_taps_by_hand(lib):
    indices, weights = lib.taps((4, 9), np.array([[6.25, 3.5], [np.nan, 0]]), indexing="xy")
    assert indices[0, :2].tolist() == [[6, 3], [7, 3]]
    assert weights.tolist() == [[0.375, 0.125, 0, 0], [0, 0, 0, 0]]


def test_splat_keeps_a_nan_value_to_the_pixels_that_it_weighs_on(lib):
    coords = lib.pixel_grid((3, 20))
    values = np.arange(60.0).reshape(3, 20)
    values[1, 5], values[0, 19] = np.nan, np.inf
    assert_array_equal(lib.splat(values, coords, (3, 20)), values)


@pytest.mark.parametrize(
    ("image", "coords", "result"),
    [
        (np.float32, np.float64, np.float32),
        (np.float64, np.float16, np.float64),
        (jnp.bfloat16, np.float32, jnp.bfloat16),
        (np.uint8, np.float16, np.float32),
        (np.int64, np.float64, np.float64),
        (np.uint16, np.int64, np.float32),
        (np.float32, np.uint8, np.float32),
    ],
)
@pytest.mark.parametrize("mode", ["linear", "spline3"])
def test_result_types(lib, mode, image, coords, result):
    values = lib.sample(A.astype(image), np.array([[2], [0]], coords), mode=mode)
    assert values.dtype == result
    assert_allclose(values.astype(float), [7, 2], rtol=1e-5)
    assert lib.splat(np.ones(1, image), np.array([[2]], coords), (4,), mode=mode).dtype == result


def test_bool_images_blend_and_integer_coords_are_exact(lib):
    assert lib.sample(np.array([False, True]), np.float32([0.25])) == 0.25
    assert lib.sample(A.astype(np.float32), np.array([2**24 + 1], np.int32), padding="wrap") == 3


def test_grids(lib):
    assert lib.pixel_grid((2, 3))[1, 2].tolist() == [1, 2]
    assert lib.pixel_grid((2, 3), indexing="xy")[1, 2].tolist() == [2, 1]
    grid = np.array([[-1.0, 1], [0.5, 0]])
    for corners, coords in ((True, [[2, 0], [1, 3]]), (False, [[2.5, -0.5], [1, 3.25]])):
        assert_allclose(lib.to_pixels(grid, (3, 5), corners), coords)
        assert_allclose(lib.to_pixels(grid, (3, 5), corners, indexing="xy"), np.flip(coords, -1))
        assert_allclose(lib.to_normalized(np.array(coords), (3, 5), corners), grid, atol=1e-15)
        assert_allclose(
            lib.to_normalized(np.flip(coords, -1), (3, 5), corners, indexing="xy"), grid, atol=1e-15
        )
    assert lib.to_normalized(np.zeros(2), (1, 3), True).tolist() == [-1, 0]
    points = np.array([[0, 0], [2, 4], [2.001, 4], [-1e-9, 0], [np.nan, 1], [1, np.inf], [4, 2]])
    assert lib.inside(points, (3, 5)).tolist() == [True, True] + [False] * 5
    assert lib.inside(points[-1], (3, 5), indexing="xy")
    assert lib.inside(np.ones(3), (10**5,) * 3)


def test_rows_of_python_numbers_are_not_narrowed(lib):
    assert lib.map_coordinates(np.arange(10), [[2.49999999]], order=0) == 2
