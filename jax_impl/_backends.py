"""Chooses, while a call is traced, between the C++ kernels and `ref_jax`'s program."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, TypeVar, cast

import jax
from jax import Array

from ref_jax.complex_images import in_parts

try:
    import _gridtruth_cpu as native
except ImportError as error:
    native = None
    _MISSING = f"its C++ extension is missing ({error}); reinstall with GCC 12 or Clang at hand"
else:
    for target, handler in native.xla_handlers().items():
        jax.ffi.register_ffi_target(target, handler, platform="cpu")

Function = TypeVar("Function", bound=Callable[..., Any])

# This holds a backend's name and an instruction set's. `jax.jit` traces again when it changes.
_forced = jax.make_user_context((None, None))


class BackendError(RuntimeError):
    """A backend that was asked for by name cannot serve."""


class _Declined(Exception):
    """The call is one for `ref_jax`."""


def backends() -> list[str]:
    """Lists the backends that are usable here.

    Returns:
        `"xla"`, which is `ref_jax`'s programs, and then `"cpu"` if the C++ kernels were built.

    Example:
        >>> import jax_impl
        >>> jax_impl.backends()[0]
        'xla'
    """
    return ["xla"] if native is None else ["xla", "cpu"]


def instruction_sets() -> list[str]:
    """Lists the instruction sets that the C++ kernels can use on this processor.

    Returns:
        Their names, from the slowest to the fastest, or none if the kernels were not built.
    """
    return [] if native is None else native.instruction_sets()


@contextmanager
def use_backend(name: str, instruction_set: str | None = None) -> Iterator[None]:
    """Forces one backend for what this thread traces within the block.

    Without it, the C++ kernels serve where JAX's default device is a CPU. Whatever is forced, a program
    that is exported, or is compiled for another device, holds no kernel of ours.

    Args:
        name: `"xla"` or `"cpu"`.
        instruction_set: For `"cpu"`, one of `instruction_sets()`. The default is the fastest.

    Raises:
        ValueError: If there is no such backend.
        BackendError: If it is not usable here, or cannot serve a call in the block.

    Example:
        >>> import jax.numpy as jnp
        >>> import jax_impl
        >>> with jax_impl.use_backend("xla"):
        ...     jax_impl.sample(jnp.array([2.0, 4.0]), jnp.array([0.5])).item()
        3.0
    """
    if name not in ("xla", "cpu"):
        raise ValueError(f"backend must be 'xla' or 'cpu'; got {name!r}")
    if name not in backends():
        raise BackendError(f"the cpu backend is not usable here: {_MISSING}")
    if instruction_set is not None and (name != "cpu" or instruction_set not in instruction_sets()):
        raise BackendError(
            f"only the cpu backend has instruction sets, and here they are {instruction_sets()}; "
            f"got {instruction_set!r} for {name}"
        )
    with _forced((name, instruction_set)):
        yield


@contextmanager
def record_kernels() -> Iterator[set[str]]:
    """Notes which C++ kernels XLA runs, on any thread, while the block lasts.

    JAX runs programs in the background, so wait for their results within the block.

    Yields:
        A set that is filled when the block ends, with names such as `"cpu/avx2"`.

    Example:
        >>> import jax.numpy as jnp
        >>> import jax_impl
        >>> with jax_impl.use_backend("xla"), jax_impl.record_kernels() as ran:
        ...     value = jax_impl.sample(jnp.array([2.0, 4.0]), jnp.array([0.5])).block_until_ready()
        >>> ran
        set()
    """
    count: Callable[[], list[int]] = list if native is None else native.xla_calls
    ran: set[str] = set()
    before = count()
    try:
        yield ran
    finally:
        counts = zip(instruction_sets(), before, count(), strict=True)
        ran.update(f"cpu/{name}" for name, old, new in counts if new > old)


@cache
def _warn_once() -> None:
    warnings.warn(f"jax_impl runs ref_jax's slower programs, as {_MISSING}", stacklevel=4)


def _wants_kernels() -> bool:
    name, device = _forced.value[0], jax.default_device.value
    if name is not None:
        return name == "cpu"
    platform = jax.default_backend() if device is None else getattr(device, "platform", device)
    if platform == "cpu" and native is None:
        _warn_once()
    return platform == "cpu" and native is not None


def choose_kernels(size: Sequence[int], *shapes: Sequence[int]) -> int:
    """Returns the instruction set for an image of this spatial size, or hands the call over to `ref_jax`."""
    name, instruction_set = _forced.value
    if any(jax.export.is_symbolic_dim(n) or n == 0 for shape in (size, *shapes) for n in shape):
        raise _Declined
    if len(size) <= native.MAX_AXES and max(size) <= native.MAX_LENGTH:
        return instruction_sets().index(instruction_set or instruction_sets()[-1])
    if name is None:
        raise _Declined
    limit = f"{native.MAX_AXES} spatial axes of up to {native.MAX_LENGTH} pixels"
    raise BackendError(f"the cpu backend cannot serve this call: it takes up to {limit}; got {tuple(size)}")


def in_place_of(oracle: Function) -> Callable[[Callable[..., Array]], Function]:
    """Gives a function the oracle's documentation, and calls the oracle wherever no kernel serves."""

    def decorate(fast: Callable[..., Array]) -> Function:
        fast = in_parts(fast)

        @wraps(fast)
        def function(*args: Any, **options: Any) -> Array:
            if _wants_kernels():
                try:
                    return fast(*args, **options)
                except _Declined:
                    pass
            return oracle(*args, **options)

        function.__doc__ = oracle.__doc__ and oracle.__doc__.replace("ref_jax", "jax_impl")
        return cast(Function, function)

    return decorate
