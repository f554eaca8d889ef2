"""An operand, such as a position or a colour, may be a tensor, a number, or nested sequences of either."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gridtruth import dtypes
from gridtruth.indexing import operand_shape
from torch_impl._frontend.arguments import FRAMEWORK, check_device, check_tensor, move


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, (tuple, list)):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def check_operand(name: str, value: Any, accepted: Sequence[str], owner_name: str, owner: Tensor) -> str:
    """Returns the name of the operand's type. Numbers count as float32, so they never widen a result."""
    operand_shape(name, value, lambda item: isinstance(item, Tensor), FRAMEWORK)
    types = []
    for tensor in _tensors_in(value):
        types.append(check_tensor(name, tensor, accepted))
        if tensor.ndim or not tensor.is_cpu:  # PyTorch lets a scalar on the CPU meet any tensor
            check_device(name, tensor, owner_name, owner)
    return types[0] if isinstance(value, Tensor) else dtypes.compute_dtype(*types)


def as_operand(value: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    if isinstance(value, Tensor):
        return move(value, dtype, device)
    if isinstance(value, (tuple, list)):
        items = [as_operand(item, dtype, device) for item in value]
        return torch.stack(items) if items else torch.empty(0, dtype=dtype, device=device)
    # A copy from the host would synchronise, and `full` would raise where this product overflows.
    return torch.ones((), dtype=dtype, device=device) * float(value)


def operand_like(name: str, value: Any, owner_name: str, owner: Tensor) -> Tensor:
    """Checks an operand that has no say in the result's type, and gives it the owner's type and device."""
    check_operand(name, value, dtypes.POSITIONS, owner_name, owner)
    return as_operand(value, owner.dtype, owner.device)
