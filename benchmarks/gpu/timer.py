"""Times calls on a GPU, or goes through the same motions on the CPU for a dry run.

PyTorch calls are timed with CUDA events, in turns. Before each, a write larger than the L2 cache evicts the
inputs and gives the host time to queue the call, so that the figure is the device's time.
"""

import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import torch

Call = Callable[[], Any]
Name = TypeVar("Name")


class Timer:
    def __init__(self, device: str, rounds: int = 30) -> None:
        self.device, self.on_gpu = device, device == "cuda"
        self.rounds = rounds if self.on_gpu else 1
        self.scratch = torch.empty(2**30 if self.on_gpu else 2**10, dtype=torch.uint8, device=device)

    def race(self, calls: Mapping[Name, Call]) -> dict[Name, float]:
        """Returns each call's median time on the device, in seconds. The first round only warms up."""
        rounds = [{name: self._once(call) for name, call in calls.items()} for _ in range(1 + self.rounds)]
        return {name: statistics.median(times[name] for times in rounds[1:]) for name in calls}

    def _once(self, call: Call) -> float:
        if not self.on_gpu:
            return self.back_to_back(call)
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        for _ in range(4):
            self.scratch.zero_()
        start.record()
        call()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1000

    def back_to_back(self, call: Call, wait: Callable[[Any], Any] | None = None) -> float:
        """Returns the mean time by the host's clock, which includes the host's share."""
        wait = wait or (lambda _: torch.cuda.synchronize() if self.on_gpu else None)
        wait(call())
        start = time.perf_counter()
        for _ in range(self.rounds):
            result = call()
        wait(result)
        return (time.perf_counter() - start) / self.rounds

    def copy_rate(self) -> float:
        """Returns the bytes that a copy reads and writes per second."""
        source = torch.rand(len(self.scratch) // 4, device=self.device)
        copy = partial(torch.empty_like(source).copy_, source)
        return 2 * source.nbytes / self.race({"copy": copy})["copy"]
