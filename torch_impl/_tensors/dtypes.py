"""Names the element types that the port accepts and computes in."""

import torch
from torch import Tensor

from gridtruth.dtypes import PIXELS

DTYPES: dict[str, torch.dtype] = {name: getattr(torch, name) for name in PIXELS}


def compute_dtype(first: Tensor, second: Tensor) -> torch.dtype:
    return torch.float64 if first.dtype is torch.float64 or second.dtype is torch.float64 else torch.float32
