"""The benchmark's dense baselines must draw the same picture, or its ratios mean nothing."""

import pytest
import torch

from benchmarks import drawing
from benchmarks.timing import peak_memory
from torch_impl import draw


@pytest.mark.parametrize(
    ("dense", "ours", "shape"),
    [
        (drawing.dense_rectangles, draw.rectangles, (3, 2, 2)),
        (
            drawing.dense_beziers,
            lambda *args, **kw: draw.beziers(*args, width=drawing.WIDTH, **kw),
            (3, 4, 2),
        ),
    ],
    ids=["rectangles", "beziers"],
)
def test_baselines_agree_in_values_and_gradients(dense, ours, shape):
    torch.manual_seed(0)
    shapes, colors = (20 * torch.rand(shape)).sort(dim=1).values, torch.rand(3, 3)
    shapes = (shapes.flatten(1) if shape[1] == 2 else shapes).requires_grad_()
    images = [render(shapes, (20, 24), colors=colors) for render in (dense, ours)]
    torch.testing.assert_close(*images, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(image.square().sum(), shapes) for image in images]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_many_beziers_fit_in_memory():
    torch.manual_seed(0)
    controls = (1024 * torch.rand(2048, 1, 2) + 40 * torch.rand(2048, 4, 2)).requires_grad_()
    peak = peak_memory(
        lambda: draw.beziers(controls, (1024, 1024), colors=torch.rand(2048, 4)).sum().backward()
    )
    if peak is None:
        pytest.skip("this system does not report peak memory")
    assert peak < 2e9
    assert controls.grad.abs().sum() > 0
