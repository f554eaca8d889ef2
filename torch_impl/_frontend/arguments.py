"""Checks arguments, and gives them the types and devices that the operators need."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gridtruth import dtypes, shapes
from gridtruth.shapes import Layout
from torch_impl._ops import is_eager, is_plain
from torch_impl._tensors.dtypes import DTYPES, as_signed

FRAMEWORK = "PyTorch (a torch.Tensor)"

Fill = complex | Sequence[complex] | Tensor

_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def dtype_name(dtype: torch.dtype) -> str:
    return _NAMES.get(dtype) or str(dtype).removeprefix("torch.")


def check_tensor(name: str, value: Any, accepted: Sequence[str]) -> str:
    """Returns the name of the tensor's type."""
    if not isinstance(value, Tensor):
        dtypes.reject_non_array(name, value, FRAMEWORK)
    if value.layout != torch.strided:
        raise TypeError(f"{name} must be a dense tensor; got layout {value.layout}. Call .to_dense()")
    dtype = dtype_name(value.dtype)
    dtypes.check_dtype(name, dtype, accepted)
    return dtype


def check_device(name: str, tensor: Tensor, other_name: str, other: Tensor) -> None:
    if tensor.device != other.device:
        raise ValueError(
            f"{name} must be on the device of {other_name}, {other.device}; got {tensor.device}. "
            f"Pass {name}.to({other_name}.device)"
        )


def is_readable(value: Any) -> bool:
    """Tells whether this is a tensor whose values can be read without waiting for a GPU."""
    return isinstance(value, Tensor) and value.is_cpu and is_eager(value)


def as_fill(name: str, fill: Any, layout: Layout, dtype: str, image: Tensor) -> Tensor | None:
    """Returns the fill as `(1, C)` of type `dtype` on the image's device, or None for zeros."""
    if type(fill) is float and fill == 0:
        return None
    if isinstance(fill, (tuple, list)) and any(isinstance(value, Tensor) for value in fill):
        fill = torch.stack([_fill_item(name, value, dtype, image.device) for value in fill])
    if isinstance(fill, np.generic):
        fill = fill.item()
    if isinstance(fill, Tensor):
        _check_fill_tensor(name, fill, dtype)
        shapes.check_fill_shape(name, tuple(fill.shape), layout)
        if fill.ndim or not fill.is_cpu:  # PyTorch lets a scalar on the CPU meet any tensor
            check_device(name, fill, "image", image)
        return move(fill, DTYPES[dtype], image.device).expand(1, layout.channels)
    numbers = dtypes.check_fill_numbers(name, fill.tolist() if isinstance(fill, np.ndarray) else fill, dtype)
    shapes.check_fill_shape(name, (len(numbers),), layout)
    # The values are made on the device, as a copy from the host would synchronise.
    values = [scalar(number, DTYPES[dtype], image.device) for number in numbers]
    return (values[0] if len(values) == 1 else torch.stack(values)).expand(1, layout.channels)


def _check_fill_tensor(name: str, fill: Tensor, dtype: str) -> None:
    check_tensor(name, fill, dtypes.PIXELS)
    if dtype not in dtypes.FLOATS and fill.is_cpu and is_plain(fill):
        dtypes.check_fill_numbers(name, fill.flatten().tolist() if fill.ndim else fill.item(), dtype)


def _fill_item(name: str, value: Any, dtype: str, device: torch.device) -> Tensor:
    """Returns one item of a fill that mixes tensors and numbers."""
    if isinstance(value, Tensor):
        _check_fill_tensor(name, value, dtype)
        return move(value, DTYPES[dtype], device)
    number = value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value
    return scalar(dtypes.check_fill_numbers(name, [number], dtype)[0], DTYPES[dtype], device)


def move(tensor: Tensor, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Casts a tensor, and puts it on the device.

    A scalar on the CPU goes as an argument of a kernel, since a copy would synchronise, and would break the
    capture of a CUDA graph.
    """
    if tensor.ndim or not tensor.is_cpu or device.type == "cpu":
        return tensor.to(device, dtype)
    value = as_signed(tensor.to(dtype))
    moved = torch.ones((), dtype=value.dtype, device=device) * value
    return moved if moved.dtype is dtype else moved.view(dtype)


def scalar(number: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    if dtype is torch.float32 and abs(number) > torch.finfo(dtype).max:
        number *= float("inf")  # overflow as a cast does, where `full` would raise
    return torch.full((), number, dtype=dtype, device=device)


def as_positions(coords: Tensor) -> Tensor:
    """Returns floating coords. Integers become a type that holds them exactly."""
    if coords.is_floating_point():
        return coords
    return coords.to(torch.float32 if coords.element_size() <= 2 or coords.is_mps else torch.float64)


def widen(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype is torch.float64 else tensor.float()


def unexpanded(image: Tensor) -> Tensor:
    """Reduces an expanded batch to its one image, ahead of work that would copy it once per item.

    The batch stays whole where a derivative is taken, since each item then has its own.
    """
    return image[:1] if is_plain(image) and image.stride(0) == 0 else image


def stack_rows(rows: Sequence[Any], image: Tensor) -> Tensor:
    dtype = torch.float32 if image.is_mps else torch.float64  # which holds Python's numbers exactly

    def from_numbers(row: Any) -> Tensor:
        return (
            scalar(row, dtype, image.device)
            if type(row) in (int, float)
            else image.new_tensor(row, dtype=dtype)
        )

    tensors = [row if isinstance(row, Tensor) else from_numbers(row) for row in rows]
    shapes.check_rows([tuple(row.shape) for row in tensors])
    for row in tensors:
        check_device("coordinates", row, "input", image)
    if any(row.dtype != tensors[0].dtype for row in tensors):  # half precision would round the integers
        tensors = [widen(row) if row.is_floating_point() else row for row in tensors]
    return torch.stack(torch.broadcast_tensors(*tensors))
