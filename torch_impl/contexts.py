"""Blocks that change where calls go: ours to PyTorch's standard operators, or PyTorch's to ours."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torch.nn import functional

from torch_impl._ops.exporting import state
from torch_impl._ops.patching import Rerouting
from torch_impl.dropins import affine_grid, grid_sample
from torch_impl.resizing import interpolate

_ROUTES: dict[Callable, Callable] = {
    functional.grid_sample: grid_sample,
    functional.affine_grid: affine_grid,
    functional.interpolate: interpolate,
}


@contextmanager
def exporting() -> Iterator[None]:
    """Builds this thread's calls from PyTorch's own operators, so that a program loads without gridtruth.

    Use it around `torch.export.export` and `torch.jit.trace`. `torch.onnx.export` needs no such block.
    `grid_sample` becomes PyTorch's own sampler, with its results for input that is not finite.

    Raises:
        NotImplementedError: From `draw`'s shapes and `soft_rasterize`, which have no standard form.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> class Model(torch.nn.Module):
        ...     def forward(self, image, grid):
        ...         return torch_impl.grid_sample(image, grid)
        >>> with torch_impl.exporting():
        ...     program = torch.export.export(Model(), (torch.ones(1, 1, 2, 2), torch.zeros(1, 1, 1, 2)))
        >>> "gridtruth" in str(program.graph)
        False
    """
    before, state.exporting = state.exporting, True
    try:
        yield
    finally:
        state.exporting = before


@contextmanager
def patched() -> Iterator[None]:
    """Sends this thread's calls of `F.grid_sample`, `F.affine_grid` and `F.interpolate` to ours.

    That holds in anyone's code: in `nn.Upsample`, for names bound by `from ... import`, and under
    `torch.compile`, but not in TorchScript. Every other PyTorch call in the block takes a few
    microseconds longer.

    Example:
        >>> import torch
        >>> from torch.nn.functional import grid_sample
        >>> import torch_impl
        >>> labels = torch.tensor([[[[16777217]]]])  # PyTorch's own refuses integers
        >>> with torch_impl.patched():
        ...     grid_sample(labels, torch.zeros(1, 1, 1, 2), mode="nearest").item()
        16777217
    """
    with Rerouting(_ROUTES):
        yield
