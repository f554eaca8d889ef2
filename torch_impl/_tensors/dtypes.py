"""Names the element types that the port accepts and computes in."""

import torch
from torch import Tensor

from gridtruth.dtypes import PIXELS

DTYPES: dict[str, torch.dtype] = {name: getattr(torch, name) for name in PIXELS}

_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def as_signed(tensor: Tensor) -> Tensor:
    """Views a wide unsigned type as the signed one. PyTorch can cast the former, but do little else."""
    return tensor.view(_SIGNED[tensor.dtype]) if tensor.dtype in _SIGNED else tensor


def compute_dtype(first: Tensor, second: Tensor) -> torch.dtype:
    return torch.float64 if first.dtype is torch.float64 or second.dtype is torch.float64 else torch.float32
