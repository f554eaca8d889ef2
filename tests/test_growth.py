"""The benchmark flags cost that outgrows the job, and the known cases stay small. No time is judged."""

import numpy as np
import pytest
import shapely
import torch
from numpy.testing import assert_allclose
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import torch_impl
from benchmarks import growth


class Largest(TorchDispatchMode):
    """Records the most elements in any tensor that is made."""

    elements = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        sizes = [leaf.numel() for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
        self.elements = max([self.elements, *sizes])
        return result


@pytest.mark.parametrize("names", [["crop"], pytest.param(list(growth.OPERATIONS), marks=pytest.mark.slow)])
def test_every_dimension_is_measured(names):
    rows = list(growth.measure(names, seconds=0))
    assert {dimension for _, dimension, _ in rows} >= {"batch", "channels", "rows", "cols", "boxes"}
    assert all(min(row.seconds) > 0 for _, _, row in rows)


@pytest.mark.parametrize(("power", "flagged"), [(1, False), (2, True)])
def test_quadratic_time_is_flagged(monkeypatch, power, flagged):
    clock = [0.0]

    def function(x):
        clock[0] += 1e-3 + 1e-6 * len(x) ** power
        return x * 2

    monkeypatch.setattr(growth.time, "process_time", lambda: clock[0])
    operation = growth.Operation(lambda n: (function, torch.ones(n)), {"n": 2})
    assert growth.grow(operation, "n", seconds=0.03).flagged == flagged


def test_quadratic_memory_is_flagged():
    assert growth.Growth(1, (1, 10), (10**7, 10**9)).flagged
    assert not growth.Growth(1, (1, 10), (10**7, 10**8)).flagged


def test_an_area_chart_has_the_exact_area_and_its_transpose_s_picture():
    x = np.linspace(0.3, 299.5, 400)
    chart = np.concatenate([np.stack([9 + 7 * np.sin(x), x], -1), [[19.2, 299.5], [19.2, 0.3]]])
    vertices = torch.tensor(chart)[None].requires_grad_()
    picture = torch_impl.draw.polygons(vertices, (20, 300))
    rows, cols = np.mgrid[:20, :300]
    pixels = shapely.box(rows, cols, rows + 1, cols + 1)
    assert_allclose(picture.detach(), shapely.area(shapely.Polygon(chart) & pixels), atol=1e-11)
    transposed = torch_impl.draw.polygons(vertices.flip(-1), (300, 20)).T
    weights = torch.rand(20, 300, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert_allclose(
        *(torch.autograd.grad(p, vertices, weights)[0] for p in (picture, transposed)), atol=1e-10
    )


@pytest.mark.parametrize("function", [torch_impl.sample, torch_impl.spatial_gradient])
def test_a_spline_on_many_tiny_volumes_takes_no_margins(function):
    with Largest() as largest:
        function(torch.ones(1000, 4, 4, 4), torch.ones(3), mode="spline3")
        torch_impl.splat(torch.ones(1000), torch.ones(3), (1000, 4, 4, 4), mode="spline3")
    assert largest.elements <= 1000 * 4**3


@pytest.mark.parametrize("mode", ["spline2", "spline5"])
@pytest.mark.parametrize("padding", ["zeros", "border", ("wrap", "zeros", "border")])
@pytest.mark.parametrize("name", ["sample", "spatial_gradient", "splat"])
def test_many_tiny_volumes_give_what_each_gives_alone(name, padding, mode):
    """One channel at a time goes through the coefficients, which the harness compares with the oracle."""
    generator = torch.Generator().manual_seed(0)
    image, coords, fill, values = (
        torch.randn(shape, dtype=torch.float64, generator=generator)
        for shape in [(2, 3, 1, 4, 120), (2, 7, 3), (120,), (2, 7, 120)]
    )
    coords = coords * 3
    coords[0, :3, 1] = torch.tensor([torch.nan, torch.inf, -14.5])
    inputs = [tensor.requires_grad_() for tensor in (image, coords, fill, values)]
    options = {"mode": mode, "padding": padding, "indexing": "xy", "channels_last": True}

    def run(channels):
        part = image[..., channels]
        if name == "splat":
            return torch_impl.splat(values[..., channels], coords, part.shape, **options)
        return getattr(torch_impl, name)(part, coords, fill=fill[channels], **options)

    with Largest() as largest:
        together = run(slice(None))
    assert together.is_contiguous() and largest.elements <= 7 * image.numel()
    first = together.narrow(-2 if name == "spatial_gradient" else -1, 0, 1)
    results = [
        (part, *torch.autograd.grad(part, inputs, part.nan_to_num(), materialize_grads=True))
        for part in (first, run(slice(1)))
    ]
    for ours, alone in zip(*results, strict=True):
        assert_allclose(ours.detach(), alone.detach(), atol=1e-10)
