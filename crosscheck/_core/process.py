"""Settings of the process. In the user's own process, each is put back afterwards."""

import atexit
import ctypes
import gc
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

Progress = Callable[[int, int, str], None]  # Takes the steps done, their total, and the last one's case.

# Tracing makes many short-lived objects, and each full collection walks the frameworks' modules.
_ALLOCATIONS_PER_COLLECTION = 100_000


def tune_process() -> None:
    """For a process that runs nothing but the harness. To be called before any framework is imported."""
    # Idle OpenMP threads would otherwise spin on the cores that compiling needs.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # NumPy's would too, for 2 ** 26 cycles each time.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    # The last collection, at exit, would walk all of PyTorch's objects for nothing.
    atexit.register(gc.freeze)


@contextmanager
def rare_collections() -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(before[0] and max(before[0], _ALLOCATIONS_PER_COLLECTION))
    try:
        yield
    finally:
        gc.set_threshold(*before)


@contextmanager
def environment_defaults(defaults: Mapping[str, str]) -> Iterator[None]:
    """Sets those of the environment variables that the user has not set, until the block ends."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


program_caches: list[Callable[[], object]] = []  # Each empties one cache of compiled programs.


def release_programs() -> None:
    """A whole run's programs, and the gaps that compiling them leaves in the heap, would take a gigabyte."""
    for empty in program_caches:
        empty()
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


heartbeat_listeners: list[Callable[[], object]] = []


def heartbeat() -> None:
    """Tells whoever times the calls of a user's function that another one, or a backward pass, begins."""
    for listener in heartbeat_listeners:
        listener()
