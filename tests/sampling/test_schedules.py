"""Calls that are large enough for the cpu backend to join items, copy channels and share work among threads.

Each is compared with `portable`, which has one way to run every call. `make sanitize` runs these too.
"""

import math

import numpy as np
import pytest
import torch

import torch_impl
from tests.sampling.test_properties import SANITIZED, restride, with_any_bits

# The shapes of the image and of each item's points.
KINDS = {
    "many tiny images": [((700, 1, 5, 7), (9, 9)), ((2100, 2, 1, 16), (1, 9)), ((900, 3, 2, 3, 4), (5,))],
    "one point per image": [((9000, 2, 3, 3), (1,)), ((5000, 1, 6), (2,))],
    "one row or column": [((3, 19, 40, 1), (900,)), ((2, 5, 1, 70), (3000,)), ((2, 4, 9, 1, 1), (2000,))],
    "many channels": [((3, 21, 12, 17), (40, 9)), ((1, 70, 9, 8), (700,)), ((1, 12, 7, 6, 9), (1500,))],
    "a few channels": [((1, 3, 50, 60), (90, 100)), ((2, 4, 6, 7, 5), (30, 70)), ((5, 2, 49), (3000,))],
    "one channel": [((7, 1, 28, 28), (50, 56)), ((1, 1, 150, 49), (70, 300)), ((1, 1, 48, 50, 49), (9, 999))],
}
SEEDS = range(12 if SANITIZED else 6)


def draw_call(rng, shape, points):
    """Returns an image, coords that are smooth or scattered and reach beyond it, and options."""
    batch, size = shape[0], np.array(shape[2:])
    dtype = torch.float32 if rng.integers(3) else torch.float64
    count = math.prod(points)
    starts, ends = rng.uniform(-0.2, 1.2, (2, batch, len(size)))
    path = np.linspace(starts, ends, count, axis=1)
    places = path if rng.integers(2) else rng.uniform(-0.1, 1.1, path.shape)
    coords = torch.tensor((places * size - 0.5).round(rng.choice([1, 9])), dtype=dtype)
    image = torch.tensor(rng.normal(size=shape), dtype=dtype)
    if rng.integers(3) == 0:
        coords[:, ::17] = with_any_bits(coords[:, ::17].contiguous(), rng)
        image.view(-1)[rng.integers(image.numel(), size=3)] = math.inf
    image, coords = [(image, coords), (image[:1].expand(shape), coords), (image, coords[:1])][
        rng.choice([0, 0, 0, 1, 2])
    ]
    options = {
        "mode": str(rng.choice(["linear"] * 4 + ["nearest", "cubic"][: 4 - len(size)])),
        "padding": str(rng.choice(["zeros", "zeros", "zeros", "border", "reflect", "wrap"])),
        "fill": float(rng.choice([0, 0, 0, 2])),
    }
    return restride(image, rng), restride(coords.unflatten(1, points), rng), options


def values_and_gradients(image, coords, options, wanted, seed):
    inputs = [
        tensor.detach().requires_grad_(wants) for tensor, wants in zip((image, coords), wanted, strict=True)
    ]
    values = torch_impl.sample(*inputs, **options)
    rng = np.random.default_rng(seed)
    cotangent = restride(torch.tensor(rng.normal(size=values.shape), dtype=values.dtype), rng)
    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    return values.detach(), *torch.autograd.grad(values, leaves, cotangent)


def assert_agree(found, expected):
    for actual, right in zip(found, expected, strict=True):
        # A sum has up to ten thousand terms, and infinite terms of both signs make either inf or NaN.
        finite = right.isfinite()
        assert torch.equal(actual.isfinite(), finite)
        tolerance = 100 * torch.finfo(right.dtype).eps * (1 + right.nan_to_num(0, 0, 0).abs().max().item())
        torch.testing.assert_close(actual[finite], right[finite], rtol=0, atol=tolerance)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_schedule_agrees_with_portable_and_repeats_its_bits(set_threads, kind, seed):
    rng = np.random.default_rng([seed, len(kind)])
    image, coords, options = draw_call(rng, *KINDS[kind][seed % len(KINDS[kind])])
    wanted = [(True, True), (True, False), (False, True)][rng.choice([0, 0, 0, 1, 2])]
    call = image, coords, options, wanted, seed
    with torch_impl.use_backend("portable"):
        expected = values_and_gradients(*call)
    for instruction_set in torch_impl.instruction_sets():
        for threads in (1, int(rng.integers(2, 6))):
            set_threads(threads)
            with torch_impl.use_backend("cpu", instruction_set):
                first, second = values_and_gradients(*call), values_and_gradients(*call)
            torch.testing.assert_close(second, first, rtol=0, atol=0, equal_nan=True)
            assert_agree(first, expected)


@pytest.mark.parametrize("seed", [*SEEDS, *(pytest.param(n, marks=pytest.mark.slow) for n in range(20, 100))])
def test_whole_pixels_agree_with_portable(set_threads, seed):
    """Where the image and the values both have many channels last, the kernels take a point at a time."""
    rng = np.random.default_rng(seed)
    size, points = [((50,), (600,)), ((9, 12), (20, 28)), ((7, 1), (264,)), ((6, 7, 6), (257,))][seed % 4]
    image, coords, options = draw_call(rng, (2, int(rng.choice([8, 16, 21, 40, 64])), *size), points)
    image, coords = image.movedim(1, -1).contiguous(), coords.contiguous()
    cotangent = torch.tensor(rng.normal(size=(2, *points, image.shape[-1])), dtype=image.dtype)
    cotangent[0, 3] = math.nan if seed % 3 == 0 else 0

    def run(*backend):
        inputs = image.detach().requires_grad_(), coords.detach().requires_grad_()
        with torch_impl.use_backend(*backend):
            values = torch_impl.sample(*inputs, **options, channels_last=True)
            to_image, to_coords = torch.autograd.grad(values, inputs, cotangent)
        to_coords[0, 3] = 0  # A NaN cotangent times a slope of 0 may give either.
        return values.detach(), to_image, to_coords

    expected = run("portable")
    for instruction_set in torch_impl.instruction_sets():
        for threads in (1, 3):
            set_threads(threads)
            assert_agree(run("cpu", instruction_set), expected)
