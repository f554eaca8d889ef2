"""Caches small CPU calls and replays them without their checks and views, which cost more than the kernel.

Everything that a call does before the kernel depends only on its options, on the backend, and on its tensors'
shapes, strides and types. Those make the key, so a replay runs the same kernel on the same arguments.
"""

import contextlib
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import _SingleLevelFunction

from gridtruth._kernels.spec import Spec
from gridtruth.shapes import Layout
from torch_impl._backends import choose, forced, forcing, record
from torch_impl._backends.interface import Backend, BoundPull
from torch_impl._ops.autodiff import pull_gradients
from torch_impl._ops.execute import empty_grad_image
from torch_impl._ops.library import is_eager
from torch_impl._tensors.dtypes import compute_dtype
from torch_impl._tensors.layouts import from_batch, to_batch

_MOST_VALUES = 2**20  # above this the kernel takes most of the time
_MOST_ENTRIES = 256
_CPU = torch.device("cpu")


class CachedCall(NamedTuple):
    """A kernel that is ready to run, with the layout of the result that the caller sees."""

    backend: Backend
    kernel: BoundPull
    shape: torch.Size
    strides: tuple[int, ...]
    dtype: torch.dtype
    # The backward pass needs these.
    layout: Layout
    fill: Tensor | None
    spec: Spec
    has_direct_gradients: bool  # the kernel's results need no cast and no sum


_cache: dict[Hashable, CachedCall] = {}


def key(image: Any, coords: Any, options: tuple[Any, ...]) -> Hashable | None:
    """Returns what identifies a call, or None if the call must take the full route."""
    if type(image) is not Tensor or type(coords) is not Tensor or not is_eager(image, coords):
        return None
    if not (image.is_cpu and coords.is_cpu and coords.is_floating_point()):
        return None
    layouts = image.shape, image.stride(), image.dtype, coords.shape, coords.stride(), coords.dtype
    # Without the options' types, a 1.0 would pass for the True that was checked.
    return forced.get(), layouts, options, *map(type, options)


def find(key: Hashable) -> CachedCall | None:
    try:
        return _cache.get(key)
    except TypeError:  # an option may be a list
        return None


def replay(call: CachedCall, image: Tensor, coords: Tensor) -> Tensor:
    """Runs a cached call on the caller's own tensors, and returns its result."""
    if (image.requires_grad or coords.requires_grad) and torch.is_grad_enabled():
        return Replay.apply(image, coords, call)  # type: ignore[attr-defined]
    return _run(call, image, coords)


def _run(call: CachedCall, image: Tensor, coords: Tensor) -> Tensor:
    result = torch.empty_strided(call.shape, call.strides, dtype=call.dtype, device=_CPU)
    call.kernel(result, image, coords)
    record(call.backend, _CPU)
    return result


def _direct_gradients(
    call: CachedCall, grad: Tensor, image: Tensor, coords: Tensor, wanted: Sequence[bool]
) -> tuple[Tensor | None, Tensor | None]:
    grad_image = empty_grad_image(image, call.dtype) if wanted[0] else None
    grad_coords = torch.empty_like(coords, memory_format=torch.contiguous_format) if wanted[1] else None
    call.backend.pull_backward(grad_image, grad_coords, grad, image, coords, call.fill, call.spec)
    record(call.backend, _CPU)
    return grad_image, grad_coords


class Replay(_SingleLevelFunction):
    """Records a replay as one node, with the views to `(N, C, ...)` and back inside it."""

    @staticmethod
    def forward(ctx: Any, image: Tensor, coords: Tensor, call: CachedCall) -> Tensor:
        ctx.save_for_backward(image, coords)
        ctx.set_materialize_grads(False)
        ctx.call, ctx.backend = call, forced.get()
        return _run(call, image, coords)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return None, None, None
        (image, coords), call, layout = ctx.saved_tensors, ctx.call, ctx.call.layout
        points = coords if layout.batched_coords else coords.unsqueeze(0)
        tensors = to_batch(grad, layout), to_batch(image, layout), points
        if call.has_direct_gradients and not torch.is_grad_enabled() and is_eager(grad, image, coords):
            grad_image, grad_coords = _direct_gradients(call, *tensors, ctx.needs_input_grad)
        else:
            with forcing(ctx.backend):
                wanted = ctx.needs_input_grad
                grad_image, grad_coords, _ = pull_gradients(*tensors, call.fill, call.spec, wanted)
        if grad_image is not None:
            grad_image = from_batch(grad_image, layout)
        if grad_coords is not None and not layout.batched_coords:
            grad_coords = grad_coords.squeeze(0)
        return grad_image, grad_coords, None


def store(
    key: Hashable,
    result: Tensor,
    values: Tensor,
    image: Tensor,
    coords: Tensor,
    fill: Tensor | None,
    spec: Spec,
    layout: Layout,
) -> None:
    """Caches a call whose `result` is a view of the `values` that `pull` made from the other arguments.

    `image` and `coords` must be views that start where the caller's tensors do.
    """
    if not 0 < values.numel() <= _MOST_VALUES:
        return
    backend = choose(image.device, image.shape[2:])
    kernel = backend.bind_pull(values, image, coords, fill, spec)
    if kernel is None:
        return
    if len(_cache) >= _MOST_ENTRIES:
        _cache.clear()
    if fill is not None and fill.is_inference():
        with torch.inference_mode(False):
            fill = fill.clone()  # a later replay may save it for a second derivative
    same_types = image.dtype is coords.dtype is compute_dtype(image, coords)
    direct = same_types and spec.width > 1 and coords.shape[0] == values.shape[0]
    call = CachedCall(
        backend, kernel, result.shape, result.stride(), result.dtype, layout, fill, spec, direct
    )
    with contextlib.suppress(TypeError):  # an option may be a list
        _cache[key] = call
