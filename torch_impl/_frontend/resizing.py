"""Takes a checked call of `resize` or `interpolate` to the operator."""

from collections.abc import Hashable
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

# Checking takes longer than resizing a small image does, so eager calls remember what they were told.
_requests: dict[Hashable, Request] = {}
_MOST_REQUESTS = 256
_PLAIN = {int, float, bool, str, type(None)}


def request_key(image: Any, arguments: tuple[Any, ...]) -> Hashable | None:
    """Returns all that the checks of an eager call with plain arguments rest on, and else None."""
    if type(image) is not Tensor or not _ops.is_eager(image):
        return None
    # The types count, since 1, 1.0 and True are equal.
    key, kinds = [image.shape, image.dtype], []
    for value in arguments:
        if type(value) in _PLAIN:
            key.append(value)
            kinds.append(type(value))
        elif isinstance(value, (tuple, list)):
            key.append(tuple(value))
            kinds.extend(map(type, value))
        else:
            return None
    return (*key, *kinds) if _PLAIN.issuperset(kinds) else None


def recall(key: Hashable | None) -> Request | None:
    return None if key is None else _requests.get(key)


def remember(key: Hashable | None, request: Request) -> None:
    if key is not None:
        if len(_requests) >= _MOST_REQUESTS:
            _requests.clear()
        _requests[key] = request


def scaled_length(length: Any, factor: float) -> Any:
    if factor == int(factor):
        return length * int(factor)
    return (length.double() * factor).long() if isinstance(length, Tensor) else torch.sym_int(length * factor)


def resize_image(image: Tensor, request: Request, *, as_node: bool = False, eager: bool = False) -> Tensor:
    """`as_node` asks for ONNX's own `Resize` in an export, where that has the rule.

    `eager` says that the call is known to be so.
    """
    layout, rule, dtype = request
    images = to_batch(image, layout)
    if rule.mode in SPLINES:
        spec = Spec(rule.mode, rule.padding, order=(0,) * len(rule.padding), grown=True)
        images = splines.coefficients(images, None, spec, DTYPES[dtypes.compute_dtype(dtype)])
    elif images.dtype is not DTYPES[dtype]:
        images = images.to(DTYPES[dtype])
    resized = _ops.resize(images, layout.points, rule, as_node=as_node, eager=eager)
    return from_batch(resized.to(DTYPES[dtype]) if rule.mode in SPLINES else resized, layout)
