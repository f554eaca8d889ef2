"""Caches small CPU calls and replays them without their checks and views, which cost more than the kernel.

Everything that a call does before the kernel depends only on its options, on the backend, and on its tensors'
shapes, strides and types. Those make the key, so a replay runs the same kernel on the same arguments.
"""

import contextlib
from collections.abc import Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gridtruth._kernels.spec import Spec
from torch_impl._backends import choose, forced, record
from torch_impl._backends.interface import Backend, BoundPull
from torch_impl._ops.library import is_plain

_MOST_VALUES = 2**15  # above this the kernel takes most of the time
_MOST_ENTRIES = 256
_CPU = torch.device("cpu")


class CachedCall(NamedTuple):
    """A kernel that is ready to run, with the layout of the result that the caller sees."""

    backend: Backend
    kernel: BoundPull
    shape: torch.Size
    strides: tuple[int, ...]
    dtype: torch.dtype


_cache: dict[Hashable, CachedCall] = {}


def key(image: Any, coords: Any, options: tuple[Any, ...]) -> Hashable | None:
    """Returns what identifies a call, or None if the call must take the full route."""
    if type(image) is not Tensor or type(coords) is not Tensor or not is_plain(image, coords):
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
    result = torch.empty_strided(call.shape, call.strides, dtype=call.dtype, device=_CPU)
    call.kernel(result, image, coords)
    record(call.backend, _CPU)
    return result


def store(
    key: Hashable,
    result: Tensor,
    values: Tensor,
    image: Tensor,
    coords: Tensor,
    fill: Tensor | None,
    spec: Spec,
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
    with contextlib.suppress(TypeError):  # an option may be a list
        _cache[key] = CachedCall(backend, kernel, result.shape, result.stride(), result.dtype)
