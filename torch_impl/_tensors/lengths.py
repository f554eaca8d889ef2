"""Works on lengths without branching, since an exported program may get others than it was traced with."""

from typing import Any

import torch
from torch import Tensor


def at_least(length: Any, least: int) -> Any:
    """Takes a number, a symbol, or the tensor as which `torch.jit.trace` follows a length."""
    return length.clamp(min=least) if isinstance(length, Tensor) else torch.sym_max(length, least)


def along(line: Tensor, axis: int, ndim: int) -> Tensor:
    """Views the last axis of `line` as this one of `ndim` axes. The others have length 1."""
    return line[(..., *[None] * axis, slice(None), *[None] * (ndim - 1 - axis))]


def as_divisor(length: Any, like: Tensor) -> Any:
    """Turns a symbol into a tensor, since the ONNX exporter takes no remainder by a symbol."""
    return like.new_zeros(()) + length if isinstance(length, torch.SymInt) else length
