"""Computes the coords of the cells of boxes, and normalizes positions."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torch_impl._tensors.division import divide
from torch_impl._tensors.lengths import along, at_least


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
        axes.append(along(centres, axis, ndim))
    return torch.stack(torch.broadcast_tensors(*axes), dim=-1)


def normalize(p: Tensor, length: int, corners: bool) -> Tensor:
    if corners and isinstance(length, Tensor):  # a traced length may be 1 only later
        return (p - (length - 1) / 2) / (at_least(length - 1, 1) / 2) * (length > 1)
    if corners and length == 1:
        return p * 0
    return divide(p - (length - 1) / 2, (length - 1 if corners else length) / 2)
