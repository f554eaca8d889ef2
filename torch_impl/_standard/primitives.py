"""Implements `pull` as one gather, `push` as one scatter, and the prefilter as sums of shifted lines."""

import math

import torch
from torch import Tensor

from torch_impl._standard import tables
from torch_impl._standard.taps import Rule, Taps, as_tensor, find_taps, fold_index
from torch_impl._tensors.extrapolation import times, with_far_points


def _widest(first: Tensor, second: Tensor) -> torch.dtype:
    return torch.float64 if first.dtype == torch.float64 or second.dtype == torch.float64 else torch.float32


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Leaves no needless node in a graph."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def _columns(taps: Taps, shape: list[int]) -> Tensor:
    """Returns each tap's column `(N, T, P)` in one table `(C, N * prod(S))` of all the pixels."""
    starts = torch.arange(shape[0], device=taps.index.device)
    for length in shape[2:]:
        starts = starts * as_tensor(length, starts)
    return starts[:, None, None] + taps.index


def own_sampler(image: Tensor, grid: Tensor, mode: int, padding: int, corners: bool) -> Tensor:
    """Calls PyTorch's sampler, which every runtime has as one operator, with ATen's codes for options."""
    compute = _widest(image, grid)
    image, grid = cast(image, compute), cast(grid, compute)
    if image.shape[0] != grid.shape[0]:
        # One of the batches is 1. Broadcasting finds the other without comparing them, which would fix it.
        batch = (image.flatten(1)[:, :1].detach() + grid.flatten(1)[:, :1].detach()).shape[0]
        if grid.ndim == 4:
            image, grid = image.expand(batch, -1, -1, -1), grid.expand(batch, -1, -1, -1)
        else:
            image, grid = image.expand(batch, -1, -1, -1, -1), grid.expand(batch, -1, -1, -1, -1)
    return torch.grid_sampler(image, grid, mode, padding, corners)


def pull(
    image: Tensor, coords: Tensor, fill: Tensor | None, rule: Rule, dtype: torch.dtype, undefined: float
) -> Tensor:
    """Works as `_ops.pull` does. A point with no defined position gives `undefined`, or an integer fill."""
    compute = _widest(image, coords)
    copies = dtype not in [torch.float16, torch.bfloat16, torch.float32, torch.float64]
    if rule.units != "pixels" and not copies and (rule.mode != "cubic" or image.ndim == 4):
        mode = 0 if rule.mode == "linear" else 1 if rule.mode == "nearest" else 2
        padding = 0 if rule.padding[0] == "zeros" else 1 if rule.padding[0] == "border" else 2
        return cast(own_sampler(image, coords, mode, padding, rule.units == "corners"), dtype)

    image, coords = cast(image, torch.int64 if copies else compute), cast(coords, compute)
    taps, zero = find_taps(list(image.shape[2:]), coords, rule), image.new_zeros([1])
    columns = _columns(taps, list(image.shape))
    pixels = image.transpose(0, 1).flatten(1).index_select(1, columns.flatten())
    pixels = pixels.reshape([image.shape[1], columns.shape[0], columns.shape[1], columns.shape[2]])
    outside = zero if fill is None else fill.to(image.dtype).transpose(0, 1)[:, :, None, None]
    if copies:
        values = torch.where(taps.on_fill, outside, pixels)
    else:
        if fill is None:
            values = times(torch.where(taps.on_fill, zero, taps.weight), pixels)
        else:
            values = times(taps.weight, torch.where(taps.on_fill, outside, pixels))
        values, is_value = values.sum(2, keepdim=True), max(rule.order) == 0
        if is_value and "extrapolate" in rule.padding:
            fractions = list(taps.fractions.unsqueeze(2).unbind(1))
            values = with_far_points(values, torch.where(taps.on_fill, outside, pixels), fractions, 2)
        values = torch.where(taps.flat, outside if is_value else zero, values)
        values = torch.where(taps.defined, values, zero + undefined)
    shape = [columns.shape[0], image.shape[1]] + list(coords.shape[1:-1])  # noqa: RUF005
    return cast(values.transpose(0, 1).reshape(shape), dtype)


def push(values: Tensor, coords: Tensor, shape: list[int], rule: Rule) -> Tensor:
    """Works as `_ops.push` does."""
    compute = _widest(values, coords)
    taps = find_taps(shape[2:], cast(coords, compute), rule)
    weights = torch.where(taps.on_fill, taps.weight.new_zeros([1]), taps.weight)
    shares = times(weights, cast(values, compute).transpose(0, 1).unsqueeze(2).flatten(2).unsqueeze(2))
    columns = _columns(taps, shape).expand_as(shares)
    table = shares.new_zeros([shape[1], shape[0], *shape[2:]])
    sums = table.flatten(1).scatter_add(1, columns.flatten(1), shares.flatten(1))
    return sums.reshape(table.shape).transpose(0, 1)


def prefilter(image: Tensor, mode: str, paddings: list[str], transposed: bool) -> Tensor:
    """Works as `_ops.prefilter` does, by the method of the `portable` backend."""
    poles: list[float] = []
    for entry in tables.POLES:
        if entry[0] == mode:
            poles = list(entry[1])
    rounding = math.log(2.0**-55 if image.dtype == torch.float64 else 2.0**-26)
    for axis, padding in enumerate(paddings):
        lines = image.transpose(axis + 2, image.ndim - 1)
        n, pixels = as_tensor(lines.shape[-1], lines), torch.arange(lines.shape[-1], device=lines.device)
        # The filter is a symmetric matrix, but for the end pixels under `mirror`, which count half.
        ends = 1 + ((pixels == 0) | (pixels == n - 1)).to(lines.dtype)
        reweigh = transposed and padding == "mirror"
        lines = lines * ends if reweigh else lines
        for pole in poles:
            shifts = [1]
            while 2 * shifts[-1] * math.log(abs(pole)) > rounding:
                shifts.append(2 * shifts[-1])
            reach = 2 * shifts[-1] - 1
            index = torch.arange(lines.shape[-1] + 2 * reach, device=lines.device) - reach
            lines = lines.index_select(lines.ndim - 1, fold_index(index, n, padding))
            for shift in shifts:
                factor = torch.tensor([pole**shift], dtype=lines.dtype, device=lines.device)
                lines = lines[..., shift:] + factor * lines[..., :-shift]
                lines = lines[..., :-shift] + factor * lines[..., shift:]
            lines = lines * torch.tensor([(1 - pole) ** 2], dtype=lines.dtype, device=lines.device)
        image = (lines / ends if reweigh else lines).transpose(axis + 2, image.ndim - 1)
    return image
