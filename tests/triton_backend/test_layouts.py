"""Types, strides, shared axes, both kinds of tile and 64-bit offsets."""

import math
from contextlib import contextmanager
from unittest import mock

import pytest
import torch

import torch_impl
from tests.triton_backend.oracle import check, positions, random


def _sample(lib, image, coords):
    return lib.sample(image, coords, padding=("zeros", "reflect", "border")[: coords.shape[-1]], fill=0.5)


@contextmanager
def _tiling(boxes=True, **settings):
    """Gives small calls the tiles of large ones, and yields the tiles that are chosen."""
    from torch_impl._backends import forcing
    from torch_impl._backends.triton import backend, pull, push, tiles
    from torch_impl._backends.triton.tuning import Tuning

    chosen, tuning = [], Tuning(**{"few_points": 0, **settings})

    def choose(*arguments):
        chosen.append(tiles.choose_tile(*arguments))
        return chosen[-1]

    pull.plan_pull.cache_clear(), push.plan_push.cache_clear()
    try:
        with (
            mock.patch.object(tiles, "_MOST_OVERHANG", math.inf if boxes else 0),
            mock.patch.object(pull, "choose_tile", choose),
            mock.patch.object(push, "choose_tile", choose),
            forcing(backend.Triton(forward=tuning, backward=tuning)),
        ):
            yield chosen
    finally:
        pull.plan_pull.cache_clear(), push.plan_push.cache_clear()


@pytest.mark.parametrize(
    ("image_type", "coords_type"),
    [
        (torch.float16, torch.float32),
        (torch.float16, torch.float16),
        (torch.bfloat16, torch.bfloat16),
        (torch.bfloat16, torch.float64),
        (torch.float32, torch.float64),
        (torch.float64, torch.float16),
    ],
    ids=str,
)
def test_mixed_types(device, image_type, coords_type):
    check(device, _sample, random(2, 3, 4, 5, dtype=image_type), positions((2, 30), (4, 5), coords_type))


def _layout(name):
    image, coords = random(2, 3, 4, 5), positions((2, 6, 7), (4, 5))
    return {
        "sliced": (random(4, 6, 8, 16)[1::2, ::2, 1::2, 1::3], positions((2, 6, 14), (4, 5))[:, :, 1::2]),
        "transposed": (image.mT.contiguous().mT, coords.movedim(-1, 0).contiguous().movedim(0, -1)),
        "expanded": (image[:1, :1].expand(2, 3, 4, 5), coords[:, :1].expand(2, 6, 7, 2)),
        "shared coords": (image, coords[:1]),
        "one point": (image, coords[0, 0, 0]),
        "five point axes": (image, positions((2, 2, 3, 1, 2, 3), (4, 5))),
        "interleaved": (random(2, 4, 5, 11).movedim(-1, 1), coords),
        "many channels": (random(2, 70, 4, 5), positions((2, 18, 17), (4, 5))),
    }[name]


LAYOUTS = ["sliced", "transposed", "expanded", "shared coords", "one point", "five point axes"]
LAYOUTS += ["interleaved", "many channels"]


@pytest.mark.parametrize("name", LAYOUTS)
def test_strides_and_shared_axes(device, name):
    check(device, _sample, *_layout(name))


@pytest.mark.parametrize("name", LAYOUTS)
def test_strides_and_shared_axes_in_boxes(device, name):
    with _tiling() as tiles:
        check(device, _sample, *_layout(name))
    assert tiles and not any(tile.run for tile in tiles)


@pytest.mark.parametrize("name", ["expanded", "five point axes", "interleaved"])
def test_strides_and_shared_axes_in_the_runs_of_large_calls(device, name):
    with _tiling(boxes=False) as tiles:
        check(device, _sample, *_layout(name))
    assert tiles and all(tile.run and not tile.general for tile in tiles)


@pytest.mark.parametrize(
    ("size", "points"), [((9,), (2, 700)), ((4, 5), (2, 35, 19)), ((3, 4, 2), (1, 5, 6, 18))]
)
def test_boxes_overhang_every_axis(device, size, points):
    with _tiling(busy_threads=1, points_per_thread=2, channels_per_step=2) as tiles:
        check(device, _sample, random(points[0], 3, *size), positions(points, size))
    assert tiles and all(tile.lanes == 1 and tile.programs(points) >= 4 for tile in tiles)


def test_one_image_gathers_the_gradient_of_a_batch_of_grids(device):
    check(device, lambda lib, i, g: lib.grid_sample(i, g), random(1, 2, 4, 5), random(3, 6, 7, 2, seed=1))


def test_each_gradient_alone(device):
    image, coords = torch.tensor([2.0, 3, 7, 13], device=device), torch.tensor([[1.25]], device=device)
    for wanted, expected in ((image, [0, 0.75, 0.25, 0]), (coords, [[4]])):
        wanted.requires_grad_()
        assert torch.autograd.grad(torch_impl.sample(image, coords).sum(), wanted)[0].tolist() == expected
        wanted.requires_grad_(False)


@pytest.mark.parametrize("few_points", [0, 2**15], ids=["box", "run"])
@pytest.mark.parametrize(
    "shape", [(1, 1, 2**16 + 1, 2**15), (1, 3, 2, 2**29), (3, 1, 2, 2**29), (1, 1, 1, 2**31 + 9)]
)
def test_an_image_of_over_2_to_the_31_elements(device, shape, few_points):
    image = torch.empty(shape, dtype=torch.uint8, device=device)  # on a CPU, only the touched pages exist
    image[..., -2:, :2], image[..., -2:, -2:] = 0, 0
    image[-1, -1, -1, -2:] = torch.tensor([10, 30], device=device)
    last = [shape[2] - 1, shape[3] - 1]
    points = [[last[0], last[1] - 0.25], [last[0], math.inf], [last[0], -1.0]]
    coords = torch.tensor(points, dtype=torch.float64, device=device, requires_grad=True)
    with _tiling(few_points=few_points):
        values = torch_impl.sample(image, coords, padding="border")[-1, -1]
        assert values.tolist() == [25, 30, 0]
        assert torch.autograd.grad(values[0], coords)[0][0].tolist() == [0, 20]
        assert torch_impl.sample(image, coords, mode="nearest", padding="wrap")[-1, -1, 2] == 30
        # In float32 the length itself rounds down.
        assert torch_impl.sample(image, coords[1:2].float(), padding="border")[-1, -1].item() == 30
