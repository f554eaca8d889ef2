"""Settings for a process that runs nothing but the harness."""

import gc
import os


def tune_process() -> None:
    """To be called before any framework is imported."""
    # Idle OpenMP threads would otherwise spin on the cores that compiling needs.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Tracing makes many short-lived objects, and each full collection walks the frameworks' modules.
    gc.set_threshold(100_000)
