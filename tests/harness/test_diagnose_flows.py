"""`diagnose` on flow warps and on samplers of volumes."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage

import crosscheck
import torch_impl

diagnose = partial(crosscheck.diagnose, framework="torch")


def base(image):
    """Each pixel's `(x, y)`, and the lengths in that order."""
    height, width = image.shape[2:]
    return torch.stack(
        torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), -1
    ), torch.tensor([width, height])


def in_pixels(image, flow, corners=True):
    pixels, lengths = base(image)
    return F.grid_sample(image, 2 * (pixels + flow.movedim(1, -1)) / (lengths - 1) - 1, align_corners=corners)


def normalized(image, flow):
    pixels, lengths = base(image)
    return F.grid_sample(image, (2 * pixels + 1) / lengths - 1 + flow, "bicubic", "border", False)


def assert_equivalent(found, function, image, flow):
    names = {
        **vars(torch_impl),
        "moveaxis": torch.movedim,
        "flip": lambda x, axis: x.flip(axis),
        "array": torch.tensor,
    }
    size = image.shape[-found.ndim :]
    names |= {
        "image": image,
        "flow": flow,
        "coords": flow,
        "n": torch.tensor(size),
        **dict(zip("WHD", size[::-1], strict=False)),
    }
    torch.testing.assert_close(
        eval(found.equivalent, names), torch.as_tensor(function(image, flow)), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("function", "expected", "shape"),
    [
        (in_pixels, (1, "xy", "pixel", "(N, 2, H, W)"), (1, 2, 6, 9)),
        (
            lambda image, flow: in_pixels(image, -flow.flip(1)),
            (-1, "ij", "pixel", "(N, 2, H, W)"),
            (1, 2, 6, 9),
        ),
        (lambda image, flow: in_pixels(image, 20 * flow), (1, "xy", "other", "(N, 2, H, W)"), (1, 2, 6, 9)),
        (normalized, (1, "xy", "normalized", "(N, H, W, 2)"), (1, 6, 9, 2)),
    ],
)
def test_sign_order_units_and_layout(function, expected, shape):
    found = diagnose(function)
    assert found.matches and found.kind == "flow" and found.gradients == {"image": "right", "flow": "right"}
    assert (found.sign, found.indexing, found.units, found.points_layout) == expected
    assert_equivalent(found, function, torch.rand(1, 3, 6, 9), torch.randn(shape) / 4)


def test_a_warp_that_normalizes_for_the_other_alignment():
    found = diagnose(partial(in_pixels, corners=False))
    assert not found.matches and found.kind == "flow"
    assert found.mistakes == ["corner-aligned grid with align_corners=False"]


@pytest.mark.parametrize("ndim", [2, 3])
def test_monai(ndim):
    warp = pytest.importorskip("monai.networks.blocks").Warp
    found = diagnose(lambda image, flow: warp()(image, flow), ndim=ndim)
    assert found.matches and (found.kind, found.ndim, found.sign) == ("flow", ndim, 1)
    assert (found.mode, found.padding, found.indexing, found.units) == ("linear", "border", "ij", "pixel")
    size = (5, 6, 9)[-ndim:]
    assert_equivalent(found, warp(), torch.rand(1, 2, *size), torch.randn(1, ndim, *size))


def test_a_sampler_of_volumes_alone():
    def function(volume, grid):
        assert volume.ndim == 5
        return F.grid_sample(volume, grid, "nearest", "reflection", False)

    found = diagnose(function)
    assert found.matches and (found.kind, found.ndim, found.ties) == ("points", 3, "to even")
    assert_equivalent(found, function, torch.rand(1, 2, 5, 6, 9), 2 * torch.randn(1, 2, 3, 4, 3))


def test_axes_that_meshgrid_exchanged():
    def function(volume, coords):
        return ndimage.map_coordinates(volume, coords[[1, 0, 2]], order=1, mode="nearest")

    found = crosscheck.diagnose(function, framework="numpy")
    assert not found.matches and "(row, depth, col)" in found.notes[0]


@pytest.mark.slow
def test_check_names_a_flow_with_the_wrong_sign():
    def backwards(image, flow, **options):
        return torch_impl.warp(image, -flow, **options)

    only = {"ndim": [2], "mode": ["linear"], "padding": ["zeros"], "dtype": ["float32"]}
    report = crosscheck.check(backwards, like="warp", framework="torch", only=only, order=0)
    assert "flow with the wrong sign" in report.failures[0].diagnosis.mistakes


def test_the_most_telling_error_leads():
    def transposed(image, grid):
        return F.grid_sample(image, grid, align_corners=True).mean(-1)

    with pytest.raises(
        crosscheck.UsageError, match=r"call\. Given a float32 image \(N, C, H, W\)[^.]*wrong shape"
    ):
        diagnose(transposed)


def test_the_wrong_kind_is_pointed_out():
    assert 'try kind="flow"' in diagnose(in_pixels, kind="points").notes[0]
    with pytest.raises(crosscheck.UsageError, match="ndim must be"):
        diagnose(np.add, ndim=4)
