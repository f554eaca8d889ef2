"""Finds the taps of positions, by the rules of `_tensors/stencil.py`."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from torch_impl._standard import tables


class Rule(NamedTuple):
    """A rule is a `Spec` in the types that TorchScript has. Each list has one entry per axis."""

    mode: str
    padding: list[str]
    order: list[int]
    margin: list[int]
    units: str
    fold: str
    xy: bool


class Taps(NamedTuple):
    """Each tensor is `(N or 1, T or 1, P)`, for `T` taps and `P` points."""

    index: Tensor  # type: ignore[assignment]  # into the flattened image, and always legal
    weight: Tensor
    on_fill: Tensor
    flat: Tensor  # true where the value is the fill itself
    defined: Tensor
    fractions: Tensor  # the positions within the cell, with the `D` axes in place of the taps


def as_tensor(length: int, like: Tensor) -> Tensor:
    """Returns a length that may be symbolic or traced. It has one axis, as ONNX would narrow a scalar."""
    return torch.zeros([1], dtype=torch.int64, device=like.device) + length


def is_finite(x: Tensor) -> Tensor:
    return x.abs() < math.inf


def _clamp(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return torch.maximum(torch.minimum(x, high), low)


def _fmod(x: Tensor, divisor: Tensor) -> Tensor:
    # The vectorised fmod gives NaN where the quotient nears the largest float, so this takes two steps.
    return x.fmod(divisor * 2.0**64).fmod(divisor)


def _period(n: Tensor, padding: str) -> Tensor:
    if padding == "mirror":
        return torch.maximum(2 * n - 2, torch.ones_like(n))
    return 2 * n if padding == "reflect" else n


def fold_index(index: Tensor, n: Tensor, padding: str) -> Tensor:
    if padding not in ["reflect", "mirror", "wrap"]:
        return _clamp(index, torch.zeros_like(n), n - 1)
    period = _period(n, padding)
    index = index.remainder(period)
    if padding == "wrap":
        return index
    return torch.minimum(index, (period - 1 if padding == "reflect" else period) - index)


def _fold_position(p: Tensor, last: Tensor, fold: str) -> Tensor:
    one = torch.ones_like(last)
    if fold == "scipy_wrap":
        rest = _fmod(p, torch.maximum(last, one))
        return torch.where(p < 0, rest + last, torch.where(p > last, rest, p))
    if fold != "clamp":
        low, span = (-0.5, last + 1) if fold == "reflect" else (0.0, last)
        phase = _fmod((p - low).abs(), torch.maximum(2 * span, one))
        if fold == "scipy_mirror":
            return torch.where((phase >= span) & ((p < 0) | (phase >= last + 1)), 2 * span - phase, phase)
        p = torch.where((p > 0) & (p < last), p, low + torch.where(phase >= span, 2 * span - phase, phase))
    return torch.where((p > 0) & (p < last), p, _clamp(p.detach(), torch.zeros_like(last), last))


def _table(mode: str) -> list[list[float]]:
    table: list[list[float]] = []
    for entry in tables.WEIGHTS:
        if entry[0] == mode:
            for row in entry[1]:
                table.append(list(row))
    return table


def _weights(t: Tensor, table: list[list[float]], order: int) -> Tensor:
    """Evaluates each tap's polynomial, or its derivative of this order, by Horner's rule."""
    weights = torch.zeros_like(t)
    for power in range(len(table) - 1, order - 1, -1):
        factor = 1.0
        for step in range(order):
            factor *= power - step
        column = torch.tensor([[row[power] * factor] for row in table], dtype=t.dtype, device=t.device)
        weights = weights * t + column
    return weights


def _axis_taps(x: Tensor, n: Tensor, rule: Rule, axis: int) -> Taps:
    """Takes one component `(N, 1, P)` of the positions, along an axis of length `n`."""
    padding, margin, table = rule.padding[axis], rule.margin[axis], _table(rule.mode)
    width, last = len(table), (n - 1).to(x.dtype)
    bounded = rule.fold == "cut" or padding in ["zeros", "border"]
    defined = ~x.isnan() if bounded else is_finite(x)
    p, flat = torch.where(defined, x, torch.zeros_like(last)), ~defined
    if rule.units != "pixels":
        p = p if bounded else _fmod(p, torch.full_like(last, 4.0))  # a whole period, so that no x overflows
        scaled = (p + 1) * (last / 2) if rule.units == "corners" else (p + 1) * ((last + 1) / 2) - 0.5
        p = torch.where(is_finite(p), scaled, p)
    if rule.fold == "cut":
        flat = flat | (p < 0) | (p > last)
        p = torch.where(flat, torch.zeros_like(last), p)
    elif rule.fold != "none":
        p = _fold_position(p, last, rule.fold)
    if padding in ["zeros", "border"]:
        # The upper bound is generous, so that it cannot round into the image.
        p = _clamp(p, torch.full_like(last, -margin - width), 2 * last + width)

    whole = p.detach().round() if width == 1 and rule.units != "pixels" else p.detach().floor()
    if padding == "extrapolate":
        p = torch.where(last > 0, p, torch.zeros_like(last))
        whole = _clamp(whole, torch.zeros_like(last), last - 1)
    t = p - whole
    if padding in ["reflect", "mirror", "wrap"]:
        whole = _fmod(whole, _period(n, padding).to(x.dtype))
    cell = whole.to(torch.int64)
    if width % 2 == 1 and rule.units == "pixels":
        cell, t = cell + (t >= 0.5).to(torch.int64), torch.where(t >= 0.5, t - 0.5, t + 0.5)
    first = margin - (width - 1) // 2
    index = cell + torch.arange(first, first + width, device=x.device).unsqueeze(1)
    folded = fold_index(index, n, padding)
    on_fill = flat | (folded != index if padding == "zeros" else folded < 0)
    if padding == "zeros":
        flat = flat | (cell + (first + width) <= 0) | (cell + first >= n)
    return Taps(folded, _weights(t, table, rule.order[axis]), on_fill, flat, defined, t)


def find_taps(size: list[int], coords: Tensor, rule: Rule) -> Taps:
    """Returns the taps of coords `(N, *P, D)`, which must already have the compute type."""
    ndim = len(size)
    components = coords.unsqueeze(1).flatten(1, -2).unsqueeze(1).unbind(-1)
    taps = _axis_taps(components[ndim - 1 if rule.xy else 0], as_tensor(size[0], coords), rule, 0)
    for axis in range(1, ndim):
        n = as_tensor(size[axis], coords)
        along = _axis_taps(components[ndim - 1 - axis if rule.xy else axis], n, rule, axis)
        taps = Taps(
            ((taps.index * n).unsqueeze(2) + along.index.unsqueeze(1)).flatten(1, 2),
            (taps.weight.unsqueeze(2) * along.weight.unsqueeze(1)).flatten(1, 2),
            (taps.on_fill.unsqueeze(2) | along.on_fill.unsqueeze(1)).flatten(1, 2),
            taps.flat | along.flat,
            taps.defined & along.defined,
            torch.cat([taps.fractions, along.fractions], 1),
        )
    return taps
