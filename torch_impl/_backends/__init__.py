"""Chooses the backend of each call, and lets callers force one or see which ran."""

import importlib
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Concatenate, ParamSpec

import torch

from gridtruth.options import check_choice
from torch_impl._backends import cpu, portable
from torch_impl._backends.interface import Backend, KernelError

Arguments = ParamSpec("Arguments")


class BackendError(RuntimeError):
    """The backend that `use_backend` forced is not usable here, or cannot serve a call."""


forced: ContextVar[Backend | None] = ContextVar("forced_backend", default=None)
# Recordings are shared by all threads, since autograd runs a device's backward on a thread of its own.
_recordings: dict[int, set[str]] = {}
_failed: set[Backend] = set()  # those whose first failing kernel has been reported


def _load_triton() -> Backend | str:
    """Imports the backend only where it can run, since importing Triton is slow and may fail."""
    if not torch.cuda.is_available() and os.environ.get("TRITON_INTERPRET") != "1":
        return "there is no CUDA device (TRITON_INTERPRET=1 runs its kernels on the CPU, slowly)"
    try:
        triton = importlib.import_module("triton")
    except (ImportError, OSError) as error:
        return f"Triton cannot be imported ({error}); install gridtruth's `triton` extra"
    try:
        kernels = importlib.import_module("torch_impl._backends.triton")
    except Exception as error:  # another version may lack any name that the kernels use
        return f"the kernels do not load with Triton {triton.__version__} ({error!r}); they need 3.6 or later"
    return kernels.load()


_LOADERS: dict[str, Callable[[], Backend | str]] = {
    "portable": portable.load,
    "cpu": cpu.load,
    "triton": _load_triton,
}
NAMES = tuple(_LOADERS)
_DEVICE_DEFAULTS = {"cpu": "cpu", "cuda": "triton"}


@cache
def _load(name: str) -> Backend | str:
    """Returns the backend, or else why it is not usable here."""
    return _LOADERS[name]()


def backends() -> list[str]:
    """Lists the backends that are usable on this machine.

    Returns:
        Names for `use_backend`, out of `"portable"`, `"cpu"` and `"triton"`.
    """
    return [name for name in NAMES if isinstance(_load(name), Backend)]


def instruction_sets() -> list[str]:
    """Lists the instruction sets that the `cpu` backend can use on this machine.

    Returns:
        Names for `use_backend`, out of `"baseline"`, `"avx2"` and `"avx512"`, slowest first. The last is the
        default.
    """
    return cpu.instruction_sets()


@contextmanager
def use_backend(name: str, instruction_set: str | None = None) -> Iterator[None]:
    """Forces a backend within a `with` block, instead of choosing one by the tensors' device.

    It holds for this thread's calls, and for their backward passes whenever those run.

    Args:
        name: `"portable"` (tensor operations, on any device), `"cpu"` (C++) or `"triton"` (CUDA).
        instruction_set: For `"cpu"`, one of `instruction_sets()`. The default is the fastest.

    Raises:
        BackendError: If the backend is not usable here, or later cannot serve a call.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> image, coords = torch.ones(4, 4), torch.zeros(2)
        >>> with torch_impl.use_backend("portable"), torch_impl.record_kernels() as ran:
        ...     value = torch_impl.sample(image, coords)
        >>> ran
        {'portable'}
    """
    backend = _load(check_choice("backend", name, NAMES, {"cuda": "'triton'", "cpp": "'cpu'"}))
    if instruction_set is not None and isinstance(backend, Backend):
        if name != "cpu":
            raise ValueError(f"instruction_set needs the backend 'cpu'; got backend {name!r}")
        if instruction_set not in instruction_sets():
            raise BackendError(
                f"instruction_set must be one of {instruction_sets()}; got {instruction_set!r}"
            )
        backend = cpu.load(instruction_set)
    if isinstance(backend, str):
        raise BackendError(f"the {name} backend is not usable: {backend}")
    with forcing(backend):
        yield


@contextmanager
def forcing(backend: Backend | None) -> Iterator[None]:
    token = forced.set(backend)
    try:
        yield
    finally:
        forced.reset(token)


@contextmanager
def record_kernels() -> Iterator[set[str]]:
    """Records which backends' kernels run within a `with` block, in any thread.

    Yields:
        A set that fills with their labels, such as `"portable"` or `"cpu/avx2"`. `use_backend` has an
        example.
    """
    labels: set[str] = set()
    _recordings[id(labels)] = labels
    try:
        yield labels
    finally:
        del _recordings[id(labels)]


@cache
def _default(device: torch.device) -> Backend:
    return _load_or_warn(_DEVICE_DEFAULTS.get(device.type, "portable"))


@cache
def _load_or_warn(name: str) -> Backend:
    backend = _load(name)
    if isinstance(backend, str):
        warnings.warn(f"gridtruth is using its slower portable backend, not {name}: {backend}", stacklevel=2)
        return portable.BACKEND
    return backend


def choose(device: torch.device, size: tuple[int, ...]) -> Backend:
    """Returns the backend for an image of this spatial shape."""
    wanted = forced.get()
    backend = wanted or _default(device)
    refusal = backend.refusal(device, size)
    if refusal is not None:
        if wanted:
            raise BackendError(
                f"the forced backend {backend.label(device)} cannot serve this call: {refusal}"
            )
        backend = portable.BACKEND
    return backend


def run(
    backend: Backend,
    device: torch.device,
    kernel: Callable[Concatenate[Backend, Arguments], None],
    *args: Arguments.args,
    **kwargs: Arguments.kwargs,
) -> None:
    """Runs the backend's version of a method of `Backend`, or `portable`'s if that kernel cannot start."""
    try:
        getattr(backend, kernel.__name__)(*args, **kwargs)
    except KernelError as error:
        label = backend.label(device)
        if forced.get():
            raise BackendError(f"the forced backend {label} cannot serve this call: {error}") from error
        if backend not in _failed:
            _failed.add(backend)
            message = f"gridtruth is using its slower portable backend wherever {label} fails: {error}"
            warnings.warn(message, stacklevel=2)
        run(portable.BACKEND, device, kernel, *args, **kwargs)
    else:
        record(backend, device)


def record(backend: Backend, device: torch.device) -> None:
    """Tells `record_kernels` that one of the backend's kernels has run."""
    if _recordings:
        for labels in list(_recordings.values()):
            labels.add(backend.label(device))
