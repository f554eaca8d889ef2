"""Keeps the axes of `affine_grid`'s base grid, whose exact bits cost more than a small grid itself."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from torch_impl._ops import is_plain
from torch_impl._standard.affine import base_positions

_LONGEST_KEPT = 2**14


def base_grid(size: Sequence[int], corners: bool, like: Tensor) -> list[Tensor]:
    """Returns the normalized positions along each axis, with the type and device of `like`."""
    # Memory that is allocated on a GPU may belong to a graph that is being captured.
    if like.is_cpu and is_plain(like.detach()) and max(size) <= _LONGEST_KEPT:
        return [_kept(length, corners, like.dtype) for length in size]
    return [base_positions(length, corners, like) for length in size]


@lru_cache(maxsize=64)
def _kept(length: int, corners: bool, dtype: torch.dtype) -> Tensor:
    with torch.inference_mode(False):  # a later call may save it for a backward pass
        return base_positions(length, corners, torch.empty(0, dtype=dtype, device="cpu"))
