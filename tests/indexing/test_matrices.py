"""`transform`, compared with SciPy and OpenCV."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from tests.indexing.libraries import each_library, normal, right_hand_slopes
from tests.indexing.libraries import each_library_and_tensorflow as everywhere


def mapped(matrix, size):
    """The coords `(D, *size)` of a projective matrix, by a plain matrix product."""
    points = np.tensordot(matrix, np.concatenate([np.indices(size), np.ones((1, *size))]), 1)
    return points[:-1] / points[-1]


@everywhere
@pytest.mark.parametrize(
    ("shape", "size"), [((9,), (11,)), ((5, 6), (7, 4)), ((3, 4, 5), None), ((2, 3, 2, 3), (3, 2, 2, 2))]
)
def test_a_batch_equals_scipy(lib, shape, size):
    ndim = len(shape)
    image, matrices = normal(2, 1, *shape), np.eye(ndim, ndim + 1) + normal(2, ndim, ndim + 1) / 3
    expected = [
        ndimage.affine_transform(item[0], matrix, output_shape=size, order=1, mode="grid-constant", cval=2)
        for item, matrix in zip(image, matrices, strict=True)
    ]
    assert_allclose(lib("transform", image, matrices, size, fill=2)[:, 0], expected, atol=1e-13)


@each_library
def test_splines_equal_scipy(lib):
    image, matrix = normal(7, 8), np.eye(2, 3) + normal(2, 3) / 3
    expected = ndimage.affine_transform(image, matrix, order=3, mode="mirror")
    assert_allclose(lib("transform", image, matrix, mode="spline3", padding="mirror"), expected, atol=1e-12)


@everywhere
@pytest.mark.parametrize("shape", [(9,), (3, 4, 5)])
def test_a_square_matrix_divides(lib, shape):
    image, matrix = normal(*shape), np.eye(len(shape) + 1) + normal(*[len(shape) + 1] * 2) / 16
    expected = ndimage.map_coordinates(image, mapped(matrix, shape), order=1, mode="nearest")
    assert_allclose(lib("transform", image, matrix, padding="border"), expected, atol=1e-13)


@everywhere
@pytest.mark.parametrize("name", ["warpAffine", "warpPerspective"])
def test_xy_and_channels_last_equal_opencv(lib, name):
    """Some of OpenCV's versions round positions to 1/32 pixel, so all of these lie on such steps."""
    cv2 = pytest.importorskip("cv2")
    photo = normal(9, 12, 3).astype("float32")
    matrix = np.float32([[0.75, 0.5, -1.25], [-0.25, 1.125, 2], [0, 1, 1]])
    matrix, size = (matrix[:2], (7, 10)) if name == "warpAffine" else (matrix, (2, 10))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    expected = getattr(cv2, name)(photo, matrix, size[::-1], flags=flags, borderValue=(1, 2, 3))
    found = lib("transform", photo, matrix, size, fill=(1, 2, 3), indexing="xy", channels_last=True)
    assert_allclose(found, expected, atol=1e-5)


@everywhere
@pytest.mark.parametrize("leading", [(), (1,)])
def test_a_shared_integer_matrix_turns_labels_exactly(lib, leading):
    labels = np.arange(2 * 2 * 3 * 4, dtype="int32").reshape(2, 2, 3, 4) + 2**24
    quarter_turn = np.int32([[0, 1, 0], [-1, 0, 3]]).reshape(*leading, 2, 3)
    found = lib("transform", labels, quarter_turn, (4, 3), mode="nearest")
    assert_array_equal(found, np.rot90(labels, axes=(2, 3)), strict=True)


@everywhere
def test_a_scaled_identity_returns_the_same_bits(lib):
    """In float32, `41 * (1 / 41)` is not 1."""
    image = normal(6, 50).astype("float32")
    assert_array_equal(lib("transform", image, 41 * np.eye(3, dtype="float32")), image)


@everywhere
def test_a_half_matrix_is_applied_in_float32(lib):
    ramp = np.arange(3000, dtype="float32")
    assert_array_equal(lib("transform", ramp, np.float16([[1, 0.25]]))[:-1], ramp[:-1] + 0.25)


@everywhere
def test_a_mask_leaves_pixels_out(lib):
    depth = np.array([2, np.nan, np.nan, 6, 8])
    found = lib("transform", depth, np.array([[1, 0.5]]), mask=np.isfinite(depth), fill=-1)
    assert_array_equal(found, [2, -1, 6, 7, 8])


@everywhere
@pytest.mark.parametrize("rows", [2, 3])
@pytest.mark.parametrize("spread", [0, 0.1], ids=["on_kinks", "between"])
def test_the_gradient_is_scipys_right_hand_slope(lib, rows, spread):
    image, weights = normal(5, 6), normal(4, 5)
    matrix = np.eye(3) + spread * normal(3, 3) * [[1], [1], [0.3 * (rows == 3)]]

    def loss(at):
        values = ndimage.map_coordinates(image, mapped(at, (4, 5)), order=1, mode="grid-constant")
        return np.sum(weights * values)

    found = lib.gradients("transform", image, matrix[:rows], (4, 5), weights=weights)[1]
    # On kinks a larger divisor moves every point to the left, so there only the other rows compare.
    compared = rows if spread else 2
    assert_allclose(found[:compared], right_hand_slopes(loss, matrix, 1e-8)[:compared], atol=1e-4)


@everywhere
@pytest.mark.parametrize(("padding", "far"), [("zeros", -1), ("border", 13), ("wrap", np.nan)])
def test_the_horizon_adds_nothing_to_the_gradient(lib, padding, far):
    """The positions are `(p + 1) / (2 - p)`: 1/2, 2 and infinity."""
    row, matrix = np.float32([2, 3, 7, 13]), np.float32([[1, 1], [-1, 2]])
    options = {"padding": padding, "fill": -1}
    assert_array_equal(lib("transform", row, matrix, (3,), **options), [2.5, 7, far])
    found = lib.gradients("transform", row, matrix, (3,), **options)[1]
    assert_allclose(found, [[6, 0.5 + 6], [-12, -0.25 - 12]])


@everywhere
@pytest.mark.parametrize("scale", [1e-25, -1e25])
def test_the_scale_of_a_homography_does_not_matter(lib, scale):
    row, matrix = np.float32([2, 3, 7, 13]), np.float32([[1.5, 1], [-1, 2]]) * np.float32(scale)
    assert_allclose(lib("transform", row, matrix, (2,)), [2.5, 10], rtol=1e-6)
    found = lib.gradients("transform", row, matrix, (2,))[1]
    assert_allclose(found * scale, [[6, 0.5 + 6], [-15, -0.25 - 15]], rtol=1e-5)


@everywhere
@pytest.mark.parametrize("rows", [2, 3])
def test_a_bad_matrix_spoils_only_its_own_item(lib, rows):
    image, matrices = normal(7, 1, 3, 4).astype("float32"), np.tile(np.eye(3, dtype="float32"), (7, 1, 1))
    matrices[1, 0, 0], matrices[2, 1, 2], matrices[3, 1, 2], matrices[4] = np.nan, np.inf, -3e38, 0
    matrices[5, 2, 2], matrices[6, 2, 2] = np.inf, 1e-30
    found = lib("transform", image, matrices[:, :rows], fill=5)
    assert_array_equal(found[0], image[0])
    assert np.isnan(found[1]).all() and (found[2:4] == 5).all()
    assert_array_equal(found[4], np.full((1, 3, 4), np.nan if rows == 3 else image[4, 0, 0, 0]))
    gradients = lib.gradients("transform", image, matrices[:, :rows], fill=5)
    assert np.isfinite(gradients[0]).all() and np.isfinite(gradients[1]).all()
    assert gradients[1][0].any() and not gradients[1][1:4].any()
