"""Lays ranges of different lengths end to end, which is the step from boxes to the cells in them."""

import torch
from torch import Tensor


def ranges(first: Tensor, stop: Tensor) -> tuple[Tensor, Tensor]:
    """Joins every `range(first[i], stop[i])`, and returns the `i` and the value of each element."""
    counts = (stop - first).clamp(min=0)
    owner = torch.repeat_interleave(counts)
    return owner, torch.arange(len(owner), device=owner.device) + (first + counts - counts.cumsum(0))[owner]
