"""Loads the extension that is built from `csrc/`, and describes tensors and specs in its terms."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from gridtruth._kernels.lowering import encode
from gridtruth._kernels.spec import Spec
from gridtruth.dtypes import PIXELS
from torch_impl._tensors.dtypes import DTYPES

IMPORT_ERROR = None
try:
    import _gridtruth_cpu as native
except ImportError as error:
    native, IMPORT_ERROR = None, str(error)

DTYPE_CODES = {DTYPES[name]: code for code, name in enumerate(PIXELS)}


def instruction_sets() -> list[str]:
    return [] if native is None else native.instruction_sets()


@cache
def native_spec(spec: Spec) -> Any:
    return native.make_spec(encode(spec))


def geometry(tensor: Tensor) -> tuple[int, torch.Size, tuple[int, ...]]:
    return DTYPE_CODES[tensor.dtype], tensor.shape, tensor.stride()


def buffer(tensor: Tensor | None) -> tuple[Any, ...] | None:
    if tensor is None:
        return None
    if not tensor.is_cpu:
        raise ValueError(f"all tensors must be on the CPU, as the first is; got one on {tensor.device}")
    return tensor.data_ptr(), DTYPE_CODES[tensor.dtype], tensor.shape, tensor.stride()
