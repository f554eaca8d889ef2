"""This clamp's slope at its ends does not depend on PyTorch's version."""

import torch
from torch import Tensor


def closed_clamp(x: Tensor, low: float, high: float) -> Tensor:
    """Clamps `x`, with slope 1 at both ends, where `clamp` has 0 from PyTorch 2.14 on."""
    return torch.where((x >= low) & (x <= high), x, x.detach().clamp(low, high))
