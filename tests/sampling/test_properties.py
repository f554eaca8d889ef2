"""Seeded properties of the port. `make sanitize` runs these under AddressSanitizer and UBSan."""

import math
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_impl
from gridtruth.options import (
    GRID_SAMPLE_MODES,
    GRID_SAMPLE_PADDINGS,
    MAP_COORDINATES_MODES,
    MODES,
    PADDINGS,
)

SANITIZED = bool(os.environ.get("GRIDTRUTH_SANITIZED"))
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=400 if SANITIZED else 120)
BACKENDS = [("portable",), *(("cpu", name) for name in torch_impl.instruction_sets())]
backends = st.sampled_from(BACKENDS)


class Scene(NamedTuple):
    image: torch.Tensor
    coords: torch.Tensor
    options: dict
    rng: np.random.Generator


def restride(tensor, rng):
    """The same values with the axes in any order in memory, gaps between elements, or a repeated axis."""
    kind = rng.integers(6)
    if kind == 0:
        order = rng.permutation(tensor.ndim)
        return tensor.permute(*order).contiguous().permute(*np.argsort(order))
    if kind == 1:
        return tensor.movedim(1, -1).contiguous().movedim(-1, 1)
    axis = int(rng.integers(tensor.ndim))
    if kind == 2:
        return tensor.repeat_interleave(2, axis)[(slice(None),) * axis + (slice(1, None, 2),)]
    return tensor.narrow(axis, 0, 1).clone().expand(tensor.shape) if kind == 3 else tensor


@st.composite
def scenes(draw, paddings=PADDINGS, dtypes=(torch.float64,), axes=(1, 2, 2, 3)):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    ndim, mode = int(rng.choice(axes)), str(rng.choice([*MODES, "linear", "linear", "nearest"]))
    size = rng.choice([1, 2, 3, 5, 9, 24][: 7 - ndim], ndim)
    batch, channels = rng.integers(1, 3), rng.choice([1, 2, 3, 4, 7, 17][: 7 - ndim])
    allowed = [name for name in paddings if name != "extrapolate" or mode == "linear"]
    dtype = dtypes[rng.integers(len(dtypes))]
    points = (rng.choice([1, batch]), rng.integers(1, 4), rng.choice([1, 7, 16, 40, 270][: 7 - ndim]), ndim)
    reach = rng.choice([-0.2, 0.1, 3])
    coords = (rng.uniform(-reach, 1 + reach, points) * size - 0.5).round(rng.choice([0, 1, 9]))
    image = torch.tensor(rng.normal(size=(batch, channels, *size)), dtype=dtype)
    options = {"mode": mode, "padding": tuple(str(name) for name in rng.choice(allowed, ndim))}
    return Scene(restride(image, rng), restride(torch.tensor(coords, dtype=dtype), rng), options, rng)


def with_any_bits(coords, rng):
    """With a share of the numbers replaced by arbitrary bit patterns, and by the worst of them."""
    array = coords.numpy()
    wild = rng.integers(0, 256, (*array.shape, array.itemsize), np.uint8).view(array.dtype)[..., 0]
    worst = rng.choice(
        [math.nan, math.inf, -math.inf, 2.0**31, -(2.0**31), 2.0**63, -1e-30, -0.0, 3e38], array.shape
    )
    mixed = np.where(rng.uniform(size=array.shape) < 0.5, wild, worst.astype(array.dtype))
    return restride(
        torch.tensor(np.where(rng.uniform(size=array.shape) < rng.choice([0, 0.05, 0.6]), mixed, array)), rng
    )


def assert_backends_agree(function, image, coords, rng):
    results, cotangent = [], None
    for backend in BACKENDS:
        inputs = image.detach().requires_grad_(), coords.detach().requires_grad_()
        with torch_impl.use_backend(*backend):
            plain, values = function(image, coords), function(*inputs)
        if cotangent is None:
            cotangent = restride(torch.tensor(rng.normal(size=(1, *values.shape)), dtype=values.dtype), rng)[
                0
            ]
        results.append((plain, values, *torch.autograd.grad(values, inputs, cotangent)))
    for result in results[1:]:
        for actual, expected in zip(result, results[0], strict=True):
            # Sums have up to a few thousand terms, and a spline's coefficients are many times its pixels.
            tolerance = 1000 * torch.finfo(image.dtype).eps * (10 + expected.nan_to_num().abs().max().item())
            torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance, equal_nan=True)


@pytest.mark.skipif(not SANITIZED, reason="only under make sanitize")
def test_the_sanitized_build_is_the_one_in_use():
    import _gridtruth_cpu

    assert b"__asan_report" in Path(_gridtruth_cpu.__file__).read_bytes()


@seeded
@given(scenes(axes=(1, 2, 3, 4)), backends)
def test_splat_is_the_adjoint_of_sample(scene, backend):
    if scene.coords.shape[-1] > 3:
        backend, scene.options["mode"] = ("portable",), "linear"
    with torch_impl.use_backend(*backend):
        sampled = torch_impl.sample(scene.image, scene.coords, **scene.options)
        values = restride(torch.tensor(scene.rng.normal(size=sampled.shape)), scene.rng)
        splatted = torch_impl.splat(values, scene.coords, scene.image.shape, **scene.options)
    products = sampled * values
    assert abs(products.sum() - (splatted * scene.image).sum()) <= 1e-11 * (1 + products.abs().sum())


@seeded
@given(scenes(PADDINGS[1:]), backends)
def test_weights_sum_to_one(scene, backend):
    weights = torch_impl.taps(scene.image.shape[2:], scene.coords, **scene.options).weights
    torch.testing.assert_close(weights.sum(-1), torch.ones_like(weights[..., 0]), rtol=0, atol=1e-11)
    with torch_impl.use_backend(*backend):
        values = torch_impl.sample(torch.ones_like(scene.image), scene.coords, **scene.options)
    torch.testing.assert_close(values, torch.ones_like(values), rtol=0, atol=1e-11)


@seeded
@given(scenes(), backends)
def test_whole_coordinates_return_pixels(scene, backend):
    with torch_impl.use_backend(*backend):
        values = torch_impl.sample(
            scene.image, torch_impl.pixel_grid(scene.image.shape[2:])[None], fill=3, **scene.options
        )
    torch.testing.assert_close(
        values, scene.image, rtol=0, atol=1e-11 if "spline" in scene.options["mode"] else 0
    )


@seeded
@given(scenes(["wrap"]), backends)
def test_a_whole_shift_commutes_under_wrap(scene, backend):
    coords = (scene.coords * 64).round() / 64
    shift = scene.rng.integers(-50, 50, coords.shape[-1])
    rolled = scene.image.roll(shift.tolist(), list(range(2, scene.image.ndim)))
    with torch_impl.use_backend(*backend):
        moved = torch_impl.sample(rolled, coords + torch.tensor(shift), **scene.options)
        torch.testing.assert_close(
            moved, torch_impl.sample(scene.image, coords, **scene.options), rtol=0, atol=1e-11
        )


@seeded
@given(scenes(PADDINGS[:-1], (torch.float32, torch.float64)))
def test_backends_agree_on_sample(scene):
    options = scene.options | {"fill": float(scene.rng.integers(2))}
    if options["mode"] in ("nearest", "linear") and scene.rng.integers(2):
        options["mask"] = restride(
            torch.tensor(scene.rng.uniform(size=scene.image[:, 0].shape) < 0.7), scene.rng
        )
    function = (
        torch_impl.sample if scene.rng.integers(4) or "mask" in options else torch_impl.spatial_gradient
    )
    coords = with_any_bits(scene.coords, scene.rng)
    if "mask" in options:
        coords = torch.where(
            coords.abs() < 0.01, 0, coords
        )  # a vanishing divisor magnifies rounding without bound
    assert_backends_agree(lambda *args: function(*args, **options), scene.image, coords, scene.rng)


@seeded
@given(scenes(dtypes=(torch.float32, torch.float64)))
def test_backends_agree_on_the_drop_ins(scene):
    rng, ndim = scene.rng, scene.coords.shape[-1]
    if ndim > 1 and rng.integers(3):
        options = (
            str(rng.choice(GRID_SAMPLE_MODES)),
            str(rng.choice(GRID_SAMPLE_PADDINGS)),
            bool(rng.integers(2)),
        )
        grid = torch_impl.to_normalized(scene.coords, scene.image.shape[2:], False)
        # To 1/1024, which converts exactly whether or not a backend fuses the multiplication.
        grid = with_any_bits(grid, rng)
        grid = torch.where(grid.abs() < 1e6, (grid * 1024).round() / 1024, grid)[
            (slice(None), *[None] * (ndim - 2))
        ]
        assert_backends_agree(lambda *args: torch_impl.grid_sample(*args, *options), scene.image, grid, rng)
    else:
        options = int(rng.integers(6)), str(rng.choice(MAP_COORDINATES_MODES)), 0.5
        coordinates = with_any_bits(scene.coords, rng).movedim(-1, 0)
        if options[0] == 0:
            # Beyond 2**22, adding the half pixel of a reflection rounds, and either side is right.
            coordinates = torch.where(coordinates.abs() > 2**22, coordinates * math.inf, coordinates)
        assert_backends_agree(
            lambda *args: torch_impl.map_coordinates(*args, *options), scene.image[0, 0], coordinates, rng
        )


@seeded
@given(scenes(dtypes=(torch.float32,)), st.sampled_from(BACKENDS[1:]))
def test_any_type_with_any_coordinates(scene, backend):
    types = [torch.float16, torch.bfloat16, torch.bool, torch.uint8, torch.int16, torch.uint32, torch.int64]
    image = restride((scene.image.abs() * 3).to(types[scene.rng.integers(len(types))]), scene.rng)
    coords = with_any_bits(scene.coords, scene.rng).to([torch.float32, *types[:2]][scene.rng.integers(3)])
    with torch_impl.use_backend(*backend):
        values = torch_impl.sample(image, coords, **scene.options)
        splatted = torch_impl.splat(values, coords, image.shape, **scene.options)
    assert splatted.shape == image.shape
    with torch_impl.use_backend("portable"):
        expected = torch_impl.sample(image.double(), coords.double(), **scene.options)
    if "extrapolate" in scene.options["padding"]:
        # Far out, the weights are so large that their sum is all rounding.
        near = (coords.abs() < 30).all(-1).unsqueeze(1).expand(values.shape)
        values, expected = values[near], expected[near]
    if not values.is_floating_point():
        expected = expected.nan_to_num(0)
    rounding = torch.finfo(values.dtype).eps if values.is_floating_point() else 0
    magnified = 30 ** scene.options["padding"].count("extrapolate")
    torch.testing.assert_close(
        values.double(), expected, rtol=rounding, atol=1e-4 * magnified, equal_nan=True
    )


@settings(seeded, max_examples=seeded.max_examples // 4)
@given(scenes(PADDINGS[:-1]), st.sampled_from(BACKENDS[1:]), st.integers(2, 5))
def test_threads_share_out_any_backward(scene, backend, threads):
    rng, size = scene.rng, [int(scene.rng.choice([1, 7, 60])), *scene.image.shape[3:]]
    image = restride(
        torch.tensor(rng.normal(size=(rng.integers(1, 4), min(scene.image.shape[1], 3), *size))), rng
    )
    # Smooth, so that blocks keep to a few rows; and enough of them for every thread.
    count = 400_000 // (
        len(image) * (image.shape[1] + 1) * (1 if scene.options["mode"] == "nearest" else 2 ** len(size))
    )
    coords = torch.tensor(
        np.linspace(rng.uniform(-1, 1, len(size)), rng.uniform(0, 2, len(size)), count) * size
    )
    coords[:40] = with_any_bits(coords[:40], rng)
    results, before = [], torch.get_num_threads()
    try:
        for torch_threads in (1, threads):
            torch.set_num_threads(torch_threads)
            inputs = image.detach().requires_grad_(), coords.detach().requires_grad_()
            with torch_impl.use_backend(*backend):
                values = torch_impl.sample(*inputs, **scene.options)
            results.append((values, *torch.autograd.grad(values, inputs, values.nan_to_num())))
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(results[1], results[0], rtol=1e-9, atol=1e-7, equal_nan=True)


@pytest.mark.parametrize("width", [257, 530])
def test_backends_agree_where_points_are_walked_in_strips(rng, width):
    image = torch.tensor(rng.normal(size=(1, 1, 1500, 1500)), dtype=torch.float32)
    coords = with_any_bits(torch_impl.pixel_grid((9, width))[None] * 3.25 - 4, rng)
    assert_backends_agree(torch_impl.sample, image, coords, rng)
