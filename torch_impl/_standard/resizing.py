"""Resizes with PyTorch's own operators."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gridtruth.resizing import Rule
from torch_impl._tensors import bands
from torch_impl._tensors.dtypes import compute_dtype


def resize(images: Tensor, size: Sequence[Any], rule: Rule) -> Tensor:
    compute = compute_dtype(images, images)

    def along(source: Tensor, axis: int) -> Tensor:
        # Weights that are rounded to 16 bits must first be as accurate as PyTorch's.
        dtype = torch.float64 if rule.fixed_point else compute
        band = bands.band(rule, axis, source.shape[axis + 2], size, images.device, dtype)
        return bands.apply(source, axis + 2, band, copies=rule.mode == "nearest")

    if rule.fixed_point:
        return bands.in_bytes(images, rule, along)
    # ONNX Runtime cannot select among the narrow integers.
    result = images.to(compute) if images.is_floating_point() or images.element_size() <= 2 else images
    for axis in range(len(size)):
        result = along(result, axis)
    return result.to(images.dtype)


def adjoint(images: Tensor, lengths: Sequence[Any], rule: Rule) -> Tensor:
    result, size = images.to(compute_dtype(images, images)), images.shape[2:]
    for axis, length in enumerate(lengths):
        pixels, weights = bands.band(rule, axis, length, size, images.device, result.dtype)
        lines = result.transpose(axis + 2, result.ndim - 1)
        shares = bands.weigh(lines.unsqueeze(-1), weights).flatten(-2)
        total = lines.new_zeros(*lines.shape[:-1], length)
        total = total.scatter_add(result.ndim - 1, pixels.flatten().expand(shares.shape), shares)
        result = total.transpose(axis + 2, result.ndim - 1)
    return result.to(images.dtype)
