"""Interleaved timing and peak memory on a CPU."""

import ctypes
import platform
import re
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path


def race(
    contenders: Mapping[str, Callable[[], object]], seconds: float = 1.0, rounds: int = 5
) -> dict[str, float]:
    """Each contender's median time in seconds, taking turns for at least `rounds` rounds and `seconds`.

    Taking turns lets drift in the machine's speed fall on all alike. The first round only warms up.
    """
    times: dict[str, list[float]] = {name: [] for name in contenders}
    deadline, done = time.perf_counter() + seconds, 0
    while done <= rounds or time.perf_counter() < deadline:
        for name, contender in contenders.items():
            start = time.perf_counter()
            contender()
            times[name].append(time.perf_counter() - start)
        done += 1
    return {name: statistics.median(spans[1:]) for name, spans in times.items()}


def peak_memory(function: Callable[[], object]) -> int | None:
    """By how many bytes one call raises the resident set at its peak. None where the system cannot tell."""

    def resident(field: str) -> int:
        return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    try:
        ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed pages unseen
        Path("/proc/self/clear_refs").write_text("5")
        before = resident("VmRSS")
    except (OSError, AttributeError, TypeError):
        return None
    result = function()
    peak = resident("VmHWM")
    del result
    return max(peak - before, 0)


def cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*:\s*(.+)", cpuinfo.read_text()) if cpuinfo.exists() else []
    return names[0] if names else platform.processor() or platform.machine()
