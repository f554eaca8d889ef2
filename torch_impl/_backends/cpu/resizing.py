"""Runs the banded kernel of `csrc/resize/`."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from gridtruth.resizing import Rule
from torch_impl._backends.cpu.extension import DTYPE_CODES, native
from torch_impl._backends.gathered_resize import KEPT_BANDS, LONGEST_KEPT
from torch_impl._backends.interface import BoundResize
from torch_impl._tensors.bands import band


def resize(
    instruction_set: int, result: Tensor, images: Tensor, rule: Rule, axes: Sequence[int], transposed: bool
) -> None:
    """`axes` follow one another."""
    kernel = _prepare(instruction_set, result, images, rule, axes, transposed)
    kernel(result, _in_order(images, result).contiguous())


def bind(
    instruction_set: int, result: Tensor, images: Tensor, rule: Rule, transposed: bool
) -> BoundResize | None:
    is_direct = images.dtype in (torch.float32, torch.float64) and _in_order(images, result).is_contiguous()
    if not is_direct or not images.numel() or not _is_kept(result, images):
        return None
    return _prepare(instruction_set, result, images, rule, range(images.ndim - 2), transposed)


def _is_interleaved(result: Tensor) -> bool:
    return result.stride(1) == 1 and result.stride(-1) > 1


def _in_order(images: Tensor, result: Tensor) -> Tensor:
    """Views the images with their axes in the order in which the result's lie in memory."""
    return images.movedim(1, -1) if _is_interleaved(result) else images


def _is_kept(result: Tensor, images: Tensor) -> bool:
    return max(*result.shape[2:], *images.shape[2:]) <= LONGEST_KEPT


def _prepare(
    instruction_set: int, result: Tensor, images: Tensor, rule: Rule, axes: Sequence[int], transposed: bool
) -> BoundResize:
    lengths, size = (
        (result.shape[2:], images.shape[2:]) if transposed else (images.shape[2:], result.shape[2:])
    )
    inner = math.prod(images.shape[axes[-1] + 3 :]) * (images.shape[1] if _is_interleaved(result) else 1)
    build = _plan if _is_kept(result, images) else _plan.__wrapped__
    run = build(instruction_set, images.dtype, rule, axes, lengths, size, transposed, inner).run
    return lambda to, source: run(
        torch.get_num_threads(), (source.data_ptr(), source.nbytes), (to.data_ptr(), to.nbytes)
    )


@lru_cache(maxsize=KEPT_BANDS)
def _plan(
    instruction_set: int,
    dtype: torch.dtype,
    rule: Rule,
    axes: Sequence[int],
    lengths: Sequence[int],
    size: Sequence[int],
    transposed: bool,
    inner: int,
) -> Any:
    cpu = torch.device("cpu")
    tables = [
        [part.contiguous() for part in band(rule, axis, lengths[axis], size, cpu, torch.float64)]
        for axis in axes
    ]
    fields = [
        (lengths[axis], *pixels.shape, pixels.data_ptr(), weights.data_ptr())
        for axis, (pixels, weights) in zip(axes, tables, strict=True)
    ]
    return native.ResizePlan(instruction_set, DTYPE_CODES[dtype], fields, transposed, inner)
