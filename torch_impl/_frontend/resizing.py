"""Takes a checked call of `resize` or `interpolate` to the operator."""

from typing import Any

import torch
from torch import Tensor

from gridtruth import dtypes
from gridtruth._kernels.spec import Spec
from gridtruth.options import SPLINES
from gridtruth.resizing import Request
from torch_impl import _ops
from torch_impl._frontend import splines
from torch_impl._tensors.dtypes import DTYPES
from torch_impl._tensors.layouts import from_batch, to_batch


def scaled_length(length: Any, factor: float) -> Any:
    if factor == int(factor):
        return length * int(factor)
    return (length.double() * factor).long() if isinstance(length, Tensor) else torch.sym_int(length * factor)


def resize_image(image: Tensor, request: Request, *, as_node: bool = False) -> Tensor:
    """`as_node` asks for ONNX's own `Resize` in an export, where that has the rule."""
    layout, rule, dtype = request
    images = to_batch(image, layout)
    if rule.mode in SPLINES:
        spec = Spec(rule.mode, rule.padding, order=(0,) * len(rule.padding), grown=True)
        images = splines.coefficients(images, None, spec, DTYPES[dtypes.compute_dtype(dtype)])
    elif images.dtype is not DTYPES[dtype]:
        images = images.to(DTYPES[dtype])
    resized = _ops.resize(images, layout.points, rule, as_node=as_node)
    return from_batch(resized.to(DTYPES[dtype]) if rule.mode in SPLINES else resized, layout)
