"""Compiles a kernel for its arguments and starts it, on a GPU or in the interpreter."""

from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from functools import cache
from inspect import ismethod
from typing import Any, NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.compiler import ASTSource

from torch_impl._backends.interface import KernelError

INTERPRETED = bool(triton.knobs.runtime.interpret)

WARPS = 8  # in a program of any kernel but the sampler's, which have their `Tuning`
THREADS = 32 * WARPS

_OPTIONS = {
    # Contracted, `p - floor(p)` would take a `p` that was never rounded, and could fall outside its cell.
    # The kernels call `fma` where they want it.
    "enable_fp_fusion": False,
    "enable_reflect_ftz": False,
}

_POINTERS = {
    torch.float16: "*fp16",
    torch.bfloat16: "*bf16",
    torch.float32: "*fp32",
    torch.float64: "*fp64",
    **{getattr(torch, f"int{bits}"): f"*i{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"uint{bits}"): f"*u{bits}" for bits in (8, 16, 32, 64)},
}


def device_function(function: Callable[..., Any]) -> Any:
    """Replaces `triton.jit` on a function that only kernels call.

    The interpreter patches the whole language again at each nested call, which takes most of its time. The
    kernel's launch has done so already, so there the function is called directly.
    """
    jitted = triton.jit(function)
    return jitted.rewrite() if INTERPRETED else jitted


def block_size(count: int, on_gpu: int) -> int:
    """Returns how many of `count` elements a program takes.

    The interpreter's time grows with the number of programs.
    """
    return max(min(triton.next_power_of_2(count), 2**14), on_gpu) if INTERPRETED else on_gpu


class Buffer(NamedTuple):
    """A buffer holds all that a launch depends on in a tensor, so that launches can be cached."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def span(self) -> int:
        return 1 + sum((length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True))


class Source(NamedTuple):
    """A source holds all that a compilation depends on, but for the GPU."""

    kernel: Any
    signature: tuple[Any, ...]
    warps: int


# By source and device, why a kernel cannot run. Trying again would cost a compilation at every call.
_failures: dict[tuple[Source, int], str] = {}


class Launch:
    """A launch is a kernel with all its arguments but the tensors, which come first.

    Triton's own launcher would inspect every argument at every call, and compile again whenever one became 1
    or a multiple of 16. Here a kernel is specialised only on types, on None and on `tl.constexpr` values.
    """

    def __init__(
        self,
        kernel: Any,
        programs: int,
        buffers: tuple[Buffer | None, ...],
        arguments: tuple[Any, ...],
        *,
        wide: bool,
        warps: int = WARPS,
    ) -> None:
        self.grid, self.arguments = (programs, 1, 1), arguments
        types = [None if buffer is None else _POINTERS[buffer.dtype] for buffer in buffers]
        signature = (*types, *_erase(arguments, "i64" if wide else "i32"))
        self.source = Source(kernel, signature, warps)
        self._runners: dict[int, Callable[..., None]] = {}

    def __call__(self, first: Tensor, *others: Tensor | None) -> None:
        if INTERPRETED:
            plain = [value.value if isinstance(value, tl.constexpr) else value for value in self.arguments]
            with np.errstate(all="ignore"):  # a GPU makes infinities and NaNs without a word
                self.source.kernel[self.grid](first, *others, *plain)
        elif first.get_device() == torch.cuda.current_device():
            self._start(first.get_device(), first, *others)
        else:
            with torch.cuda.device(first.device):
                self._start(first.get_device(), first, *others)

    def _start(self, device: int, *tensors: Tensor | None) -> None:
        """Runs the kernel on the current stream of `device`, which must be the current device."""
        runner = self._runners.get(device)
        if runner is not None:
            runner(*tensors, *self.arguments)
            return
        if failure := _failures.get((self.source, device)):
            raise KernelError(failure)
        try:
            runner = _compile(self.source, device)[self.grid]  # the index loads it onto the device
            runner(*tensors, *self.arguments)
        except Exception as error:  # the compiler, the assembler and the driver each have their own types
            failure = _failures[self.source, device] = (
                f"{self.source.kernel.__name__} cannot be compiled or started on cuda:{device} "
                f"with Triton {triton.__version__}: {type(error).__name__}: {error}"
            )
            raise KernelError(failure) from error
        self._runners[device] = runner


class _Record:
    """Presents a dataclass as the compiler needs it, with a `tl.constexpr` for each attribute."""

    def __init__(self, record: Any) -> None:
        self._record = record

    @classmethod
    def wrap(cls, value: Any) -> Any:
        return cls(value) if is_dataclass(value) else value

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._record, name)
        if ismethod(value):
            return lambda *args: self.wrap(value(*[tl.constexpr(arg).value for arg in args]))
        return tl.constexpr(value)

    def __repr__(self) -> str:
        return repr(self._record)  # the compiler's cache is keyed on it


def _erase(value: Any, integer: str) -> Any:
    """Replaces each integer in an argument by its type's name, leaving what a kernel is specialised on."""
    if isinstance(value, tuple):
        return tuple(_erase(item, integer) for item in value)
    return integer if isinstance(value, int) else value


def _types(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_types(item) for item in value)
    return value if isinstance(value, str) else "constexpr"


def _constants(value: Any, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    if isinstance(value, tuple):
        for position, item in enumerate(value):
            yield from _constants(item, (*path, position))
    elif not isinstance(value, str):
        yield path, None if value is None else _Record.wrap(value.value)


def build(source: Source, target: Any = None) -> Any:
    """Compiles for `target`, which needs no GPU, or else for the current device."""
    kernel, signature, warps = source
    types = dict(zip(kernel.arg_names, _types(signature), strict=True))
    options = {**_OPTIONS, "num_warps": warps}
    return triton.compile(ASTSource(kernel, types, dict(_constants(signature))), target, options)


@cache
def _compile(source: Source, device: int) -> Any:
    """Keeps one copy per device, since a compiled kernel stays with the device that first runs it."""
    return build(source)
