"""Computes `affine_grid`, in eager code and in every kind of graph alike."""

import torch
from torch import Tensor


def base_positions(length: int, corners: bool, like: Tensor) -> Tensor:
    """Returns the normalized centres of an axis's pixels, in the bits of PyTorch on a CPU with FMA.

    There each is `-1 + step * i` from the nearer end, rounded once. Here the product is taken in parts that
    are all exact, for up to 65,536 pixels in float32, so it makes no difference what a compiler fuses.
    """
    ahead = torch.arange(length, device=like.device).to(like.dtype)
    behind = ahead.flip(0)
    # CUDA and compilers multiply by the reciprocal of a divisor that they know to be one number.
    last, near = ahead + behind, torch.minimum(ahead, behind)
    step = torch.full_like(last, 2.0) / torch.maximum(last, torch.ones_like(last))
    eps = 2.0**-52 if like.dtype == torch.float64 else 2.0**-23
    high, coarse, fine = (near / 256).floor(), (last > 0).to(like.dtype), torch.zeros_like(last)
    for digit, unit in [(high, 256 * step), (near - 256 * high, step)]:
        leading = (unit / eps).round() * eps
        coarse, fine = coarse - leading * digit, fine + (unit - leading) * digit
    x = torch.where(ahead < behind, fine - coarse, coarse - fine)
    return x if corners else x * last / (last + 1)


def affine_positions(matrices: Tensor, axes: list[Tensor]) -> Tensor:
    """Maps the grid of `axes`, which are in array order, by matrices `(N, D, D + 1)`."""
    # Autocast and TF32 would narrow a matrix product, so each axis adds its own term. The grid's last two
    # axes are kept joined so that PyTorch's loops run along a whole row.
    ndim, width = len(axes), axes[-1].shape[0]
    grid = (matrices[:, None, :, ndim] + axes[-1][:, None] * matrices[:, None, :, 0]).flatten(1)
    for component in range(1, ndim):
        rows = (axes[-1 - component][:, None] * matrices[:, None, :, component]).repeat([1, 1, width])
        grid = grid.unsqueeze(1) + (rows.unsqueeze(2) if component == 2 else rows)
    return grid.reshape([matrices.shape[0]] + [x.shape[0] for x in axes] + [ndim])
