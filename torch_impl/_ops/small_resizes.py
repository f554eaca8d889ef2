"""Replays eager CPU calls that resize without their checks, as `small_calls` does for sampling."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import _SingleLevelFunction

from gridtruth.options import SPLINES
from gridtruth.resizing import Request
from torch_impl._backends import choose, forced, forcing, record
from torch_impl._backends.interface import Backend, BoundResize
from torch_impl._ops.library import is_eager, is_plain
from torch_impl._ops.resizing import adjoint, is_interleaved
from torch_impl._tensors.layouts import from_batch, to_batch

_MOST_ENTRIES = 64
_PLAIN = {int, float, bool, str, type(None)}
_CPU = torch.device("cpu")


@dataclass(slots=True)
class CachedCall:
    """A kernel that is ready to run, with the layout of its result as the caller gets it."""

    backend: Backend
    kernel: BoundResize
    shape: torch.Size
    strides: tuple[int, ...]
    request: Request
    interleaved: bool
    backward: "CachedCall | None" = None  # from the first backward pass on


_cache: dict[Hashable, CachedCall] = {}


def key(name: str, image: Any, arguments: tuple[Any, ...]) -> Hashable | None:
    """Returns what identifies a call, or None if the call must take the full route."""
    if type(image) is not Tensor or not is_eager(image) or not image.is_cpu:
        return None
    values, types = list(arguments), list(map(type, arguments))
    # The first two arguments may be sequences. Types count, since 1, 1.0 and True are equal.
    for index in (0, 1):
        if isinstance(values[index], (tuple, list)):
            values[index] = tuple(values[index])
            types[index] = type(None)
            types.extend(map(type, values[index]))
    if not _PLAIN.issuperset(types):
        return None
    return name, forced.get(), image.shape, image.stride(), image.dtype, *values, *types


def find(key: Hashable | None) -> CachedCall | None:
    return None if key is None else _cache.get(key)


def store(key: Hashable | None, result: Tensor, image: Tensor, request: Request) -> None:
    """Caches a call that has just taken the full route, if it is one kernel that the backend can bind."""
    if key is None or request.rule.mode in SPLINES:
        return
    interleaved = is_interleaved(to_batch(image, request.layout))
    if call := _bind(result, image, request, interleaved, transposed=False):
        if len(_cache) >= _MOST_ENTRIES:
            _cache.clear()
        _cache[key] = call


def _bind(
    result: Tensor, image: Tensor, request: Request, interleaved: bool, *, transposed: bool
) -> CachedCall | None:
    layout, rule, _ = request
    backend = choose(_CPU, layout.size)
    kernel = backend.bind_resize(to_batch(result, layout), to_batch(image, layout), rule, transposed)
    if kernel is None:
        return None
    return CachedCall(backend, kernel, result.shape, result.stride(), request, interleaved)


def replay(call: CachedCall, images: Tensor) -> Tensor:
    if images.requires_grad and torch.is_grad_enabled():
        return Replay.apply(images, call)  # type: ignore[attr-defined]
    return _run(call, images)


def _run(call: CachedCall, images: Tensor) -> Tensor:
    result = torch.empty_strided(call.shape, call.strides, dtype=images.dtype, device=_CPU)
    call.kernel(result, images)
    record(call.backend, _CPU)
    return result


class Replay(_SingleLevelFunction):
    @staticmethod
    def forward(ctx: Any, images: Tensor, call: CachedCall) -> Tensor:
        ctx.call, ctx.backend = call, forced.get()
        return _run(call, images)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        call = ctx.call
        is_usual = is_plain(grad) and grad.stride() == call.strides
        if is_usual and call.backward:
            return _run(call.backward, grad), None
        layout, rule, _ = call.request
        with forcing(ctx.backend):
            result = from_batch(adjoint(to_batch(grad, layout), layout.size, rule, call.interleaved), layout)
            if is_usual:
                call.backward = _bind(result, grad, call.request, call.interleaved, transposed=True)
        return result, None
