"""Samples a spline through its coefficients under any padding, and applies the adjoint of that."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from gridtruth import limits
from gridtruth._kernels.spec import Spec
from torch_impl import _ops
from torch_impl._frontend.arguments import unexpanded
from torch_impl._tensors.dtypes import compute_dtype
from torch_impl._tensors.lengths import along
from torch_impl._tensors.stencil import is_defined

# Fewer coefficients than this take less time than the extra calls of weighing each pixel.
_FEW_COEFFICIENTS = 2**18


def _boundaries(spec: Spec) -> tuple[str, ...]:
    return tuple([{"zeros": "mirror", "border": "reflect"}.get(padding, padding) for padding in spec.padding])


def _check_margins(spec: Spec) -> None:
    """Only a call that makes the coefficients has a limit. One that weighs the pixels needs none."""
    limits.check_padded_axes(sum([spec.margin(axis) > 0 for axis in range(len(spec.padding))]))


def coefficients(image: Tensor, fill: Tensor | None, spec: Spec, dtype: torch.dtype) -> Tensor:
    """Returns the spline coefficients of images `(N, C, *S)`, padded by the spec's margins."""
    _check_margins(spec)
    batch = image.shape[0]
    image = unexpanded(image).to(dtype)
    outside = (
        image.new_zeros(()) if fill is None else fill.to(dtype).reshape(*fill.shape, *[1] * len(spec.padding))
    )
    for axis, padding in enumerate(spec.padding):
        if spec.margin(axis):
            dim = axis + 2
            before, after = (
                (outside, outside)
                if padding == "zeros"
                else (image.narrow(dim, 0, 1), image.narrow(dim, image.shape[dim] - 1, 1))
            )
            shape = (*image.shape[:dim], spec.margin(axis), *image.shape[dim + 1 :])
            image = torch.cat([before.expand(shape), image, after.expand(shape)], dim)
    return _ops.prefilter(image, spec.mode, _boundaries(spec)).expand(batch, *image.shape[1:])


def _adjoint(grown: Tensor, spec: Spec) -> Tensor:
    """Applies the adjoint of `coefficients` with no fill."""
    image = _ops.prefilter(grown, spec.mode, _boundaries(spec), transposed=True)
    for axis, padding in enumerate(spec.padding):
        if margin := spec.margin(axis):
            dim = axis + 2
            length = image.shape[dim] - 2 * margin
            before, image, after = image.split([margin, length, margin], dim)
            if padding == "border":
                pixels = along(torch.arange(length, device=image.device), dim, image.ndim)
                image = torch.where(pixels == 0, image + before.sum(dim, keepdim=True), image)
                image = torch.where(pixels == length - 1, image + after.sum(dim, keepdim=True), image)
    return image


def _grown_size(size: Sequence[int], spec: Spec) -> list[int]:
    return [length + 2 * spec.margin(axis) for axis, length in enumerate(size)]


def margins_dominate(shape: Sequence[int], points: Sequence[int], spec: Spec) -> bool:
    """Tells whether weighing every pixel for every point is less work than filtering the margins."""
    if torch.compiler.is_compiling() or any(type(length) is not int for length in (*shape, *points)):
        return False  # the choice would tie a traced program to these sizes
    planes, size, grown = shape[0] * shape[1], shape[2:], _grown_size(shape[2:], spec)
    bases = sum(length * other for length, other in zip(size, grown, strict=True))
    weighing = planes * math.prod(points) * math.prod(size) + bases
    return math.prod(points) > 0 and planes * math.prod(grown) >= max(2 * weighing, _FEW_COEFFICIENTS)


def _pixel_weights(size: Sequence[int], coords: Tensor, spec: Spec, dtype: torch.dtype) -> Tensor:
    """Returns each pixel's weight at each point, `(N, 1, prod(P), prod(S))`, and 0 at an undefined point.

    Along one axis, a pixel's weight is the spline through 1 at that pixel and 0 at the others.
    """
    points = coords.reshape(len(coords), -1, len(size))
    weights = points.new_ones((*points.shape[:2], 1), dtype=dtype)
    for axis, length in enumerate(size):
        line = Spec(spec.mode, (spec.padding[axis],), order=(spec.order[axis],), grown=True, tangent=True)
        impulses = coefficients(torch.eye(length, device=coords.device)[None], None, line, dtype)
        factors = _ops.pull(impulses, points[..., spec.component(axis), None], None, line, dtype)
        weights = (weights.unsqueeze(-1) * factors.transpose(1, 2).unsqueeze(2)).flatten(2)
    return weights.unsqueeze(1)


def pull(
    image: Tensor, coords: Tensor, fill: Tensor | None, spec: Spec, compute: torch.dtype, dtype: torch.dtype
) -> Tensor:
    """Works as `_ops.pull` does, on pixels and not on coefficients."""
    if not margins_dominate(image.shape, coords.shape[1:-1], spec):
        return _ops.pull(coefficients(image, fill, spec, compute), coords, fill, spec, dtype)
    # The weights of the pixels and of the fill sum to 1, so the fill is taken off first and added last.
    level = fill[..., None] if fill is not None and "zeros" in spec.padding else None
    pixels = image.flatten(2).to(compute)
    pixels = (pixels if level is None else pixels - level).unsqueeze(2)
    parts = []
    for part in spec.parts() if spec.gradient else [spec]:
        weights = _pixel_weights(image.shape[2:], coords, part, compute)
        # Autocast and TF32 would narrow a matrix product. A point far outside reads no pixel, not even a NaN.
        reads = (weights != 0).any(-1, keepdim=True) | pixels.isfinite()
        parts.append((weights * torch.where(reads, pixels, 0)).sum(-1))
    if spec.gradient:
        values = torch.stack(parts, dim=-1)
    else:
        defined = is_defined(coords, spec).reshape(len(coords), 1, -1)
        values = torch.where(defined, parts[0] if level is None else parts[0] + level, math.nan)
    values = values.reshape(*values.shape[:2], *coords.shape[1:-1], *values.shape[3:]).to(dtype)
    last = coords.ndim - 1
    return values.movedim(1, last).contiguous().movedim(last, 1) if spec.channels_last else values


def push(values: Tensor, coords: Tensor, shape: tuple[int, ...], spec: Spec) -> Tensor:
    """Applies the adjoint of `pull` with no fill."""
    if not margins_dominate(shape, coords.shape[1:-1], spec):
        _check_margins(spec)
        return _adjoint(_ops.push(values, coords, (*shape[:2], *_grown_size(shape[2:], spec)), spec), spec)
    weights = _pixel_weights(shape[2:], coords, spec, compute_dtype(values, coords))
    values = values.reshape(*shape[:2], -1, 1).to(weights.dtype)
    lands = (weights != 0).any(-1, keepdim=True) | values.isfinite()
    return (weights * torch.where(lands, values, 0)).sum(2).reshape(shape)
