"""The oracle and the port, against implementations that nobody here wrote."""

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose
from scipy import ndimage

from gridtruth.options import GRID_SAMPLE_MODES, GRID_SAMPLE_PADDINGS, MAP_COORDINATES_MODES, PERIODIC
from tests.sampling.subjects import Torch

ORDERS = {"nearest": 0, "linear": 1, "spline2": 2, "spline3": 3, "spline4": 4, "spline5": 5}
SCIPY_MODES = {
    "zeros": "grid-constant",
    "border": "nearest",
    "reflect": "reflect",
    "mirror": "mirror",
    "wrap": "grid-wrap",
}


def close(actual, expected, tolerance=1e-11):
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("padding", GRID_SAMPLE_PADDINGS)
@pytest.mark.parametrize(
    ("mode", "size"),
    [*((mode, (5, 8)) for mode in GRID_SAMPLE_MODES), ("bilinear", (3, 1, 4)), ("nearest", (2, 5, 1))],
)
def test_grid_sample_equals_pytorch(lib, rng, mode, size, padding, corners):
    image = rng.normal(size=(2, 3, *size))
    # Sixteenths convert exactly, and hit ties, kinks and the seams of several reflections.
    grid = rng.integers(-80, 80, (2, *[1] * (len(size) - 2), 20, 30, len(size))) / 16
    grid[1] = rng.uniform(-1.3, 1.3, grid[1].shape)
    grid[0, ..., :10, :, :] = rng.integers(-18, 19, grid[0, ..., :10, :, :].shape) / 16
    options = mode, padding, corners
    expected = F.grid_sample(torch.from_numpy(image), torch.from_numpy(grid), *options).numpy()
    close(lib.grid_sample(image, grid, *options), expected)
    cotangent = rng.normal(size=expected.shape)
    ours = lib.gradients(
        lambda lib, *args: lib.grid_sample(*args, *options), image, grid, cotangent=cotangent
    )
    theirs = Torch("cpu").gradients(
        lambda _, *args: F.grid_sample(*args, *options), image, grid, cotangent=cotangent
    )
    close(ours[0], theirs[0])
    close(ours[1], theirs[1])


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("size", [(2, 3, 4, 7), (1, 1, 1, 5), (2, 1, 3, 1, 4), (2, 1, 2, 5, 4)])
@pytest.mark.filterwarnings("ignore:Since version 1.3.0")
def test_affine_grid_equals_pytorch(lib, rng, size, corners):
    theta = rng.normal(size=(size[0], len(size) - 2, len(size) - 1))
    expected = F.affine_grid(torch.from_numpy(theta), size, corners).numpy()
    close(lib.affine_grid(theta, size, corners), expected)
    close(lib.affine_grid(theta, (size[0], *size[2:], size[1]), corners, channels_last=True), expected)
    cotangent = rng.normal(size=expected.shape)
    ours = lib.gradients(lambda lib, theta: lib.affine_grid(theta, size, corners), theta, cotangent=cotangent)
    theirs = Torch("cpu").gradients(
        lambda _, theta: F.affine_grid(theta, size, corners), theta, cotangent=cotangent
    )
    close(ours[0], theirs[0])


@pytest.mark.parametrize("mode", MAP_COORDINATES_MODES)
@pytest.mark.parametrize("order", range(6))
def test_map_coordinates_equals_scipy(lib, rng, order, mode):
    # Long enough for SciPy's reflect prefilter to be exact.
    image = rng.normal(size=(19, 22))
    coordinates = np.hstack(
        [
            rng.integers(-180, 180, (2, 1500)) / 2,
            rng.integers(-4, 46, (2, 500)) / 2,
            rng.uniform(-40, 60, (2, 500)),
        ]
    )
    expected = ndimage.map_coordinates(image, coordinates, order=order, mode=mode, cval=0.7)
    close(lib.map_coordinates(image, coordinates, order, mode, 0.7), expected)


@pytest.mark.parametrize("mode", MAP_COORDINATES_MODES)
@pytest.mark.parametrize("order", [0, 3])
def test_map_coordinates_on_short_axes_without_prefilter(lib, rng, order, mode):
    image, coordinates = rng.normal(size=(1, 2, 3)), rng.integers(-16, 16, (3, 2000)) / 2
    coordinates[0, :1000] = 0
    expected = ndimage.map_coordinates(image, coordinates, order=order, mode=mode, cval=0.7, prefilter=False)
    close(lib.map_coordinates(image, coordinates, order, mode, 0.7, False), expected)


def test_map_coordinates_takes_nested_lists(lib):
    assert lib.map_coordinates(np.arange(12.0).reshape(4, 3), [[0.5, 2], [0.5, 1]], order=1).tolist() == [
        2,
        7,
    ]


@pytest.mark.parametrize("padding", SCIPY_MODES)
@pytest.mark.parametrize(
    ("mode", "size"),
    [
        *((mode, (21,)) for mode in ORDERS),
        ("linear", (3, 4, 2, 5)),
        ("linear", (2, 3, 1, 4, 2)),
        ("nearest", (2, 3, 1, 4, 2)),
    ],
)
def test_sample_equals_scipy(lib, rng, mode, size, padding):
    image = rng.normal(size=size)
    coords = rng.uniform(-1.5, 2.5, (300, len(size))) * size
    coords[:150] = rng.uniform(-1, size, (150, len(size)))
    expected = ndimage.map_coordinates(
        image, coords.T, order=ORDERS[mode], mode=SCIPY_MODES[padding], cval=-2
    )
    close(lib.sample(image, coords, mode=mode, padding=padding, fill=-2), expected)


@pytest.mark.parametrize("padding", PERIODIC)
@pytest.mark.parametrize("mode", ["spline2", "spline5"])
def test_spline_filter_equals_scipy(lib, rng, mode, padding):
    image = rng.normal(size=(2, 40, 45))
    expected = np.stack(
        [ndimage.spline_filter(plane, ORDERS[mode], mode=SCIPY_MODES[padding]) for plane in image]
    )
    coefficients = lib.spline_filter(image, 2, mode=mode, padding=padding)
    close(coefficients, expected)
    close(
        lib.sample(coefficients, lib.pixel_grid((40, 45)), mode=mode, padding=padding, prefilter=False), image
    )


@pytest.mark.parametrize(
    ("padding", "border"),
    [
        ("zeros", cv2.BORDER_CONSTANT),
        ("border", cv2.BORDER_REPLICATE),
        ("reflect", cv2.BORDER_REFLECT),
        ("mirror", cv2.BORDER_REFLECT_101),
        ("wrap", cv2.BORDER_WRAP),
    ],
)
@pytest.mark.parametrize(
    ("mode", "interpolation"),
    [("nearest", cv2.INTER_NEAREST), ("linear", cv2.INTER_LINEAR), ("cubic", cv2.INTER_CUBIC)],
)
def test_sample_equals_opencv(lib, rng, mode, interpolation, padding, border):
    image = rng.uniform(size=(7, 10, 3)).astype(np.float32)
    # Odd thirty-seconds: OpenCV may round positions to 1/32, and rounds ties to even.
    # Its cubic also clamps them to [-16, 32) here, where it disagrees with itself on a padded image.
    xy = (rng.integers(-240, 496, (20, 30, 2)) / 16 + 1 / 32).astype(np.float32)
    expected = cv2.remap(image, xy, None, interpolation, borderMode=border, borderValue=(1, 2, 3))
    values = lib.sample(
        image, xy, mode=mode, padding=padding, fill=(1, 2, 3), indexing="xy", channels_last=True
    )
    close(values, expected, 1e-5)


def test_catmull_rom_reproduces_a_parabola(lib, rng):
    p = rng.uniform(1, 7, (50, 1))
    close(lib.sample(np.arange(10.0) ** 2, p, mode="catmull_rom"), p[:, 0] ** 2)
    close(lib.spatial_gradient(np.arange(10.0) ** 2, p, mode="catmull_rom"), 2 * p)


def test_extrapolate_reproduces_a_bilinear_surface(lib, rng):
    def surface(r, c):
        return 1 + 2 * r - 3 * c + r * c

    p = rng.uniform(-20, 20, (50, 2))
    close(lib.sample(surface(*np.indices((3, 4), float)), p, padding="extrapolate"), surface(*p.T))
