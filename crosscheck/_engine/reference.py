"""Any function as the source of expected answers, and any other as its port."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.dtypes import epsilon, is_float
from crosscheck._core.errors import SignatureError
from crosscheck._core.probe import Request, make_request
from crosscheck._frameworks.base import Adapter
from crosscheck._judge.conditioning import Experiments, unknown_accuracy, with_measured_limits
from crosscheck._judge.expectation import Expectation
from crosscheck._judge.findings import Findings, mismatched, raised
from crosscheck._judge.limits import Tolerance
from crosscheck._judge.observation import Observation, observe
from crosscheck._judge.ways import observe_subject
from crosscheck._report.outcome import Outcome

_MOST_ROWS, _MOST_ENTRIES = 4096, 2**24  # of a dense Jacobian


class StructureRecorder:
    """A function that remembers how its result is nested, since the parts lose that."""

    def __init__(self, function: Callable) -> None:
        self._function = function
        self.structure = ""
        self.keys: list[Any] = []

    def __call__(self, *args: Any) -> Any:
        result = self._function(*args)
        self.structure = _structure(result)
        self.keys = [key for item in _walk(result) if isinstance(item, Mapping) for key in sorted(item)]
        return result


def _structure(value: Any) -> str:
    """The nesting as text, in which tuples, named tuples and lists are alike."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_structure(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, (tuple, list)):
        return "(" + ", ".join(map(_structure, value)) + "," * (len(value) == 1) + ")"
    return "None" if value is None else "array"


def _walk(value: Any) -> Iterator[Any]:
    """The value, and all that its tuples, lists and dicts hold."""
    yield value
    items = [value[key] for key in sorted(value, key=str)] if isinstance(value, Mapping) else value
    for item in items if isinstance(items, (tuple, list)) else ():
        yield from _walk(item)


def expect(
    adapter: Adapter, reference: Callable, call: Call, *, order: int, seed: int, tolerance: Tolerance
) -> tuple[Expectation | None, Findings]:
    """The reference's answers, and what it raised or cannot give."""
    try:
        outputs = adapter.run(reference, call)
    except Exception as error:
        return None, raised("output", error, "the reference ")
    if any(part.dtype.kind == "c" for part in outputs):
        raise SignatureError("complex results are not supported; return their real and imaginary parts")
    finest = min((part.dtype.name for part in outputs if is_float(part)), key=epsilon, default="float64")
    if epsilon(finest) > epsilon(call.accuracy.compute):
        # A reference that narrows its result rounds its derivatives as much.
        call = replace(call, accuracy=unknown_accuracy(finest, list(call.arrays.values())))
    rows, columns = sum(p.size for p in outputs if is_float(p)), sum(call.arrays[n].size for n in call.wrt)
    dense = rows <= _MOST_ROWS and rows * max(rows, columns) <= _MOST_ENTRIES
    request = make_request(replace(call, dense=dense), outputs, order, np.random.default_rng(seed))
    answers = observe(adapter, reference, call, request)
    if tolerance.atol is None:
        experiments = Experiments(partial(observe, adapter, reference), call, request, answers, seed)
        call, answers = with_measured_limits(experiments, conditioning=tolerance.is_derived)

    omitted = [
        f"derivatives with respect to the arrays inside {name}; pass each as an argument"
        for name, value in call.args.items()
        if order and not is_float(value) and any(map(is_float, _walk(value)))
    ]
    if request.order and call.wrt and not dense:
        omitted.append(f"the dense Jacobian of {rows:,} outputs, which is too large; pass smaller arguments")
    errors = (raised(kind, error, "the reference ") for kind, error in answers.errors.items())
    return Expectation(call, request, answers), sum(errors, answers.findings) + Findings(omitted=omitted)


@dataclass(frozen=True, kw_only=True)
class Port:
    title: str
    device: str
    adapter: Adapter
    function: StructureRecorder
    reference: StructureRecorder
    expected: list[np.ndarray]  # the parts of the reference's result
    of_reference: Findings

    def observe(self, call: Call, request: Request) -> Observation:
        seen = observe_subject(self.adapter, self.function, replace(call, varied=True), request)
        if seen.outputs and (wrong := self._wrong_form(seen.outputs)):
            seen = Observation(findings=wrong)
        return replace(seen, findings=self.of_reference + seen.findings)

    def _wrong_form(self, outputs: list[np.ndarray]) -> Findings | None:
        got, wanted = self.function, self.reference
        if wanted.keys and got.keys and wanted.keys != got.keys:
            return mismatched("wrong keys", f"the result has the keys {got.keys}; expected {wanted.keys}")
        if len(outputs) != len(self.expected):
            return None  # The judge lists the shapes of both.
        if got.structure != wanted.structure:
            message = f"the result has the structure {got.structure}; expected {wanted.structure}"
            return mismatched("wrong structure", message)
        for part, (actual, right) in enumerate(zip(outputs, self.expected, strict=True)):
            if _kind(actual) != _kind(right):
                which = f"part {part} of the result" if len(outputs) > 1 else "the result"
                return mismatched("wrong dtype", f"{which} has dtype {actual.dtype}; expected {right.dtype}")
        return None


def _kind(array: np.ndarray) -> str:
    """Frameworks differ in the width and the sign of their integers, so those do not count."""
    return "f" if is_float(array) else array.dtype.kind.replace("u", "i")


def without_nans(outcome: Outcome, answers: Observation) -> Outcome:
    """Two functions that give no finite number are not shown to agree, so nothing counts as compared."""
    blank = [
        p
        for p, value in answers.values.items()
        if is_float(value) and value.size and not np.isfinite(value).any()
    ]
    if outcome.mismatches or not blank:
        return outcome
    parts = {probe.part for probe in blank if probe.kind == "output"}
    kept = [
        m for m in outcome.measurements if m.part not in parts and (m.kind, m.argument, m.part) not in blank
    ]
    omitted = [
        f"the {probe.describe(len(answers.outputs))}, which is only NaN or infinite; try other arguments"
        for probe in blank
        if probe.kind == "output" or (probe.kind != "jacobian" and probe.part not in parts)
    ]
    return replace(outcome, measurements=kept, omitted=[*outcome.omitted, *omitted])
