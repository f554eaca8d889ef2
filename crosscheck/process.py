"""Settings of the interpreter that make the oracle's tracing and compiling quicker."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

# Tracing makes many short-lived objects, and each full collection walks the frameworks' modules.
_ALLOCATIONS_PER_COLLECTION = 100_000


def tune_process() -> None:
    """For a process that runs nothing but the harness. To be called before any framework is imported."""
    # Idle OpenMP threads would otherwise spin on the cores that compiling needs.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)


@contextmanager
def rare_collections() -> Iterator[None]:
    """For a process that is the user's, whose setting is put back."""
    before = gc.get_threshold()
    gc.set_threshold(before[0] and max(before[0], _ALLOCATIONS_PER_COLLECTION))
    try:
        yield
    finally:
        gc.set_threshold(*before)
