"""At a kink, each of these clamps has the right-hand derivative with respect to position."""

import torch
from torch import Tensor


def unit_clamp(x: Tensor) -> Tensor:
    return torch.where((x >= 0) & (x < 1), x, x.detach().clamp(0, 1))


def ramp(t: Tensor, side: Tensor, falling: Tensor) -> Tensor:
    """Returns `clamp(t / side + 0.5, 0, 1)`.

    The upper kink has the slope where `t` is `falling`, and the lower one elsewhere.
    """
    level, half = t / side + 0.5, side.detach() / 2
    sloped = (t.detach().abs() < half) | (t == torch.where(falling, half, -half))
    return torch.where(sloped, level, level.detach().clamp(0, 1))


def slanted_ramp(t: Tensor, wide: Tensor, narrow: Tensor, falling: Tensor) -> Tensor:
    """Returns the share of a square behind a line `t` past its centre.

    `wide` and `narrow` are the lengths of its sides, projected on the line's normal.
    The result is `ramp(t, wide)`, with a parabola over the `narrow` stretch around each kink.
    """
    inward = wide / 2 - t.abs()
    bent = 2 * inward.detach().abs() < narrow
    tail = torch.where(bent, 2 * inward + narrow, 0).square() / (8 * wide * torch.where(bent, narrow, 1))
    return torch.where(bent, torch.where(t > 0, 1 - tail, tail), ramp(t, wide, falling))


def recedes(down: Tensor, right: Tensor) -> Tensor:
    """Tells whether a point at this offset from a pixel gets farther by a step down, or else right."""
    return (down > 0) | ((down == 0) & (right > 0))


def change(x: Tensor) -> Tensor:
    """Returns 0, with the derivative of `x`."""
    return x - x.detach()
