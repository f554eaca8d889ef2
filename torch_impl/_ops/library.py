"""Defines the primitives' schemas, and decides when the dispatcher can be skipped."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.autograd import forward_ad

from torch_impl._ops.exporting import state

LIBRARY = torch.library.Library("gridtruth", "DEF")
for _schema in (
    "pull(Tensor image, Tensor coords, Tensor? fill, str spec, ScalarType dtype) -> Tensor",
    "push(Tensor values, Tensor coords, SymInt[] shape, str spec) -> Tensor",
    "pull_backward(Tensor grad, Tensor image, Tensor coords, Tensor? fill, str spec, bool by_image,"
    " bool by_coords) -> (Tensor, Tensor)",
    "transform(Tensor image, Tensor matrices, Tensor? fill, str spec, ScalarType dtype, SymInt[] size)"
    " -> Tensor",
    "resize(Tensor image, SymInt[] size, str rule, float[]? scale, bool interleaved, bool transposed) -> "
    "Tensor",
    "prefilter(Tensor image, str mode, str paddings, bool transposed) -> Tensor",
):
    LIBRARY.define(_schema, tags=(torch.Tag.pt2_compliant_tag,))

OPS = torch.ops.gridtruth


def _all_but(*names: str) -> int:
    bits = 0
    for name in names:
        bits |= DispatchKeySet(getattr(DispatchKey, name)).raw_repr()
    return ~bits


_SPECIAL_TENSOR = _all_but(
    "CPU", "CUDA", "AutogradCPU", "AutogradCUDA", "AutocastCPU", "AutocastCUDA", "ADInplaceOrView"
)
_SPECIAL_STATE = _all_but("BackendSelect", "ADInplaceOrView")


def is_eager(*tensors: Tensor | None) -> bool:
    """Tells whether these are ordinary tensors in eager code, which at most reverse mode records."""
    if (
        torch.compiler.is_compiling()
        or state.exporting
        or forward_ad._current_level >= 0
        or torch._C._dispatch_tls_local_include_set().raw_repr() & _SPECIAL_STATE
        or torch.overrides.has_torch_function(tensors)
    ):
        return False
    for tensor in tensors:
        if tensor is not None and torch._C._dispatch_keys(tensor).raw_repr() & _SPECIAL_TENSOR:
            return False
    return True


def is_plain(*tensors: Tensor | None) -> bool:
    """Tells whether these are ordinary tensors in eager code, which nothing records, traces or transforms."""
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return False
    return is_eager(*tensors)


def frozen(lengths: Sequence[Any]) -> list[Any]:
    """Turns the lengths that `torch.jit.trace` follows into numbers, which it needs for our operators."""
    return [int(length) if isinstance(length, Tensor) else length for length in lengths]
