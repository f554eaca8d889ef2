"""Finds the taps of positions in tensor operations, for `taps` and for the `portable` backend."""

from typing import NamedTuple

import torch
from torch import Tensor

from gridtruth._kernels.spec import Spec
from gridtruth._kernels.weights import derivative
from torch_impl._tensors.lengths import as_divisor, at_least


class Stencil(NamedTuple):
    """A stencil holds the taps of coords `(*P, D)`.

    Its tensors broadcast to `(*P, K, ..., K)`, with one `K` per axis.
    """

    indices: tuple[Tensor, ...]  # always legal
    weights: Tensor
    on_fill: Tensor
    defined: Tensor  # (*P): false where the value is NaN
    flat: Tensor  # (*P): true where the value is the fill itself, or the derivative asked for is 0
    fractions: list[Tensor]  # (*P) per axis: the position within the cell


def is_defined(coords: Tensor, spec: Spec) -> Tensor:
    defined = torch.ones_like(coords[..., 0], dtype=torch.bool)
    for axis in range(coords.shape[-1]):
        x = coords[..., spec.component(axis)]
        defined = defined & (~x.isnan() if spec.allows_infinity(axis) else x.isfinite())
    return defined


def period(padding: str, length: int) -> int:
    return (
        length if padding == "wrap" else 2 * length if padding == "reflect" else at_least(2 * length - 2, 1)
    )


def fold_index(index: Tensor, length: int, padding: str) -> Tensor:
    if padding in ("zeros", "border", "extrapolate"):
        return index.clamp(0, length - 1)
    repeat = period(padding, length)
    index = index.remainder(as_divisor(repeat, index))
    return torch.where(index < length, index, repeat - int(padding == "reflect") - index)


def _fmod(x: Tensor, divisor: float) -> Tensor:
    # The vectorised fmod gives NaN where the quotient nears the largest float, so this takes two steps.
    return x.fmod(divisor * 2.0**64).fmod(divisor)


def to_pixel_units(x: Tensor, length: int, spec: Spec, axis: int) -> tuple[Tensor, float]:
    """Returns the position in pixels, and its derivative with respect to `x`."""
    if spec.units == "pixels":
        return x, 1.0
    if not spec.allows_infinity(axis):
        x = _fmod(x, 4.0)  # a whole period, so that no finite x overflows
    scale, shift = ((length - 1) / 2, 0.0) if spec.units == "corners" else (length / 2, 0.5)
    return torch.where(x.isinf(), x, (x + 1) * scale - shift), scale


def fold_position(p: Tensor, length: int, fold: str) -> tuple[Tensor, Tensor | float]:
    """Returns a drop-in's folded position, and its derivative with respect to `p`."""
    last = length - 1
    if fold in ("none", "cut"):
        return p, 1.0
    if fold == "scipy_wrap":
        rest = _fmod(p, max(last, 1))
        # A point just below 0 must not round onto the last pixel, where the slope is the mirrored one.
        below = torch.where(rest == 0, last, (rest + last).clamp(max=last * (1 - torch.finfo(p.dtype).eps)))
        return torch.where(p < 0, below, torch.where(p > last, rest, p)), 1.0
    sign = torch.ones_like(p)
    if fold != "clamp":
        low, span = (-0.5, length) if fold == "reflect" else (0.0, last)
        phase = _fmod((p - low).abs(), max(2 * span, 1))
        returning = phase >= span
        if fold == "scipy_mirror":
            return torch.where(returning & ((p < 0) | (phase >= length)), 2 * span - phase, phase), 1.0
        sign = torch.where(returning != (p < low), -sign, sign)
        p = torch.where((p > 0) & (p < last), p, low + torch.where(returning, 2 * span - phase, phase))
    return p.clamp(0, last), sign * ((p > 0) & (p < last))


def locate(p: Tensor, length: int, spec: Spec, axis: int) -> tuple[Tensor, Tensor, Tensor | bool]:
    """Returns the first tap's index, the position within the cell, and whether `p` is far outside."""
    padding, width, margin = spec.padding[axis], spec.width, spec.margin(axis)
    far: Tensor | bool = False
    if padding == "extrapolate" and length > 1:
        whole = p.detach().floor().clamp(0, length - 2)
        return whole.long(), p - whole, far
    periodic = padding in ("reflect", "mirror", "wrap")
    if not periodic:
        low, high = -margin - width, length + width + length // 2**22  # which must not round into the image
        far = (p < low) | (p > high)
        p = torch.where(far, p.detach().clamp(low, high), p)
    whole = p.detach().round() if width == 1 and spec.units != "pixels" else p.detach().floor()
    t = p - whole
    cell = (_fmod(whole, as_divisor(period(padding, length), whole)) if periodic else whole).long()
    if width % 2 and spec.units == "pixels":
        cell, t = cell + (t >= 0.5), torch.where(t >= 0.5, t - 0.5, t + 0.5)
    return cell + (margin - (width - 1) // 2), t, far


def tap_weights(t: Tensor, mode: str, order: int) -> Tensor:
    weights = []
    for row in derivative(mode, order):
        weight = t * 0 + row[-1]
        for coefficient in row[-2::-1]:
            weight = weight * t + coefficient
        weights.append(weight)
    return torch.stack(weights, dim=-1)


def stencil(size: tuple[int, ...], coords: Tensor, spec: Spec) -> Stencil:
    """Returns the taps of `coords`, which must already have the compute type."""
    defined = is_defined(coords, spec)
    coords = torch.where(defined[..., None], coords, 0)
    points, ndim = coords.shape[:-1], len(size)
    flat = torch.zeros_like(defined)
    on_fill = flat.reshape((*points, *[1] * ndim))
    indices, fractions, weights = [], [], torch.ones_like(on_fill, dtype=coords.dtype)
    for axis, length in enumerate(size):
        p, scale = to_pixel_units(coords[..., spec.component(axis)], length, spec, axis)
        p, sign = fold_position(p, length, spec.fold)
        along_axis = (*points, *[spec.width if other == axis else 1 for other in range(ndim)])
        if spec.fold == "cut":
            cut = (p < 0) | (p > length - 1)
            p, flat = torch.where(cut, 0, p), flat | cut
            on_fill = on_fill | cut.reshape((*points, *[1] * ndim))
        first, t, far = locate(p, length, spec, axis)
        fractions.append(t)
        index = first[..., None] + torch.arange(spec.width, device=coords.device)
        weight = tap_weights(t, spec.mode, spec.order[axis])
        if spec.order[axis]:
            slope = torch.ones_like(p) * sign * scale
            weight, flat = weight * slope[..., None] ** spec.order[axis], flat | far | (slope == 0)
        if spec.padding[axis] == "zeros":
            outside = (index < 0) | (index >= length)
            on_fill, flat = on_fill | outside.reshape(along_axis), flat | outside.all(-1)
        indices.append(fold_index(index, length, spec.padding[axis]).reshape(along_axis))
        weights = weights * weight.reshape(along_axis)
    return Stencil(tuple(indices), weights, on_fill, defined, flat, fractions)
