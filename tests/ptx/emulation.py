"""Runs the `triton` backend's compiled kernels on CPU tensors, in the emulator `machine`.

    with emulated(), torch_impl.use_backend("triton"):
        torch_impl.sample(image, coords).sum().backward()

The plans, tiles, signatures and compiler options are the ones that a GPU gets. Only the start is replaced.
Such runs are labelled `triton/emulated`.
"""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple
from unittest import mock

from torch import Tensor
from triton.backends.compiler import GPUTarget

from tests.ptx.machine import Kernel
from torch_impl import _backends
from torch_impl._backends.triton import BACKEND, backend, launch

Edit = Callable[[str], str]

LABEL = "triton/emulated"
TARGET = GPUTarget("cuda", 90, 32)

_INTEGERS = {"i32": "<i", "i64": "<q"}  # like the real launcher, `struct` refuses what does not fit


class Started(NamedTuple):
    name: str
    programs: int
    ptx: str
    executed: dict[str, int]  # how often a thread came to each opcode


def flatten(types: Any, value: Any) -> Iterator[bytes]:
    """Yields the parameters that `make_launcher` in Triton's NVIDIA driver makes of an argument."""
    if isinstance(types, tuple):
        for item_types, item in zip(types, value, strict=True):
            yield from flatten(item_types, item)
    elif types.startswith("*"):
        yield struct.pack("<Q", 0 if value is None else value.data_ptr())
    elif types != "constexpr":
        yield struct.pack(_INTEGERS[types], value)


def _extent(tensor: Tensor) -> range:
    """Returns the addresses from the first element to the last, which is stricter than the storage."""
    span = launch.Buffer(tensor.dtype, tensor.shape, tensor.stride()).span if tensor.numel() else 0
    return range(tensor.data_ptr(), tensor.data_ptr() + span * tensor.element_size())


@cache
def _compile(source: launch.Source) -> Any:
    return launch.build(source, TARGET)


_parse = cache(Kernel)


@contextmanager
def emulated(edit: Edit = str) -> Iterator[list[Started]]:
    """Lists the launches as they happen. `edit` may change each kernel's PTX, to plant a fault."""
    if launch.INTERPRETED:
        raise RuntimeError("TRITON_INTERPRET is set, so Triton would not compile")
    started: list[Started] = []
    load = _backends._load

    def start(planned: launch.Launch, *tensors: Tensor | None) -> None:
        compiled = _compile(planned.source)
        ptx, needs = edit(compiled.asm["ptx"]), compiled.metadata
        if needs.global_scratch_size or needs.profile_scratch_size or needs.num_ctas != 1:
            raise NotImplementedError(f"{needs.name} needs scratch memory or clusters")
        types = tuple(compiled.src.signature.values())
        # The launcher always adds two pointers to scratch memory, null here.
        parameters = [*flatten(types, (*tensors, *planned.arguments)), bytes(8), bytes(8)]
        extents = [_extent(tensor) for tensor in tensors if tensor is not None]
        executed = _parse(ptx).launch(planned.grid, 32 * needs.num_warps, needs.shared, parameters, extents)
        started.append(Started(needs.name, planned.grid[0], ptx, executed))

    with (
        mock.patch.object(launch.Launch, "__call__", start),
        mock.patch.object(backend.Triton, "label", return_value=LABEL),
        mock.patch.object(backend, "_device_refusal", return_value=None),
        mock.patch.object(_backends, "_load", lambda name: BACKEND if name == "triton" else load(name)),
    ):
        yield started
