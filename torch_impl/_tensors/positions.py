"""Computes the coords of a grid's pixels, and of where a flow or a matrix takes them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torch_impl._tensors.division import divide
from torch_impl._tensors.lengths import along


def pixel_coords(
    size: Sequence[int], *, xy: bool, dtype: torch.dtype | None, device: torch.device | str | None
) -> Tensor:
    """Returns the coords `(*size, D)` of the pixels' centres."""
    dtype = torch.get_default_dtype() if dtype is None else dtype
    steps = [torch.arange(length, device=device).to(dtype) for length in size]
    axes = [along(line, axis, len(size)).expand(size) for axis, line in enumerate(steps)]
    return torch.stack(axes[::-1] if xy else axes, dim=-1)


def flow_coords(flow: Tensor, *, xy: bool, dtype: torch.dtype) -> Tensor:
    """Returns the coords `(..., *S, D)` that a flow points to."""
    size = flow.shape[-1 - flow.shape[-1] : -1]
    return pixel_coords(size, xy=xy, dtype=dtype, device=flow.device) + flow.to(dtype)


def _products(matrices: Tensor, size: Sequence[int], xy: bool) -> Tensor:
    """Returns `matrix @ (p, 1)` for each pixel `p` of a grid, as `(N, rows, *size)`."""
    ndim = len(size)
    # Autocast and TF32 would narrow a matrix product, so each axis in array order adds its own term.
    mapped = matrices[:, :, ndim]
    for axis, length in enumerate(size):
        column = matrices[:, :, ndim - 1 - axis if xy else axis]
        steps = torch.arange(length, device=matrices.device).to(matrices.dtype)
        mapped = mapped.unsqueeze(-1) + column[(..., *[None] * (axis + 1))] * steps
    return mapped


def matrix_coords(matrices: Tensor, size: Sequence[int], *, xy: bool) -> Tensor:
    """Returns the coords `(N, *size, D)` to which matrices `(N, D or D + 1, D + 1)` map a grid's pixels."""
    ndim, mapped = len(size), _products(matrices, size, xy)
    if matrices.shape[1] > ndim:
        mapped = _quotient(mapped[:, :ndim], mapped[:, ndim:])
    return mapped.movedim(1, ndim + 1)


def matrix_gradient(grad_coords: Tensor, matrices: Tensor, *, xy: bool) -> Tensor:
    """Turns a gradient with respect to `matrix_coords` into one with respect to the matrices."""
    size, ndim = grad_coords.shape[1:-1], grad_coords.shape[-1]
    grad = grad_coords.movedim(-1, 1).to(matrices.dtype)
    if matrices.shape[1] > ndim:
        x, divisor = _products(matrices, size, xy).split([ndim, 1], 1)
        coords = _quotient(x, divisor)
        finite = coords.isfinite() & divisor.isfinite()
        grad = torch.where(finite, _quotient(grad, divisor), 0)
        grad = torch.cat([grad, -(grad * torch.where(finite, coords, 0)).sum(1, keepdim=True)], 1)
    pixels = pixel_coords(size, xy=xy, dtype=matrices.dtype, device=matrices.device)
    axes = tuple(range(2, 2 + ndim))
    return torch.stack([*[(grad * steps).sum(axes) for steps in pixels.unbind(-1)], grad.sum(axes)], -1)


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
