"""Computes the coords of an image's own pixels, of boxes, flows and matrices, and normalizes positions."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gridtruth import options
from gridtruth.shapes import Layout
from torch_impl._tensors.division import divide


def pixel_coords(
    size: Sequence[int], *, xy: bool, dtype: torch.dtype | None, device: torch.device | str | None
) -> Tensor:
    """Returns the coords `(*size, D)` of the pixels' centres."""
    ndim = len(size)
    grid = torch.empty((*size, ndim), dtype=dtype, device=device)
    for axis, length in enumerate(size):
        steps = torch.arange(length, device=grid.device).to(grid.dtype)
        grid[..., ndim - 1 - axis if xy else axis] = steps.reshape(length, *[1] * (ndim - 1 - axis))
    return grid


def flow_coords(flow: Tensor, layout: Layout, indexing: str, dtype: torch.dtype) -> Tensor:
    """Returns the coords `(N or 1, *S, D)` that a flow points to."""
    xy = options.check_indexing(indexing)
    coords = pixel_coords(layout.size, xy=xy, dtype=dtype, device=flow.device) + flow.to(dtype)
    return coords if layout.batched_coords else coords.unsqueeze(0)


def matrix_coords(matrices: Tensor, size: Sequence[int], *, xy: bool) -> Tensor:
    """Returns the coords `(N, *size, D)` to which matrices `(N, D or D + 1, D + 1)` map a grid's pixels."""
    ndim = len(size)
    # Autocast and TF32 would narrow a matrix product, so each axis in array order adds its own term.
    mapped = matrices[:, :, ndim]
    for axis, length in enumerate(size):
        column = matrices[:, :, ndim - 1 - axis if xy else axis]
        steps = torch.arange(length, device=matrices.device).to(matrices.dtype)
        mapped = mapped.unsqueeze(-1) + column[(..., *[None] * (axis + 1))] * steps
    if matrices.shape[1] > ndim:
        mapped = _quotient(mapped[:, :ndim], mapped[:, ndim:])
    return mapped.movedim(1, -1)


def _quotient(x: Tensor, divisor: Tensor) -> Tensor:
    """Returns `x / divisor`, with no derivative where that is not finite: a horizon spoils no gradient."""
    scale = divisor.detach()
    value = x.detach() / scale
    usable = (scale != 0) & scale.isfinite()
    finite = usable & value.isfinite()
    # The divisor is scaled to 1 first, or its derivative would overflow long before the quotient does.
    scale = torch.where(usable, scale, 1.0)
    scaled = divide(torch.where(finite, x, 0.0), scale)
    return torch.where(finite, scaled / divide(torch.where(usable, divisor, 1.0), scale), value)


def _cell_centres(low: Tensor, high: Tensor, count: int) -> Tensor:
    """Returns the coords `(..., count)` of the centres of equal cells from `low` to `high`."""
    step = divide(high - low, count)
    centres = torch.arange(count, device=low.device, dtype=low.dtype) + 0.5
    return (low - 0.5).unsqueeze(-1) + step.unsqueeze(-1) * centres


def box_coords(boxes: Tensor, counts: Sequence[int], xy: bool) -> Tensor:
    """Returns the coords `(N, K, *counts, D)`, in array order, of the cells of boxes `(N, K, 2D)`."""
    ndim, edges, axes = len(counts), boxes.unbind(-1), []
    for axis, count in enumerate(counts):
        component = ndim - 1 - axis if xy else axis
        centres = _cell_centres(edges[component], edges[ndim + component], count)
        axes.append(centres.unflatten(-1, [count if other == axis else 1 for other in range(ndim)]))
    return torch.stack(torch.broadcast_tensors(*axes), dim=-1)


def normalize(p: Tensor, length: int, corners: bool) -> Tensor:
    if corners and length == 1:
        return p * 0
    return divide(p - (length - 1) / 2, (length - 1 if corners else length) / 2)
