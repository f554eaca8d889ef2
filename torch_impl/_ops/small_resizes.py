"""Replays eager CPU calls of `interpolate` without their checks, as `small_calls` does for sampling."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import _SingleLevelFunction

from gridtruth.resizing import Rule
from torch_impl._backends import choose, forced, forcing, record
from torch_impl._backends.interface import Backend, BoundResize
from torch_impl._ops.library import is_eager, is_plain
from torch_impl._ops.resizing import adjoint, is_interleaved

_MOST_ENTRIES = 64
_PLAIN = {int, float, bool, str, type(None)}
_CPU = torch.device("cpu")


@dataclass(slots=True)
class CachedCall:
    """A kernel that is ready to run, with the layout of its result."""

    backend: Backend
    kernel: BoundResize
    shape: torch.Size
    strides: tuple[int, ...]
    rule: Rule
    interleaved: bool
    backward: "CachedCall | None" = None  # from the first backward pass on


_cache: dict[Hashable, CachedCall] = {}


def key(image: Any, arguments: tuple[Any, ...]) -> Hashable | None:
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
    return forced.get(), image.shape, image.stride(), image.dtype, *values, *types


def find(key: Hashable | None) -> CachedCall | None:
    return None if key is None else _cache.get(key)


def store(key: Hashable | None, result: Tensor, images: Tensor, rule: Rule) -> None:
    """Caches a call that has just resized `(N, C, *S)` by the full route, if the backend can bind it."""
    if key is not None and (call := _bind(result, images, rule, is_interleaved(images), transposed=False)):
        if len(_cache) >= _MOST_ENTRIES:
            _cache.clear()
        _cache[key] = call


def _bind(
    result: Tensor, images: Tensor, rule: Rule, interleaved: bool, *, transposed: bool
) -> CachedCall | None:
    backend = choose(_CPU, images.shape[2:])
    kernel = backend.bind_resize(result, images, rule, transposed)
    return (
        None
        if kernel is None
        else CachedCall(backend, kernel, result.shape, result.stride(), rule, interleaved)
    )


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
        ctx.call, ctx.shape, ctx.backend = call, images.shape, forced.get()
        return _run(call, images)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        call = ctx.call
        is_usual = is_plain(grad) and grad.stride() == call.strides
        if is_usual and call.backward:
            return _run(call.backward, grad), None
        with forcing(ctx.backend):
            result = adjoint(grad, ctx.shape[2:], call.rule, call.interleaved)
            if is_usual:
                call.backward = _bind(result, grad, call.rule, call.interleaved, transposed=True)
        return result, None
