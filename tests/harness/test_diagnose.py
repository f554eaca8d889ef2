import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import interpolate, ndimage

import crosscheck
import torch_impl
from tests.harness import faults, peers
from tests.harness.helpers import ROOT

diagnose = partial(crosscheck.diagnose, framework="torch")
linear = partial(ndimage.map_coordinates, order=1, mode="grid-constant")


def fields(diagnosis):
    return tuple(
        getattr(diagnosis, name) for name in ("mode", "padding", "indexing", "units", "align_corners")
    )


def assert_equivalent(diagnosis, function, image, coords):
    names = {**vars(torch_impl), "moveaxis": torch.movedim, "flip": lambda x, axis: x.flip(axis)}
    names["array"] = torch.tensor
    names |= {"image": image, "coords": coords, "H": 6, "W": 9, "n": torch.tensor([6, 9])}
    actual = eval(diagnosis.equivalent, names)
    torch.testing.assert_close(actual, torch.as_tensor(function(image, coords)), equal_nan=True)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (("bilinear", "zeros", False), ("linear", "zeros")),
        (("bilinear", "reflection", False), ("linear", "reflect")),
        (("bicubic", "reflection", True), ("cubic", "mirror")),
        (("nearest", "border", True), ("nearest", "border")),
    ],
)
def test_pytorch(options, expected):
    def function(image, grid):
        return F.grid_sample(image, grid, *options)

    found = diagnose(function)
    assert found.matches and not found.notes
    assert fields(found) == (*expected, "xy", "normalized", options[2])
    assert found.ties == ("to even" if options[0] == "nearest" else None)
    assert found.gradients == {
        "image": "right",
        "coordinates": "zero" if options[0] == "nearest" else "right",
    }
    assert_equivalent(found, function, torch.rand(1, 2, 6, 9), 4 * torch.rand(1, 5, 7, 2) - 2)


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "catmull_rom", "padding": "wrap", "indexing": "xy"},
        {"mode": "linear", "padding": "extrapolate"},
        {"mode": "linear", "padding": ("border", "wrap")},
        {"mode": "linear", "padding": "zeros", "fill": -2.5},
        {"mode": "linear", "padding": "zeros", "fill": np.nan},
        {"mode": "spline3", "padding": "mirror"},
        {"mode": "spline3", "padding": "mirror", "prefilter": False},
    ],
    ids=str,
)
def test_our_own_options_are_recovered(options):
    function = partial(torch_impl.sample, **options)
    found = diagnose(function)
    assert found.matches and (found.units, found.align_corners) == ("pixel", None)
    np.testing.assert_equal({name: getattr(found, name) for name in options}, options)
    assert_equivalent(found, function, torch.rand(6, 9), 14 * torch.rand(5, 7, 2) - 3)


def _nchw(image, grid):
    return F.grid_sample(image, grid, align_corners=True)


@pytest.mark.parametrize(
    ("function", "image", "points"),
    [
        (lambda i, p: _nchw(i[None, None], p[None])[0, 0], (6, 9), (5, 7, 2)),
        (lambda i, p: _nchw(i[None, None], p.permute(1, 2, 0)[None])[0, 0], (6, 9), (2, 5, 7)),
        (lambda i, p: _nchw(i.permute(0, 3, 1, 2), p).permute(0, 2, 3, 1), (1, 6, 9, 3), (1, 5, 7, 2)),
        (lambda i, p: _nchw(i, p[None])[..., :], (1, 3, 6, 9), (5, 7, 2)),
        (lambda i, p: _nchw(i[None, None], p[None, None])[0, 0, 0], (6, 9), (11, 2)),
        (lambda i, p: _nchw(i, p[:, None])[:, :, 0], (1, 3, 6, 9), (1, 11, 2)),
    ],
)
def test_layouts_are_found(function, image, points):
    found = diagnose(function)
    assert found.matches and fields(found) == ("linear", "zeros", "xy", "normalized", True)
    assert (found.image_layout.count(",") + 1, found.points_layout.count(",") + 1) == (
        len(image),
        len(points),
    )
    assert_equivalent(found, function, torch.rand(image), 3 * torch.rand(points) - 1.5)


def _pixels_as_corner_grid(image, coords):
    size = torch.tensor(image.shape[:1:-1])
    return F.grid_sample(image, 2 * coords / (size - 1) - 1, align_corners=False)


def _scaled_by_n(x, n, corners):
    return (x + 1) / 2 * n


MISTAKES = {
    "corners clipped before the weights are taken": partial(faults.clipped_corners, align_corners=True),
    "scaling by n where n - 1 was meant": partial(faults.plain, unnormalize=_scaled_by_n),
    "corner-aligned grid with align_corners=False": _pixels_as_corner_grid,
    "border imitated by clamping the grid, then zeros": faults.clamped_grid,
    "reflect and mirror exchanged": partial(faults.plain, padding_mode="reflection", mirrors=True),
    "(x, y) and (row, col) exchanged": lambda image, grid: _nchw(image, grid.flip(-1)),
    "coordinates rounded to 1/32 pixel": partial(faults.plain, unnormalize=faults.in_steps),
    "no gradient to the coordinates": lambda image, grid: _nchw(image, grid.detach()),
    "wrong gradient by the coordinates": lambda image, grid: _nchw(
        image, faults.with_backward(grid, torch.neg)
    ),
    "no gradient to the image": lambda image, grid: _nchw(image.detach(), grid),
    "half-pixel shift": lambda image, coords: torch_impl.sample(image, coords - 0.5),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_porting_mistake_is_named(mistake):
    found = diagnose(MISTAKES[mistake])
    assert found.mistakes == [mistake] and found.error < 1e-4
    assert found.mode == "linear" and found.notes[0] in str(found)
    # These are conventions in their own right, or leave the values alone.
    assert found.matches == ("exchanged" in mistake or "gradient" in mistake)


def test_both_mistakes_of_the_spatial_transformer_are_named():
    found = diagnose(partial(faults.clipped_corners, unnormalize=_scaled_by_n))
    assert set(found.mistakes) == {
        "corners clipped before the weights are taken",
        "scaling by n where n - 1 was meant",
    }


def test_other_units_come_with_their_formula():
    def texture(image, coords):
        return torch_impl.sample(image, coords * torch.tensor(image.shape) - 0.5)

    found = diagnose(texture)
    assert found.matches and (found.units, found.align_corners) == ("other", None)
    assert_equivalent(found, texture, torch.rand(6, 9), torch.rand(5, 7, 2))
    odd = diagnose(lambda image, coords: torch_impl.sample(image, 1.25 * coords + 0.125))
    assert not odd.matches and "c * [1.25, 1.25] + [0.125, 0.125]" in odd.notes[0]


def test_the_nearest_convention_and_where_it_departs():
    def spoiled_far_out(image, coords):
        return linear(image, coords) + (coords.min(axis=0) < -30)

    found = crosscheck.diagnose(spoiled_far_out, framework="numpy")
    assert not found.matches and fields(found) == ("linear", "zeros", "ij", "pixel", None)
    assert "departs from that outside it" in found.notes[-1]


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda image, coords: linear(image, coords - 1), "count from 1"),
        (lambda image, coords: linear(image[::-1], coords), "y points up"),
    ],
)
def test_other_origins_are_named(function, words):
    found = crosscheck.diagnose(function, framework="numpy")
    assert found.matches and words in found.notes[0]
    assert_equivalent(
        found, lambda i, c: function(i.numpy(), c.numpy()), torch.rand(6, 9), 5 * torch.rand(2, 5, 7)
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda result: result / 255, "it multiplies the values by 0.003922."),
        (lambda result: 2 * result - 1, "it multiplies the values by 2 and adds -1."),
        (lambda result: result.flip(1), "it returns the channels in the order (2, 1, 0)."),
    ],
)
def test_a_change_of_the_values_does_not_hide_the_convention(change, words):
    found = diagnose(lambda image, grid: change(_nchw(image, grid)))
    assert not found.matches and fields(found) == ("linear", "zeros", "xy", "normalized", True)
    assert found.notes == [f"Beyond sampling, {words}"] and not found.mistakes


@pytest.mark.parametrize("method", ["linear", "nearest"])
def test_a_sampler_that_raises_outside_is_diagnosed_inside(method):
    def bounded(image, coords):
        return interpolate.interpn(list(map(np.arange, image.shape)), image, coords, method)

    found = crosscheck.diagnose(bounded, framework="numpy")
    assert not found.matches and (found.mode, found.indexing, found.units) == (method, "ij", "pixel")
    assert "Outside, it raises ValueError" in found.notes[0] and found.error < 1e-4


def test_what_is_no_sampler_does_not_match():
    found = crosscheck.diagnose(lambda image, coords: np.sin(coords[..., 0]), framework="numpy")
    assert not found.matches and found.units == "other"
    with pytest.raises(ValueError, match="it raises ZeroDivisionError"):
        diagnose(lambda image, coords: 1 / 0)
    with pytest.raises(ValueError, match="wrong shape"):
        diagnose(lambda image, coords: image)
    with pytest.raises(TypeError, match=r"signature fn\(image, coords\)"):
        diagnose(lambda image, x, y: image)


@pytest.mark.parametrize("name", peers.PEERS)
def test_the_table_in_the_docs_is_what_diagnose_finds(name):
    pytest.importorskip(peers.PEERS[name].needs)
    found = peers.diagnose(name)
    assert peers.row(name, found) in (ROOT / "docs/other-samplers.md").read_text()
    assert found.matches or found.notes


def test_the_command(command, monkeypatch):
    finished = command("diagnose", f"{__name__}:_nchw", "--framework", "torch", "--json", "a.json")
    assert finished.code == 0 and "align_corners=True" in finished.out
    assert json.loads(Path("a.json").read_text()).items() >= {"version": 1, "mode": "linear"}.items()
    assert command("diagnose", "tests.harness.faults:clamped_grid", "--framework", "torch").code == 1
