"""Holds the drop-ins as `torch.jit.script` compiles them. A script learns its options only as it runs."""

import math
from typing import Any

import torch
from torch import Tensor

from torch_impl._standard import tables
from torch_impl._standard.affine import affine_positions, base_positions
from torch_impl._standard.primitives import cast, own_sampler, pull
from torch_impl._standard.primitives import prefilter as filter_lines
from torch_impl._standard.taps import Rule


def _result_dtype(image: Tensor, positions: Tensor, mode: str) -> torch.dtype:
    if image.dtype in [torch.complex64, torch.complex128]:
        raise TypeError("input must be real in a script. Sample its real and imaginary parts, or trace")
    if mode == "nearest" or image.is_floating_point():
        return image.dtype
    return torch.float64 if positions.dtype == torch.float64 else torch.float32


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    channels_last: bool = False,
) -> Tensor:
    corners = False if align_corners is None else align_corners
    image = input.movedim(input.ndim - 1, 1) if channels_last else input
    # The common calls reach PyTorch's sampler by tests that the ONNX exporter can fold.
    code = 0 if mode == "bilinear" else 1 if mode == "nearest" else 2 if mode == "bicubic" else -1
    pad = 0 if padding_mode == "zeros" else 1 if padding_mode == "border" else -1
    pad = 2 if padding_mode == "reflection" else pad
    if code >= 0 and pad >= 0 and input.is_floating_point() and (code < 2 or input.ndim == 4):
        values = cast(own_sampler(image, grid, code, pad, corners), input.dtype)
    else:
        values = _any_grid_sample(image, grid, mode, padding_mode, corners)
    return values.movedim(1, input.ndim - 1) if channels_last else values


def _any_grid_sample(input: Tensor, grid: Tensor, mode: str, padding_mode: str, corners: bool) -> Tensor:
    ndim = input.ndim - 2
    if ndim not in [2, 3] or grid.ndim != input.ndim or grid.shape[-1] != ndim:
        raise ValueError(
            f"input and grid must have 2 or 3 spatial axes alike; got {input.shape}, {grid.shape}"
        )
    kernel, padding, fold = "", "", ""
    for entry in tables.GRID_SAMPLE:
        if entry[0] == mode and entry[1] == padding_mode and entry[2] == corners:
            kernel, padding, fold = entry[3], entry[4], entry[5]
    if kernel == "":
        raise ValueError(f"mode and padding_mode must be grid_sample's; got '{mode}' and '{padding_mode}'")
    rule = Rule(
        kernel, [padding] * ndim, [0] * ndim, [0] * ndim, "corners" if corners else "centers", fold, True
    )
    return pull(input, grid, None, rule, _result_dtype(input, grid, kernel), math.nan)


def affine_grid(
    theta: Tensor, size: list[int], align_corners: bool | None = None, channels_last: bool = False
) -> Tensor:
    corners, ndim = False if align_corners is None else align_corners, len(size) - 2
    if ndim not in [2, 3] or list(theta.shape) != [size[0], ndim, ndim + 1] or not theta.is_floating_point():
        raise ValueError(
            f"theta must hold floats (N, D, D + 1), with D 2 or 3, for size {size}; got {theta.shape}"
        )
    matrices = theta if theta.dtype == torch.float64 else theta.float()
    axes = [
        base_positions(length, corners, matrices) for length in (size[1:-1] if channels_last else size[2:])
    ]
    return cast(affine_positions(matrices, axes), theta.dtype)


def _with_margins(image: Tensor, fill: Tensor, padding: str, margin: int) -> Tensor:
    for axis in range(2, image.ndim):
        length = image.shape[axis]
        index = torch.arange(-margin, length + margin, device=image.device)
        inside = ((index >= 0) & (index < length)).reshape([-1] + [1] * (image.ndim - 1 - axis))
        image = image.index_select(axis, index.clamp(0, length - 1))
        if padding == "zeros":
            image = torch.where(inside, image, fill.to(image.dtype))
    return image


def map_coordinates(
    input: Tensor,
    coordinates: Tensor | list[Tensor],
    order: int = 3,
    mode: str = "constant",
    cval: float | int | Tensor = 0.0,
    prefilter: bool = True,
) -> Tensor:
    rows = (
        coordinates if isinstance(coordinates, Tensor) else torch.stack(torch.broadcast_tensors(coordinates))
    )
    ndim = input.ndim
    if ndim == 0 or rows.ndim == 0 or rows.shape[0] != ndim:
        raise ValueError(f"coordinates must have one row per axis of input {input.shape}; got {rows.shape}")
    kernel, padding, fold = "", "", ""
    for entry in tables.MAP_COORDINATES:
        if entry[0] == order and entry[1] == mode:
            kernel, padding, fold = entry[2], entry[3], entry[4]
    if kernel == "":
        raise ValueError(f"order and mode must be map_coordinates's; got {order} and '{mode}'")
    if isinstance(cval, Tensor):
        fill = cval.reshape(1, 1)
    elif isinstance(cval, int):
        fill = input.new_full([1, 1], cval, dtype=torch.int64)
    else:
        fill = input.new_full([1, 1], cval, dtype=torch.float64)

    image, margin = input[None, None], 0
    if order > 1 and prefilter:
        image = (
            image.double() if rows.dtype == torch.float64 or image.dtype == torch.float64 else image.float()
        )
        boundary = "mirror" if padding == "zeros" else "reflect" if padding == "border" else padding
        margin = 0 if boundary == padding else tables.SPLINE_MARGIN
        image = filter_lines(_with_margins(image, fill, padding, margin), kernel, [boundary] * ndim, False)
    rule = Rule(kernel, [padding] * ndim, [0] * ndim, [margin] * ndim, "pixels", fold, False)
    coords = rows.movedim(0, rows.ndim - 1).unsqueeze(0)
    return pull(image, coords, fill, rule, _result_dtype(input, rows, kernel), math.nan)[0, 0]


def _lengths(size: Any, ndim: int) -> list[int] | None:
    """A script narrows `Any` to one type at a time."""
    if isinstance(size, int):
        return [size] * ndim
    if torch.jit.isinstance(size, list[int]):
        return size
    if torch.jit.isinstance(size, tuple[int]):
        return [size[0]]
    if torch.jit.isinstance(size, tuple[int, int]):
        return [size[0], size[1]]
    if torch.jit.isinstance(size, tuple[int, int, int]):
        return [size[0], size[1], size[2]]
    return None


def _factors(scale: Any, ndim: int) -> list[float] | None:
    if isinstance(scale, float):
        return [scale] * ndim
    if torch.jit.isinstance(scale, list[float]):
        return scale
    if torch.jit.isinstance(scale, tuple[float]):
        return [scale[0]]
    if torch.jit.isinstance(scale, tuple[float, float]):
        return [scale[0], scale[1]]
    if torch.jit.isinstance(scale, tuple[float, float, float]):
        return [scale[0], scale[1], scale[2]]
    whole = _lengths(scale, ndim)
    if whole is None:
        return None
    return [float(factor) for factor in whole]


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    channels_last: bool = False,
) -> Tensor:
    image = input.movedim(input.ndim - 1, 1) if channels_last else input
    lengths, factors = _lengths(size, input.ndim - 2), _factors(scale_factor, input.ndim - 2)
    values = torch.nn.functional.interpolate(
        image, lengths, factors, mode, align_corners, recompute_scale_factor, antialias
    )
    return values.movedim(1, input.ndim - 1) if channels_last else values
