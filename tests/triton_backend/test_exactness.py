"""Results that mathematics fixes to the bit."""

import math

import pytest
import torch

import torch_impl
from tests.triton_backend.oracle import assert_same_bits, check, positions, random

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [getattr(torch, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_whole_coordinates_return_the_bits_of_the_pixel(device, mode, dtype):
    info = torch.finfo(dtype)
    pixels = [[-0.0, math.nan, info.max], [math.inf, info.tiny / 4, 0.0], [1 / 3, -math.inf, -info.tiny]]
    image = torch.tensor(pixels, dtype=dtype, device=device)
    result = torch_impl.sample(image, torch_impl.pixel_grid((3, 3), device=device), mode=mode, fill=math.nan)
    assert_same_bits(result[~image.isnan()], image[~image.isnan()])
    assert result[0, 1].isnan()


def test_one_pixel_outside_is_positive_zero(device):
    coords = torch.tensor([[-1.0, 0], [0, -1], [2, 1]], device=device)
    assert_same_bits(torch_impl.sample(-torch.ones(2, 2, device=device), coords), torch.zeros(3))


def test_extrapolating_as_far_as_a_float_goes(device):
    image = torch.tensor([[2.0, 3], [2, 3]], device=device)
    points = torch.tensor([[0.5, 3e38], [0.5, -3e38], [3e38, 0.5], [3e38, 3e38]], device=device)
    values = torch_impl.sample(image, points, padding="extrapolate")
    assert_same_bits(values, torch.tensor([3e38, -3e38, 2.5, 3e38]))


def test_a_point_that_wraps_to_just_before_the_last_pixel_has_that_cells_slope(device):
    image, at = torch.tensor([2.0, 3, 7, 13], device=device), torch.tensor([[-1e-9]], device=device)
    torch_impl.map_coordinates(image, at.requires_grad_(), 1, "wrap").sum().backward()
    assert at.grad == 6


def test_a_derivative_reads_the_neighbour_but_a_flat_point_does_not(device):
    image = torch.tensor([1, math.nan], device=device)
    coords = torch.tensor([[0.0], [-9], [50], [math.nan]], device=device, requires_grad=True)
    torch_impl.sample(image, coords, padding="border").backward(torch.ones(4, device=device))
    for slopes in (coords.grad, torch_impl.spatial_gradient(image, coords, padding="border")):
        assert slopes[0].isnan() and slopes[1:].tolist() == [[0], [0], [0]]


@pytest.mark.parametrize("dtype", [torch.bool, *INTEGERS], ids=str)
def test_nearest_copies_integers(device, dtype):
    low, high = (False, True) if dtype is torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    odd = high if dtype is torch.bool else high - 2
    image = torch.tensor([low, high, odd], dtype=dtype, device=device)
    coords = torch.tensor([[0.49], [0.5], [2], [3], [math.nan]], device=device)
    result = torch_impl.sample(image, coords, mode="nearest", fill=1)
    assert_same_bits(result, torch.tensor([low, high, odd, 1, 1], dtype=dtype))


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int32], ids=str)
def test_integer_images_blend_as_floats(device, dtype):
    image = (random(2, 4, 5).abs() * 90 - 30).clamp(0, 255).to(dtype)
    check(device, lambda lib, i, c: lib.sample(i, c, fill=0.5), image, positions((30,), (4, 5)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_types_round_once_and_to_even(device, dtype):
    # Between neighbouring numbers, the quarters lie below, on and above a tie. All are exact in float32.
    first = torch.tensor(1.9, dtype=dtype).view(torch.int16).item()
    image = torch.arange(first, first + 300, dtype=torch.int16).view(dtype)
    p = torch.arange(4 * 299) / 4
    exact = torch.lerp(image[p.long()].double(), image[p.long() + 1].double(), p.double() % 1)
    assert_same_bits(torch_impl.sample(image.to(device), p[:, None].to(device)), exact.to(dtype))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_gradients_are_summed_in_float32(device, dtype):
    image = torch.zeros(1, dtype=dtype, device=device, requires_grad=True)
    torch_impl.sample(image, torch.zeros(4096, 1, device=device)).sum().backward()
    assert image.grad.item() == 4096  # a half sum of ones stops at 2048 or 256


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(("padding", "period"), [("wrap", 7), ("reflect", 14), ("mirror", 12)])
def test_huge_coordinates_fold_exactly(device, padding, period, dtype):
    largest = torch.finfo(dtype).max
    sizes = [1.37 * 2.0**power for power in range(24, int(math.log2(largest)), 3)]
    p = torch.tensor([*sizes, 2**31 - 128, 2**31, largest], dtype=dtype).floor()
    for chosen in (p, -p, p[p < 2**31]):
        phases = [int(value) % period for value in chosen.tolist()]
        expected = [k if k < 7 else period - (padding == "reflect") - k for k in phases]
        result = torch_impl.sample(
            torch.arange(7.0, device=device), chosen[:, None].to(device), padding=padding
        )
        assert result.tolist() == expected


def test_a_subnormal_step_below_zero_is_in_the_cell_before(device):
    image, p = torch.tensor([2.0, 3, 7], device=device), torch.tensor([[-1e-45]], device=device)
    assert torch_impl.spatial_gradient(image, p).item() == 2
