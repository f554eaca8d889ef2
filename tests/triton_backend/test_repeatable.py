"""Sums under `torch.use_deterministic_algorithms(True)`.

The interpreter adds in the order of the points, so permuting them stands in for a GPU's scheduling.
"""

import math
from fractions import Fraction

import pytest
import torch

import torch_impl
from tests.triton_backend.oracle import assert_same_bits, check, deterministic, positions, random

FLOATS = [torch.float32, torch.float64]


def _sums(device, dtype, *pixels):
    """Splats each list of numbers on a pixel of its own."""
    values = torch.tensor([value for pixel in pixels for value in pixel], dtype=dtype, device=device)
    coords = torch.tensor([[float(k)] for k, pixel in enumerate(pixels) for _ in pixel], device=device)
    with deterministic():
        return torch_impl.splat(values, coords, (len(pixels),)).cpu()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_order_of_the_points_changes_no_bit(device, dtype):
    coords = positions((900,), (3, 4), dtype) + random(900, 2, dtype=dtype) / 16
    values = random(2, 900, dtype=dtype, seed=5) * (5 * random(900, dtype=dtype, seed=6)).exp()
    orders = [torch.arange(900), torch.randperm(900, generator=torch.Generator().manual_seed(0))]

    def results(order):
        v, c = values[:, order].to(device), coords[order].to(device).requires_grad_()
        image = torch.ones(2, 3, 4, dtype=dtype, device=device, requires_grad=True)
        torch_impl.sample(image, c, padding="border").backward(v)
        return torch.stack([image.grad, torch_impl.splat(v, c, (2, 3, 4), padding="reflect")])

    assert not torch.equal(*map(results, orders)), "these sums must depend on the order when they may"
    with deterministic():
        assert_same_bits(*map(results, orders))


@pytest.mark.parametrize(
    ("mode", "size", "dtype"),
    [
        ("nearest", (5,), torch.bfloat16),
        ("cubic", (4, 3), torch.float32),
        ("linear", (2, 3, 4), torch.float64),
    ],
)
def test_gradients_match_the_oracle(device, mode, size, dtype):
    image = random(2, *size, 9, dtype=dtype).movedim(-1, 1)
    with deterministic():
        check(device, lambda lib, i, c: lib.sample(i, c, mode=mode), image, positions((2, 40), size))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_faint_pixel_loses_nothing_to_a_bright_one(device, dtype):
    info = torch.finfo(dtype)
    lone = [info.max, -1 / 3, info.tiny * (1 + info.eps), info.tiny * info.eps * 3, 0.0]
    assert_same_bits(_sums(device, dtype, *[[value] for value in lone]), torch.tensor(lone, dtype=dtype))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_small_shares_count_beside_a_large_one(device, dtype):
    eps = torch.finfo(dtype).eps
    noise = random(3000, dtype=dtype).tolist()
    crowd, total = _sums(device, dtype, [1.0] + [eps / 16] * 1024, noise).tolist()
    assert crowd == 1 + 64 * eps
    assert total == pytest.approx(float(sum(map(Fraction, noise))), rel=eps, abs=0)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_infinities_and_nans_stay_on_their_pixels(device, dtype):
    inf, nan, big = math.inf, math.nan, torch.finfo(dtype).max
    pixels = [
        [1, inf, inf],
        [-inf, big],
        [inf, -inf, 2],
        [nan, 1],
        [-nan, -inf],
        [big, big],
        [big, big, -big],
        [4],
    ]
    expected = torch.tensor([inf, -inf, nan, nan, nan, inf, big, 4], dtype=dtype)
    torch.testing.assert_close(_sums(device, dtype, *pixels), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_no_number_of_shares_overflows_or_coarsens_a_sum(dtype):
    from torch_impl._backends.triton.fixed_point import FixedPoint

    for shares in (2**power + step for power in range(1, 48) for step in (-1, 0)):
        limbs, bits = FixedPoint.of(shares, dtype)
        assert shares * 2**bits < 2**63
        assert 2.0 ** -(limbs * bits - 2) <= torch.finfo(dtype).eps / 64
