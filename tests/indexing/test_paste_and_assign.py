import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from tests.indexing.libraries import TORCH, each_library, normal, right_hand_slopes


@each_library
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_whole_positions_are_slice_assignment(lib, dtype):
    canvas, patch = normal(3, 2, 6, 7).astype(dtype), normal(2, 3, 4).astype(dtype)
    canvas[0, 0, 2, 3] = canvas[0, 0, 0, 2] = np.nan  # beneath the patch, and beside it
    expected = canvas.copy()
    expected[0, :, 1:4, 2:6] = patch
    expected[1, :, :2, 5:] = patch[:, 1:, :2]
    found = lib("paste", canvas, patch, np.array([[1, 2], [-1, 5], [40, 0]]))
    assert found.dtype == dtype
    assert_array_equal(found, expected)


@each_library
def test_paste_a_volume_with_channels_last_and_numbers_for_a_position(lib):
    canvas, patch = normal(4, 5, 6, 2), normal(2, 2, 3, 2)
    expected = canvas.copy()
    expected[1:3, 2:4, 3:6] = patch
    assert_array_equal(lib("paste", canvas, patch, (3, 2, 1), indexing="xy", channels_last=True), expected)


@each_library
@pytest.mark.parametrize(
    "alpha", [None, 0.3, np.linspace(0, 1, 12).reshape(3, 4)], ids=["none", "number", "map"]
)
def test_paste_blends_as_a_shifted_layer(lib, alpha):
    canvas, patch, position = normal(6, 7), normal(3, 4), np.array([3.6, -0.75])

    def placed(layer):
        return ndimage.shift(np.pad(layer, [(0, 3), (0, 3)]), position, order=1, mode="grid-constant")

    opacity = np.broadcast_to(1.0 if alpha is None else alpha, patch.shape)
    expected = canvas * (1 - placed(opacity)) + placed(opacity * patch)
    assert_allclose(lib("paste", canvas, patch, position, alpha=alpha), expected, atol=1e-14)


@each_library
def test_paste_slope_on_whole_pixels_is_the_right_hand_one(lib):
    canvas, patch, position, weights = normal(6, 7), normal(3, 4), np.array([1.0, 2]), normal(6, 7, seed=1)
    expected = right_hand_slopes(lambda at: np.sum(weights * TORCH("paste", canvas, patch, at)), position)
    assert_allclose(lib.gradients("paste", canvas, patch, position, weights=weights)[2], expected, atol=1e-5)


@each_library
def test_patch_at_no_position_is_dropped(lib):
    canvas, patch = normal(3, 1, 4, 4), normal(2, 2)
    positions = np.array([[np.nan, 1], [np.inf, 1], [1, -1e30]])
    assert_array_equal(lib("paste", canvas, patch, positions), canvas)
    gradients = lib.gradients("paste", canvas, patch, positions)
    assert_array_equal(gradients[1], 0)
    assert_array_equal(gradients[2], 0)


@each_library
@pytest.mark.parametrize("size", [(5, 6), (4, 5, 6)])
def test_whole_coords_are_index_assignment(lib, size):
    canvas, values = normal(2, 3, *size).astype("float32"), normal(2, 3, 7).astype("float32")
    index = np.unravel_index(np.random.default_rng(0).permutation(np.prod(size))[:7], size)
    canvas[(0, 0, *(axis[0] for axis in index))] = np.nan
    expected = canvas.copy()
    expected[(..., *index)] = values
    assert_array_equal(lib("assign", canvas, np.stack(index, -1), values), expected)


@each_library
def test_assign_a_colour_to_one_point_of_each_item(lib):
    canvas = normal(2, 4, 5, 3)
    expected = canvas.copy()
    expected[:, 1, 4] = 1, 2, 3
    found = lib("assign", canvas, np.array([4.0, 1]), np.arange(1.0, 4), indexing="xy", channels_last=True)
    assert_array_equal(found, expected)


@each_library
def test_assign_blends_averages_and_drops(lib):
    coords = np.array([[0.25], [3], [3], [9], [np.nan]])
    canvas, values = np.full(5, 10.0), np.array([2.0, 4, 6, 8, 8])
    assert_allclose(lib("assign", canvas, coords, values), [4, 8, 10, 5, 10])
    gradients = lib.gradients("assign", canvas, coords, values)
    assert_allclose(gradients[0], [0.25, 0.75, 1, 0, 1])
    assert_allclose(gradients[2], [1, 0.5, 0.5, 0, 0])
    # Moving right, a collided point leaves the mean to the other, and starts to replace the next 10.
    assert_allclose(gradients[1][:, 0], [0, 0.5 - 6, -0.5 - 4, 0, 0])


@each_library
def test_assign_a_number_and_no_points(lib):
    assert_array_equal(lib("assign", np.zeros(3), np.array([[1.0]]), 0.1), [0, 0.1, 0])
    assert_array_equal(lib("assign", np.ones((2, 3)), np.zeros((0, 2)), np.zeros(0)), np.ones((2, 3)))


@each_library
def test_rounding_inside_a_patch_does_not_choose_the_gradient(lib):
    coords = np.stack(np.mgrid[:12, :12], -1).astype("float32") + np.float32([1.3, 2.1])
    canvas, values = normal(16, 16).astype("float32"), normal(12, 12).astype("float32")
    assert_array_equal(lib.gradients("assign", canvas, coords, values)[0][2:13, 3:14], 0)


@each_library
def test_a_transparent_nan_is_not_pasted(lib):
    args, alpha = (np.ones(4), np.array([np.nan, 5, np.inf]), np.array([0.5])), np.array([0.0, 1, 0])
    assert_array_equal(lib("paste", *args, alpha=alpha), [1, 3, 3, 1])
    assert all(np.isfinite(part).all() for part in lib.gradients("paste", *args, alpha=alpha).values())
