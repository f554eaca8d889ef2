"""Builds the banded matrix that resizes one axis, and applies it, with tensor operations.

Nothing branches on a length, since an exported program may get others than it was traced with.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gridtruth.options import PERIODIC, SPLINE_MARGIN, SPLINES
from gridtruth.resizing import FIXED_POINT_PLACES, TORCH_SMALL_RESULT, Rule, step_of
from torch_impl._tensors.lengths import at_least

_RADII = {
    **dict.fromkeys(("cubic", "catmull_rom", "spline2", "spline3"), 2),
    **dict.fromkeys(("lanczos3", "spline4", "spline5"), 3),
    "lanczos4": 4,
    "lanczos5": 5,
}


class Band(NamedTuple):
    """Both are `(m, taps)`. A row may name a pixel more than once, and a pixel of weight 0 is not read."""

    pixels: Tensor
    weights: Tensor


def band(
    rule: Rule, axis: int, length: Any, size: Sequence[Any], device: torch.device, dtype: torch.dtype
) -> Band:
    """Returns the matrix from `length` pixels to `size[axis]`. A spline's margins are part of `length`."""
    padding = rule.padding[axis]
    margin = SPLINE_MARGIN if rule.mode in SPLINES and padding not in PERIODIC else 0
    length = length - 2 * margin
    zero = torch.zeros(1, dtype=torch.int64, device=device)
    n, m, index = zero + length, zero + size[axis], torch.arange(size[axis], device=device).unsqueeze(1)
    source, target = step_of(rule.scale[axis]) if rule.scale else (length, size[axis])
    if rule.align == "torch_corners":
        source, target = source - 1, at_least(target - 1, 1)
    reach = _RADII.get(rule.mode, 1)
    if rule.mode in ("area", "mean"):
        reach = source // (2 * target) + 2
    elif rule.antialias:
        reach = at_least((reach * source + target - 1) // target, reach)

    # The result has `target` pixels for every `source` pixels of the image.
    source, target = zero + source, zero + target
    if rule.align == "torch_corners":
        source = source * (m > 1).long()
    if rule.keeps_equal and rule.scale:
        source = torch.where(n == m, target, source)
    if rule.align == "corners":
        numerator, denominator = index * (n - 1), torch.maximum(m - 1, zero + 1)
    elif rule.align == "asymmetric":
        numerator, denominator = index * source, target
    else:
        numerator, denominator = (2 * index + 1) * source - target, 2 * target
    # No position is below -1, and the older ONNX exporter would round a negative quotient up.
    cell = (numerator + denominator) // denominator - 1
    remainder = numerator - cell * denominator

    if rule.mode == "nearest":
        if rule.rounding.startswith("torch"):
            cell = _torch_nearest(rule, axis, index, n, [zero + other for other in size])
        elif rule.rounding != "floor":
            cell = cell + (2 * remainder + int(rule.rounding == "half_up") > denominator).long()
        live = (cell >= 0) & (cell < n) if padding == "zeros" else torch.ones_like(cell)
        return Band(_fold(cell, n, padding), live.to(dtype))

    offsets = torch.arange(2 * reach, device=device) + (1 - reach)
    taps, n = cell + offsets + margin, n + 2 * margin
    distance = (offsets * denominator - remainder).to(dtype).abs()
    pixel, source, target = denominator.to(dtype), source.to(dtype), target.to(dtype)
    if rule.mode in ("area", "mean"):
        high, low, window = (2 * distance + pixel) * target, (2 * distance - pixel) * target, pixel * source
        overlap = torch.minimum(high, window) - torch.maximum(low, -window)
        weights = overlap.clamp(min=0) if rule.mode == "area" else (overlap > 0).to(dtype)
    elif rule.antialias:
        weights = _kernel(rule.mode, distance * target / (pixel * torch.maximum(source, target)))
    else:
        weights = _kernel(rule.mode, distance / pixel)

    kept = weights * ((taps >= 0) & (taps < n)).to(dtype) if padding in ("zeros", "renormalize") else weights
    total = (weights if padding == "zeros" else kept).sum(1, keepdim=True)
    matrix = Band(_fold(taps, n, padding), kept / (total + (total == 0).to(dtype)))
    return _fixed_point(matrix, rule) if rule.fixed_point else matrix


def _kernel(mode: str, distance: Tensor) -> Tensor:
    if mode == "linear":
        return (1 - distance).clamp(min=0)
    if mode in SPLINES:
        # This is the sum of truncated powers, without its constant factor.
        order, weights = int(mode[-1]) + 1, torch.zeros_like(distance)
        for knot in range((order + 1) // 2):
            power = (order / 2 - knot - distance).clamp(min=0) ** (order - 1)
            weights = weights + (-1) ** knot * math.comb(order, knot) * power
        return weights
    radius = _RADII[mode]
    d = distance.clamp(max=radius)
    if mode.startswith("lanczos"):
        angle = math.pi * d.clamp(min=1e-10)
        lobes = radius * angle.sin() * (angle / radius).sin() / (angle * angle)
        return torch.where(d == d.floor(), (d == 0).to(d.dtype), lobes)
    a = -0.75 if mode == "cubic" else -0.5
    return (d - 1) * torch.where(d < 1, ((a + 2) * d - 1) * d - 1, a * (d - 2) * (d - 2))


def _fold(taps: Tensor, n: Tensor, padding: str) -> Tensor:
    if padding == "wrap":
        return taps % n
    if padding == "reflect":
        return torch.minimum(taps % (2 * n), (-1 - taps) % (2 * n))
    if padding == "mirror":
        period = 2 * n - 2 + (n == 1).long()
        return torch.minimum(taps % period, -taps % period)
    return torch.minimum(torch.maximum(taps, n - n), n - 1)


def _torch_nearest(rule: Rule, axis: int, index: Tensor, n: Tensor, size: Sequence[Tensor]) -> Tensor:
    """Returns the pixel that PyTorch picks on a CPU, where each of its kernels rounds in its own way."""
    m, half = size[axis], 0.5 if rule.align == "half_pixel" else 0.0
    step = (
        torch.full_like(n, 1 / rule.scale[axis], dtype=torch.float64)
        if rule.scale
        else n.double() / m.double()
    )
    # This product of two float32 numbers is exact, so the next line rounds as a fused multiply-add does.
    product = (index.double() + half) * step.float().double()
    general = (product - half).float() + half
    if rule.rounding == "torch_float64":
        general = ((index.double() + half) * step).float()
    if len(size) != 2:
        return general.long()
    small = product.float().long()
    if not half:
        small = torch.where(m == n, index, torch.where(m == 2 * n, index // 2, small))
    return torch.where(size[0] + size[1] <= TORCH_SMALL_RESULT, small, general.long())


def _fixed_point(band: Band, rule: Rule) -> Band:
    """Rounds the weights as PyTorch does for uint8: to as many binary places as leave the largest 15 bits."""
    pixels, weights = band
    if not rule.antialias and rule.mode != "mean":
        # The taps that read the same edge pixel count as one.
        shared = ((pixels.unsqueeze(1) == pixels.unsqueeze(2)).to(weights.dtype) * weights.unsqueeze(1)).sum(
            2
        )
        weights = shared * (pixels != torch.cat([pixels[:, :1] - 1, pixels[:, :-1]], 1)).to(weights.dtype)
    ones = (2 ** torch.arange(FIXED_POINT_PLACES + 1, device=pixels.device, dtype=weights.dtype)).round()
    one = (ones * (weights.max() * ones + 0.5 < 2**15).to(weights.dtype)).max()
    return Band(pixels, weights.sign() * (weights.abs() * one + 0.5).floor() / one)


def weigh(taps: Tensor, weights: Tensor) -> Tensor:
    """Multiplies, but gives 0 for a weight of 0 whatever the tap holds."""
    return torch.where(weights != 0, taps, taps.new_zeros(())) * weights


def apply(images: Tensor, dim: int, band: Band, *, copies: bool) -> Tensor:
    """Multiplies one axis by the band. If it `copies`, it has one tap, and the images may be of any type."""
    after = (..., *[None] * (images.ndim - 1 - dim))
    taps = images.index_select(dim, band.pixels.flatten())
    if copies:
        return torch.where(band.weights[:, 0][after] != 0, taps, taps.new_zeros(()))
    taps = taps.reshape(*images.shape[:dim], *band.pixels.shape, *images.shape[dim + 1 :])
    return weigh(taps, band.weights.to(images.dtype)[after]).sum(dim + 1)


def in_bytes(images: Tensor, rule: Rule, along: Callable[[Tensor, int], Tensor]) -> Tensor:
    """Resizes uint8 by `along(floats, axis)`, from the last axis, and rounds after each as PyTorch does."""
    # Smaller weights have more binary places, and their sums take up to 31 bits where others take 24.
    has_small_weights = rule.antialias or rule.mode == "mean"
    images = images.double() if has_small_weights and not images.is_mps else images.float()
    for axis in reversed(range(images.ndim - 2)):
        images = along(images, axis).add_(0.5).floor_().clamp_(0, 255)
    return images.to(torch.uint8)
