"""Blends the taps of `extrapolate`, in operations that TorchScript has."""

import math

import torch
from torch import Tensor

from gridtruth.options import FAR_CELLS


def times(weights: Tensor, pixels: Tensor) -> Tensor:
    """Multiplies, so that a weight of 0 hides a pixel that is not finite and keeps the slope of any other."""
    return weights * torch.where((weights != 0) | (pixels.abs() < math.inf), pixels, weights.new_zeros([1]))


def with_far_points(
    total: Tensor, taps: Tensor, fractions: list[Tensor], dim: int, far: int = FAR_CELLS
) -> Tensor:
    """Replaces the sum of the `2**D` taps along `dim` where a point is far, as its weights may overflow.

    `total` has that axis with length 1, and each of the `D` fractions broadcasts against it.
    """
    is_far = torch.zeros_like(fractions[0], dtype=torch.bool)
    half = 1 << len(fractions)
    for t in fractions:
        half, is_far = half // 2, is_far | (t.abs() > far)
        first, second = taps.narrow(dim, 0, half), taps.narrow(dim, half, half)
        steps = (t.abs() > far) & ((second - first).abs() < math.inf)
        step = torch.where(steps, second - first, taps.new_zeros([1]))
        taps = torch.where(steps, first + t * step, times(1 - t, first) + times(t, second))
    return torch.where(is_far, taps, total)
