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
from torch_impl._tensors.bands import band


def resize(
    instruction_set: int, result: Tensor, images: Tensor, rule: Rule, axes: Sequence[int], transposed: bool
) -> None:
    """`axes` follow one another."""
    lengths, size = (
        (result.shape[2:], images.shape[2:]) if transposed else (images.shape[2:], result.shape[2:])
    )
    inner = math.prod(images.shape[axes[-1] + 3 :])
    if result.stride(1) == 1 and result.stride(-1) > 1:
        images, inner = images.movedim(1, -1), inner * images.shape[1]
    images = images.contiguous()
    build = _plan if max(*lengths, *size) <= LONGEST_KEPT else _plan.__wrapped__
    plan = build(instruction_set, images.dtype, rule, axes, lengths, size, transposed, inner)
    plan.run(torch.get_num_threads(), (images.data_ptr(), images.nbytes), (result.data_ptr(), result.nbytes))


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
