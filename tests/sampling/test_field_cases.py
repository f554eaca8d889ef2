"""Small inputs that samplers in use get wrong or refuse. The values are worked out by hand."""

import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import jax.scipy.ndimage
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import ref_jax
import torch_impl
from gridtruth.options import GRID_SAMPLE_MODES, GRID_SAMPLE_PADDINGS, MODES, PADDINGS

A = np.float32([2, 3, 7, 13])
B = np.float32([[2, 3], [7, 13]])


def at(*positions):
    return np.float32(positions)[:, None]


def along_a(lib, xs, image=A, **options):
    grid = np.float32([[x, 0] for x in xs])[None, None]
    return lib.grid_sample(image.reshape(1, 1, 1, -1), grid, **options).ravel()


@pytest.mark.parametrize("mode", MODES)
def test_nan_coordinate_gives_nan_there_alone(lib, mode):
    for padding in PADDINGS if mode == "linear" else PADDINGS[:-1]:
        assert_allclose(lib.sample(A, at(np.nan, 2), mode=mode, padding=padding), [np.nan, 7], rtol=1e-5)


@pytest.mark.parametrize("mode", GRID_SAMPLE_MODES)
@pytest.mark.parametrize("padding", GRID_SAMPLE_PADDINGS)
def test_nan_huge_and_infinite_grids(lib, mode, padding):
    expected = {
        "zeros": [np.nan, 0, 0, 0, 0, 7],
        "border": [np.nan, 13, 13, 2, 2, 7],
        # Such a float is a multiple of the period, 4, and so the centre.
        "reflection": [np.nan, *[{"nearest": 7, "bilinear": 5, "bicubic": 4.53125}[mode], np.nan] * 2, 7],
    }
    values = along_a(lib, [np.nan, 3e38, np.inf, -3e38, -np.inf, 0.25], mode=mode, padding_mode=padding)
    assert_allclose(values, expected[padding], rtol=1e-6)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_infinite_positions(lib, mode):
    far = at(np.inf, -np.inf, 3e38)
    assert_array_equal(lib.sample(A, far, mode=mode, fill=-np.inf), [-np.inf] * 3)
    assert_array_equal(lib.sample(A, far, mode=mode, padding="border"), [13, 2, 13])
    # The integer that the float 3e38 holds, modulo 3.
    wrapped = A[int(far[2, 0]) % 3]
    assert_array_equal(lib.sample(A[:3], far, mode=mode, padding="wrap"), [np.nan, np.nan, wrapped])


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_nan_fill_at_weight_zero(lib, mode):
    assert lib.sample(A, at(3), fill=np.nan, mode=mode) == 13
    assert not np.isfinite(lib.spatial_gradient(A, at(3), fill=np.nan, mode=mode))


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_large_half_image(lib, dtype):
    value = lib.grid_sample(
        np.ones((1, 1, 256, 256), dtype), np.ones((1, 1, 1, 2), dtype), align_corners=True
    )
    assert value.dtype == dtype
    assert value == 1


def test_half_arithmetic(lib):
    stripes = (np.arange(512) % 2).astype(jnp.bfloat16).reshape(1, 1, 1, 512)
    assert lib.grid_sample(stripes, np.array([[[[0.5, 0]]]], jnp.bfloat16)) == 0.5


def test_half_gradients_are_summed_in_float32(lib):
    image, coords = np.ones(4, jnp.bfloat16), np.ones((1024, 1), np.float32)
    by_image, _ = lib.gradients(lambda lib, *args: lib.sample(*args), image, coords)
    assert by_image[1] == 1024  # bfloat16 stops counting at 256


def test_mixed_types(lib):
    values = along_a(lib, [0], image=A.astype(np.float16))
    assert values.dtype == np.float16
    assert values == 5


@pytest.mark.parametrize("padding", PADDINGS)
def test_identity_returns_the_same_bits(lib, padding):
    image = np.resize(np.float32([0, 1000, -0.0, np.nan, 1e-30, np.inf, -0.0, 0.1, -np.inf]), (3, 5, 20))
    coords = lib.pixel_grid((5, 20)).astype(np.float32)
    for mode in ["linear"] if padding == "extrapolate" else ["nearest", "linear"]:
        values = lib.sample(image, coords, mode=mode, padding=padding, fill=np.nan)
        finite = np.isfinite(image)
        assert_array_equal(values[finite].view(np.uint32), image[finite].view(np.uint32))
        assert_array_equal(values, image)


@pytest.mark.parametrize(
    ("dtype", "label"),
    [
        (np.int32, 16777217),
        (np.int64, -(2**62) - 1),
        (np.uint64, 2**64 - 1),
        (np.uint16, 65535),
        (bool, True),
    ],
)
def test_integer_labels(lib, dtype, label):
    values = lib.sample(np.array([0, label], dtype), at(1.2, 0, np.nan, 9), mode="nearest", fill=1)
    assert values.dtype == dtype
    assert values.tolist() == [label, 0, 1, 1]
    masked = lib.sample(np.array([0, label], dtype), at(1, 0), mode="nearest", fill=1, mask=np.array([0, 1]))
    assert masked.tolist() == [label, 1]


def test_integer_image_has_a_gradient(lib):
    image = A.astype(np.int32)
    assert lib.sample(image, at(1.5)) == 5
    assert lib.spatial_gradient(image, at(1.5)) == 4
    pixels = lib.array(image)
    assert lib.gradients(lambda lib, coords: lib.sample(pixels, coords), at(1.5))[0] == 4


def test_slope_on_a_pixel_is_the_right_hand_one(lib):
    assert lib.gradients(lambda lib, *args: lib.sample(*args), A, at(1))[1] == 4
    assert lib.spatial_gradient(A, at(-1, 0, 3, 4)).ravel().tolist() == [2, 1, -13, 0]
    assert lib.spatial_gradient(A, at(-1, 0, 3), padding="border").ravel().tolist() == [0, 1, 0]
    assert lib.spatial_gradient(A, at(-1, 0, 3), padding="mirror").ravel().tolist() == [-1, 1, -6]


def test_ties(lib):
    assert lib.sample(A, at(0.5, 1.5, 2.5), mode="nearest").tolist() == [3, 7, 13]
    assert along_a(lib, [-0.5, 0, 0.5], mode="nearest").tolist() == [2, 7, 7]
    assert lib.sample(A, at(np.nextafter(np.float32(0.5), 0)), mode="nearest") == 2


def test_far_reflection(lib):
    assert along_a(lib, [-3.5], padding_mode="reflection") == 10


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extrapolating_as_far_as_a_float_goes(lib, dtype):
    """The image is `2 + col`, whose two products overflow or cancel where the value does neither."""
    image, far = dtype([[2, 3], [2, 3]]), dtype(3e38 if dtype is np.float32 else 1.5e308)
    points = dtype([[0.5, far], [0.5, -far], [far, 0.5], [1e9, 1], [far, far], [1, 1000]])
    expected = dtype([far, -far, 2.5, 3, far, 1002])
    assert_array_equal(lib.sample(image, points, padding="extrapolate"), expected)
    assert_array_equal(lib.sample(image.T, points, padding="extrapolate", indexing="xy"), expected)


def test_extrapolating_beyond_a_float_and_beside_a_nan(lib):
    image = np.float32([[2, 4], [2, 4], [np.nan, 0]])
    points = np.float32([[0.5, 3e38], [0.5, -3e38], [1, 1e6], [-0.5, 1e6], [-1, 3e38]])
    values = lib.sample(image, points, padding=("zeros", "extrapolate"))
    assert_array_equal(values, [np.inf, -np.inf, 2e6 + 2, 1e6 + 1, 0])


def test_fill_and_wrap(lib):
    assert lib.sample(A, at(3.5), fill=100) == 56.5
    assert lib.sample(A, at(3.5), padding="wrap") == 7.5


def test_one_name_two_meanings(lib):
    assert lib.sample(A, at(3.25), padding="constant") == 9.75
    assert lib.sample(A, at(3.25), padding="wrap") == 10.25
    assert lib.map_coordinates(A, at(3.25), 1, "constant") == 0
    assert lib.map_coordinates(A, at(3.25), 1, "wrap") == 2.25


def test_cubic_spline(lib):
    assert_allclose(lib.map_coordinates(A, at(1.5), 3, "mirror"), 4.375, rtol=1e-6)


def test_coordinates_broadcast_as_in_jax(lib):
    rows, cols = np.float32([[0], [0.5], [1]]), np.float32([[0, 0.25, 0.5, 1]])
    for coordinates in ([rows, cols], (rows, cols[0]), [0.5, cols], [np.int32([[0], [1]]), cols]):
        expected = jax.scipy.ndimage.map_coordinates(B, list(map(jnp.asarray, coordinates)), 1)
        assert_array_equal(
            lib.map_coordinates(B, list(map(lib.array, coordinates)), 1), expected, strict=True
        )

    def blend(library, rows, cols):
        return library.map_coordinates(lib.array(B), [rows, cols], 1, "nearest")

    # B is 2 + 5 row + col + 5 row col.
    by_rows, by_cols = lib.gradients(blend, rows[:2], cols[:, :2])
    assert (by_rows.tolist(), by_cols.tolist()) == ([[11.25], [11.25]], [[4.5, 4.5]])


def test_a_row_in_half_precision_does_not_round_the_others(lib):
    rows = [lib.array(np.float16([0])), lib.array(np.int32([4097]))]
    assert lib.map_coordinates(np.arange(5000, dtype=np.float32)[None], rows, 1) == 4097


@pytest.mark.parametrize("fill", [np.nan, -np.inf, [np.nan], np.float32([np.nan])], ids=str)
def test_a_spline_warns_of_a_fill_that_is_not_finite(lib, fill):
    with pytest.warns(UserWarning, match=r"fill is NaN or infinite.*inside\(coords, size\)") as caught:
        lib.sample(A, at(1), mode="spline3", fill=fill)
    assert [Path(warning.filename).name for warning in caught] == ["subjects.py"]  # the caller's line
    with pytest.warns(UserWarning, match="cval is NaN or infinite.*mode='constant'"):
        lib.map_coordinates(A, at(1), 3, "grid-constant", fill)


def test_the_ways_to_mark_the_outside_of_a_spline_do_not_warn(lib):
    points = at(1, 3.5)
    with warnings.catch_warnings(action="error", category=UserWarning):
        marked = np.where(lib.inside(points, (4,)), lib.sample(A, points, mode="spline3"), np.nan)
        cut = lib.map_coordinates(A, points.T, 3, "constant", np.nan)
        unused = lib.sample(A, points, mode="spline3", padding="mirror", fill=np.nan)
    assert_allclose([marked, cut], [[3, np.nan]] * 2, rtol=1e-5)
    assert np.isfinite(unused).all()


def test_cubic_in_3d(lib):
    assert (
        lib.grid_sample(A.reshape(1, 1, 1, 1, 4), np.zeros((1, 1, 1, 1, 3), np.float32), "bicubic") == 4.53125
    )


@pytest.mark.parametrize(
    ("library", "transforms", "array"), [(ref_jax, jax, jnp.array), (torch_impl, torch.func, torch.tensor)]
)
def test_forward_mode_and_second_order(library, transforms, array):
    def value(point):
        return library.grid_sample(array(B)[None, None], point.reshape(1, 1, 1, 2), align_corners=True).sum()

    assert transforms.jvp(value, (array([0.0, 0.0]),), (array([1.0, 0.0]),)) == (6.25, 1.75)
    assert transforms.hessian(value)(array([0.0, 0.0])).tolist() == [[0, 1.25], [1.25, 0]]


def test_batched_affine_grid_needs_no_fallback():
    thetas = torch.randn(4, 2, 2, 3, generator=torch.Generator().manual_seed(0))
    with warnings.catch_warnings(action="error"):
        grids = torch.vmap(lambda theta: torch_impl.affine_grid(theta, (2, 1, 3, 5)))(thetas)
    expected = torch.nn.functional.affine_grid(thetas.flatten(0, 1), [8, 1, 3, 5], align_corners=False)
    torch.testing.assert_close(grids.flatten(0, 1), expected)


def test_a_point_that_wraps_to_just_before_the_last_pixel_has_that_cells_slope(lib):
    def wrapped(library, image, coordinates):
        return library.map_coordinates(image, coordinates, 1, "wrap")

    assert_array_equal(lib.gradients(wrapped, A, np.float32([[-1e-9, -0.5]]))[1], [[6, 6]])


def test_a_point_cut_on_one_axis_has_no_slope_on_the_other_beside_a_nan(lib):
    def cut(library, image, coordinates):
        return library.map_coordinates(image, coordinates, 1, "constant")

    assert_array_equal(lib.gradients(cut, B * np.nan, np.float32([[-1], [0.5]]))[1], 0)


def test_infinity_is_beyond_an_axis_too_long_for_float32(lib):
    image = np.ones(2**26 + 2, np.uint8)
    image[-1] = 2
    assert lib.sample(image, at(np.inf), mode="nearest", padding="border") == 2
    assert lib.sample(image, at(np.inf), mode="nearest") == 0


@pytest.mark.slow
def test_over_two_to_the_31_elements(lib):
    image = np.zeros((2**16 + 2, 2**15), np.uint8)
    image[-1, -2:] = 100, 200
    assert lib.sample(image, np.float32([2**16 + 1, 2**15 - 1]), mode="nearest") == 200
    assert lib.sample(image, np.float32([2**16 + 1, 2**15 - 1.5])) == 150
