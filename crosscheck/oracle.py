"""The right answers: `ref_jax` in float64 on the CPU."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np

from crosscheck import frameworks
from crosscheck.call import Call
from crosscheck.cases.case import Case
from crosscheck.dtypes import is_float
from crosscheck.frameworks.base import Framework
from crosscheck.probes import Observation, Request, make_request, observe
from gridtruth.dtypes import FLOATS

_THREADS = 3  # compiling releases the interpreter's lock, and is about half of the oracle's time


@dataclass
class Expectation:
    call: Call
    request: Request
    base: Observation
    near_kinks: int = 0  # points that may be taken as on either side
    _pending: Iterator[Observation] = field(default_factory=lambda: iter(()))
    _sides: list[Observation] = field(default_factory=list)

    def sides(self) -> Iterator[Observation]:
        """The answers with those points moved to each side. They are computed only if asked for."""
        yield from list(self._sides)
        for side in self._pending:
            self._sides.append(side)
            yield side


@cache
def _framework() -> Framework:
    """One for the process, which keeps its compiled programs."""
    return frameworks.load("jax", "cpu")


def function(name: str) -> Callable:
    _framework()
    import ref_jax

    return attrgetter(name)(ref_jax)


def evaluate(name: str, *args: Any, **kwargs: Any) -> list[np.ndarray]:
    """The parts of one of the oracle's results, for NumPy arguments."""
    return _framework().run(function(name), Call({str(index): arg for index, arg in enumerate(args)}, kwargs))


def expect(case: Case, call: Call, order: int) -> Expectation:
    oracle, wide = function(case.name), _widened(call)
    request = make_request(call, _framework().shapes(oracle, wide), order, case.rng("request"))

    def answer(call: Call) -> Observation:
        seen = observe(_framework(), oracle, call, request)
        for error in seen.errors.values():
            raise RuntimeError(f"the oracle failed on case {case.id}") from error
        return seen

    if call.positions is None:
        return Expectation(call, request, answer(wide))
    name, compute = call.positions.argument, call.accuracy.compute
    near = int(call.positions.near_kinks(call.arrays[name], compute).any(axis=1).sum())
    sides = (
        answer(wide.with_arrays({name: side})) for side in call.positions.sides(call.arrays[name], compute)
    )
    return Expectation(call, request, answer(wide), near, sides)


def expect_all(calls: Sequence[tuple[Case, Call]], order: int) -> Iterator[Expectation]:
    """`expect` for each, in order, with threads that work ahead of the caller."""
    for case, _ in calls[:1]:
        function(case.name)  # imported before any thread starts
    pool = ThreadPoolExecutor(_THREADS)
    try:
        yield from pool.map(lambda pair: expect(pair[0], pair[1], order), calls)
    finally:
        pool.shutdown(cancel_futures=True)


def _widened(call: Call) -> Call:
    """The same numbers in float64. Integer pixels stay as they are where they are copied, not blended."""
    blends = all(dtype is None or dtype in FLOATS for dtype in call.result_dtypes)
    # Pixels come first. After a floating array, integers that have no derivative are indices.
    floating = is_float(next(iter(call.arrays.values()), None))
    indices = [n for n, a in call.arrays.items() if floating and a.dtype.kind in "iu" and n not in call.wrt]
    wide = {
        n: a.astype(np.float64)
        for n, a in call.arrays.items()
        if is_float(a) or (blends and n not in indices)
    }
    return replace(call.with_arrays(wide), accuracy=replace(call.accuracy, compute="float64"))
