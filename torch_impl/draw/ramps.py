"""Clamps whose derivative at a kink is the right-hand one by position."""

import torch
from torch import Tensor


def unit_clamp(x: Tensor) -> Tensor:
    return torch.where((x >= 0) & (x < 1), x, x.detach().clamp(0, 1))


def ramp(t: Tensor, side: Tensor, falling: Tensor) -> Tensor:
    """`clamp(t / side + 0.5, 0, 1)`, sloped at its upper kink where `t` is `falling`, else at the lower."""
    level, half = t / side + 0.5, side.detach() / 2
    sloped = (t.detach().abs() < half) | (t == torch.where(falling, half, -half))
    return torch.where(sloped, level, level.detach().clamp(0, 1))


def recedes(down: Tensor, right: Tensor) -> Tensor:
    """Whether a point at this offset from a pixel gets farther by a step down, or failing that, right."""
    return (down > 0) | ((down == 0) & (right > 0))


def change(x: Tensor) -> Tensor:
    """0, with the derivative of `x`."""
    return x - x.detach()
