"""Small CPU calls seen before, replayed without their checks and views, which cost far more than the kernel.

A call's outcome up to the kernel depends only on its tensors' shapes, strides and types and on its options.
"""

import contextlib
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from gridtruth._kernels.spec import Spec
from torch_impl import _backends
from torch_impl._backends.cpu import backend as cpu
from torch_impl._ops.library import is_plain

_MOST_VALUES = 2**15  # above this the kernel takes most of the time
_MOST_ENTRIES = 256
_CPU = torch.device("cpu")

_seen: dict[Hashable, tuple[Callable[[Tensor, Tensor, Tensor], None], Any, Any, torch.dtype]] = {}


def key(image: Any, coords: Any, options: tuple[Any, ...]) -> Hashable | None:
    """What identifies a call, or None if it must go the full way."""
    if type(image) is not Tensor or type(coords) is not Tensor or not is_plain(image, coords):
        return None
    if not (image.is_cpu and coords.is_cpu and coords.is_floating_point()) or _backends.is_supervised():
        return None
    # With the options' types, or a 1.0 would pass for the True that was checked.
    layouts = image.shape, image.stride(), image.dtype, coords.shape, coords.stride(), coords.dtype
    return layouts, options, *map(type, options)


def replay(key: Hashable, image: Tensor, coords: Tensor) -> Tensor | None:
    try:
        kernel, shape, strides, dtype = _seen[key]
    except (KeyError, TypeError):  # an option may be a list
        return None
    result = torch.empty_strided(shape, strides, dtype=dtype, device=_CPU)
    kernel(result, image, coords)
    return result


def remember(
    key: Hashable,
    result: Tensor,
    values: Tensor,
    image: Tensor,
    coords: Tensor,
    fill: Tensor | None,
    spec: Spec,
) -> None:
    """`result` is a view of `values`, which `pull` made from views of the caller's tensors."""
    backend = _backends.choose(image.device, image.shape[2:])
    if not isinstance(backend, cpu.Cpu) or not 0 < values.numel() <= _MOST_VALUES:
        return
    if values.is_floating_point() and spec.width > 1 and cpu.repays_converting(image, coords):
        return  # the image is converted first, and the same call must give the same bits
    if len(_seen) >= _MOST_ENTRIES:
        _seen.clear()
    with contextlib.suppress(TypeError):
        _seen[key] = (
            backend.bind_pull(values, image, coords, fill, spec),
            result.shape,
            result.stride(),
            result.dtype,
        )
