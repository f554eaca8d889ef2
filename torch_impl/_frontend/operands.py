"""Arguments that may be a tensor, a number, or a flat sequence of either, such as a position or a colour."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from gridtruth import dtypes
from gridtruth.indexing import check_items, is_numbers
from torch_impl._frontend.arguments import check_device, check_tensor


def check_operand(name: str, value: Any, accepted: Sequence[str], owner_name: str, owner: Tensor) -> str:
    """Names the operand's type. Numbers never widen a result."""
    if not isinstance(value, Tensor) and is_numbers(value):
        return "float32"
    listed = isinstance(value, (tuple, list)) and any(isinstance(item, Tensor) for item in value)
    tensors = [item for item in value if not isinstance(item, Real)] if listed else [value]
    types = [check_tensor(name, tensor, accepted) for tensor in tensors]
    for tensor in tensors:
        if tensor.ndim or not tensor.is_cpu:  # PyTorch lets a scalar on the CPU meet any tensor
            check_device(name, tensor, owner_name, owner)
    if not listed:
        return types[0]
    check_items(name, [tuple(item.shape) if isinstance(item, Tensor) else () for item in value])
    return dtypes.compute_dtype(*types)


def as_operand(value: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    if isinstance(value, Tensor):
        return value.to(device, dtype)
    if isinstance(value, (tuple, list)):
        items = [as_operand(item, dtype, device) for item in value]
        return torch.stack(items) if items else torch.empty(0, dtype=dtype, device=device)
    # Made on the device, as a copy from the host would synchronise. A product overflows where `full` raises.
    return torch.ones((), dtype=dtype, device=device) * float(value)
