"""Every mode, padding, drop-in convention and derivative order, against the oracle."""

import math

import jax
import pytest
import torch

import ref_jax
import torch_impl
from gridtruth.options import GRID_SAMPLE_MODES, GRID_SAMPLE_PADDINGS, MAP_COORDINATES_MODES, MODES
from tests.triton_backend.oracle import assert_close, check, positions, random

PADDINGS = ("zeros", "border", "reflect", "mirror", "wrap")
RULES = [(mode, padding) for mode in MODES for padding in PADDINGS] + [("linear", "extrapolate")]
FLOATS = (torch.float32, torch.float64)


def _check_sample(device, size, dtype, **options):
    image, fill = random(2, 2, *size, dtype=dtype), random(2, dtype=dtype, seed=3)
    coords = positions((2, 60), size, dtype)
    coords[0, 0, 0], coords[1, 1, -1], coords[1, 2, 0] = math.nan, math.inf, -math.inf
    check(device, lambda lib, i, c, f: lib.sample(i, c, fill=f, **options), image, coords, fill)


@pytest.mark.parametrize("padding", [("zeros", "reflect"), ("mirror", "border"), ("wrap",)], ids="-".join)
@pytest.mark.parametrize("mode", MODES)
def test_modes_and_paddings(device, mode, padding):
    dtype = FLOATS[(MODES.index(mode) + len(padding[0])) % 2]
    # One spline of each parity takes the prefilter and its margins, which cost the oracle most of its time.
    prefilter = mode in ("spline2", "spline3")
    _check_sample(device, (5, 4)[: len(padding)], dtype, mode=mode, padding=padding, prefilter=prefilter)


@pytest.mark.parametrize(
    ("mode", "size", "padding"),
    [
        ("nearest", (3, 4, 2), ("border", "wrap", "zeros")),
        ("linear", (3, 4, 2), ("extrapolate", "zeros", "extrapolate")),
        ("linear", (1, 1, 1), ("extrapolate", "mirror", "zeros")),
        ("cubic", (2, 3, 4), ("mirror", "zeros", "border")),
        ("spline2", (1, 2, 1), ("wrap", "mirror", "reflect")),
        ("spline5", (2, 1, 3), ("wrap", "mirror", "reflect")),
    ],
)
def test_volumes_and_short_axes(device, mode, size, padding):
    _check_sample(device, size, torch.float32, mode=mode, padding=padding, indexing="xy", prefilter=False)


@pytest.mark.slow
@pytest.mark.parametrize("size", [(1,), (6,), (2, 5), (3, 2, 4)], ids=str)
@pytest.mark.parametrize(("mode", "padding"), RULES)
def test_every_combination(device, mode, padding, size):
    _check_sample(device, size, FLOATS[len(size) % 2], mode=mode, padding=padding)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", GRID_SAMPLE_PADDINGS)
@pytest.mark.parametrize("mode", GRID_SAMPLE_MODES)
def test_grid_sample(device, mode, padding, align_corners):
    # Sizes at which sixteenths convert to pixels exactly, so that ties and kinks must match.
    image = random(1, 2, 5, 3) if align_corners else random(1, 2, 4, 2)
    steps = torch.cat(
        [torch.arange(-56, 57) / 16, torch.tensor([3e38, -3e38, math.inf, -math.inf, math.nan])]
    )
    inside = torch.arange(len(steps)) % 33 / 16 - 1
    grid = torch.stack([torch.stack([steps, inside], -1), torch.stack([inside, steps], -1)])[None]
    check(device, lambda lib, i, g: lib.grid_sample(i, g, mode, padding, align_corners), image, grid)


@pytest.mark.parametrize("order", [0, 3])
@pytest.mark.parametrize("mode", MAP_COORDINATES_MODES)
def test_map_coordinates(device, mode, order):
    p = torch.cat([torch.arange(-52, 53) / 4, torch.tensor([1e30, -1e30, math.inf, math.nan])])[None]
    check(device, lambda lib, i, p: lib.map_coordinates(i, p, order, mode, 2.5), random(4), p)


@pytest.mark.parametrize(
    ("mode", "padding"),
    [("nearest", "wrap"), ("linear", "zeros"), ("cubic", "border"), ("spline4", "mirror")],
)
def test_splat(device, mode, padding):
    coords = positions((2, 50), (4, 5))
    coords[0, 0, 0] = math.nan
    options = {"mode": mode, "padding": padding}
    check(device, lambda lib, v, c: lib.splat(v, c, (2, 3, 4, 5), **options), random(2, 3, 50), coords)


@pytest.mark.parametrize(
    ("mode", "padding"), [("linear", "zeros"), ("catmull_rom", "border"), ("spline2", "wrap")]
)
def test_second_derivatives(device, mode, padding):
    image, coords = random(2, 4, 5, dtype=torch.float64), positions((40,), (4, 5), torch.float64)
    check(device, lambda lib, i, c: lib.spatial_gradient(i, c, mode=mode, padding=padding), image, coords)


def test_third_derivative_keeps_the_scale_and_sign_of_a_drop_in(device):
    image, grid = random(1, 1, 4, 6, dtype=torch.float64), random(1, 1, 30, 2, dtype=torch.float64, seed=1)
    for mode in ("bilinear", "bicubic"):

        def derivatives(lib, jvp, image, grid, mode=mode):
            def along(function, direction):
                return lambda g: jvp(function, (g,), (direction,))[1]

            first = along(lambda g: lib.grid_sample(image, g, mode, "reflection"), grid)
            second = along(first, grid * grid)
            return second(grid), along(second, grid + 1)(grid)

        with jax.enable_x64(True):
            expected = jax.jit(lambda i, g: derivatives(ref_jax, jax.jvp, i, g))(image.numpy(), grid.numpy())
        actual = derivatives(torch_impl, torch.func.jvp, image.to(device), grid.to(device))
        for ours, theirs in zip(actual, expected, strict=True):
            assert_close(ours, theirs, torch.float64)


def test_mask(device):
    image, mask = random(2, 4, 5), random(4, 5, seed=4) > -0.5

    def call(lib, image, coords):
        return lib.sample(
            image, coords, mask=mask.to(device) if lib is torch_impl else mask.numpy(), fill=3.0
        )

    check(device, call, torch.where(mask, image, math.nan), positions((60,), (4, 5)))


@pytest.mark.parametrize("padding", ["reflect", "mirror", "wrap"])
def test_prefilter_of_lines_longer_than_its_reach(device, padding):
    image = random(2, 150, 3, dtype=torch.float64)
    check(device, lambda lib, i: lib.spline_filter(i, 2, mode="spline5", padding=padding), image)
