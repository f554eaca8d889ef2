"""The right answers: `ref_jax` in float64 on the CPU. JAX is imported only for those that are not kept."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from crosscheck._cases.case import Case
from crosscheck._core.call import Call
from crosscheck._core.dtypes import is_float
from crosscheck._core.positions import Positions
from crosscheck._core.probe import Probe, Request, make_request
from crosscheck._engine.oracle import pointwise
from crosscheck._engine.oracle.kept import KeptAnswers, OracleFunction, jax_on_cpu
from crosscheck._frameworks.base import Adapter
from crosscheck._judge.expectation import Expectation, Sides
from crosscheck._judge.observation import Observation, observe
from gridtruth.dtypes import FLOATS

_THREADS = 3  # Compiling releases the interpreter's lock, and is about half of a program's cost.


def _route(function: OracleFunction, call: Call) -> tuple[Adapter, Any]:
    """Samplers are evaluated point by point, which takes no new compilation for a new shape or padding."""
    if pointwise.serves(function.name, call):
        return pointwise.Pointwise("cpu"), function
    return jax_on_cpu(), function.load()


@cache
def _answers() -> KeptAnswers:
    return KeptAnswers("float64", _route)


def evaluate(name: str, **arguments: Any) -> list[np.ndarray]:
    """The parts of one of the oracle's results, for NumPy arguments."""
    return _answers().run(OracleFunction(name), Call({}, arguments))


class Question(NamedTuple):
    name: str  # of the operation
    call: Call
    request: Request


def ask(case: Case, call: Call, order: int) -> Question:
    return Question(
        case.name, call, make_request(call, result_like(case.name, call), order, case.rng("request"))
    )


def expect(case: Case, call: Call, order: int) -> Expectation:
    return answer(*ask(case, call, order))


def result_like(name: str, call: Call) -> list[np.ndarray]:
    """Arrays with the shape and type of each part of the oracle's result."""
    return _answers().shapes(OracleFunction(name), _widened(call))


def answer(name: str, call: Call, request: Request) -> Expectation:
    wide, positions = _widened(call), call.positions

    def observed(call: Call) -> Observation:
        seen = observe(_answers(), OracleFunction(name), call, request)
        for error in seen.errors.values():
            raise RuntimeError(f"the oracle failed on a call of {name}") from error
        return seen

    if call.accuracy.exact:
        # The bits are those of the call's own type.
        seen, (bits,) = observed(wide), _answers().run(OracleFunction(name), call)
        seen.values[Probe("output")] = bits.astype(np.float64)
        return Expectation(call, request, seen)
    if positions is None:
        return Expectation(call, request, observed(wide))
    points, compute = call.arrays[positions.argument], call.accuracy.compute

    def sides(positions: Positions) -> Sides:
        moved = (wide.with_arrays({positions.argument: side}) for side in positions.sides(points, compute))
        return Sides(
            lambda: np.asarray(positions.near_kinks(points, compute).any(axis=1)), map(observed, moved)
        )

    return Expectation(
        call, request, observed(wide), sides(positions), sides(replace(positions, either=True))
    )


def answer_all(questions: Sequence[Question]) -> Iterator[Expectation]:
    """In order. Where each needs its own program, threads compile them side by side."""
    if len(questions) < 2 or pointwise.serves(questions[0].name, questions[0].call):
        yield from starmap(answer, questions)
        return
    pool = ThreadPoolExecutor(_THREADS)
    try:
        # All are finished first, or each small step of an eager framework would wait for the threads.
        found = list(pool.map(answer, *zip(*questions, strict=True)))
    finally:
        pool.shutdown(cancel_futures=True)
    yield from found


def _widened(call: Call) -> Call:
    """The same numbers in float64. Integer pixels stay as they are where they are copied, not blended."""
    blends = all(dtype is None or dtype in FLOATS for dtype in call.result_dtypes)
    wide = {
        name: np.asarray(array, np.float64)
        for name, array in call.arrays.items()
        if is_float(array) or (blends and name not in call.indices)
    }
    if call.window is not None:
        # Point by point, the oracle needs no more of a huge image than the slices.
        call = replace(
            call, kwargs={**call.kwargs, "window": (call.window.size, call.window.kept)}, window=None
        )
    return replace(call.with_arrays(wide), accuracy=replace(call.accuracy, compute="float64"))
