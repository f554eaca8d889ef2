"""Any function as the source of expected answers, and any other as its port."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crosscheck._core.accuracy import Accuracy
from crosscheck._core.call import Call
from crosscheck._core.dtypes import epsilon, is_float
from crosscheck._core.errors import SignatureError
from crosscheck._core.probe import Request, make_request
from crosscheck._frameworks.base import Adapter
from crosscheck._judge.conditioning import nudge, with_conditioning
from crosscheck._judge.expectation import Expectation
from crosscheck._judge.findings import Findings, mismatched, raised
from crosscheck._judge.limits import Tolerance
from crosscheck._judge.observation import Observation, observe

_MOST_ROWS, _MOST_ENTRIES = 4096, 2**24  # of a dense Jacobian
_STEPS = 8  # roundings allowed for the steps of an unknown computation, beyond those of its sums


class KeyRecorder:
    """A function that remembers the keys of the dicts in its result, since the parts lose them."""

    def __init__(self, function: Callable) -> None:
        self._function = function
        self.keys: list[Any] = []

    def __call__(self, *args: Any) -> Any:
        result = self._function(*args)
        self.keys = [key for item in _walk(result) if isinstance(item, Mapping) for key in sorted(item)]
        return result


def _walk(value: Any) -> Iterator[Any]:
    """The value, and all that its tuples, lists and dicts hold."""
    yield value
    items = [value[key] for key in sorted(value, key=str)] if isinstance(value, Mapping) else value
    for item in items if isinstance(items, (tuple, list)) else ():
        yield from _walk(item)


def unknown_accuracy(compute: str, arguments: Iterable[np.ndarray]) -> Accuracy:
    if compute not in ("float32", "float64"):
        return Accuracy(compute=compute)  # Sums of half-precision numbers are kept in float32.
    longest = max((array.size for array in arguments if is_float(array)), default=1)
    return Accuracy(compute=compute, terms=longest, reach=_STEPS)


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
        call = replace(call, accuracy=unknown_accuracy(finest, call.arrays.values()))
    rows, columns = sum(p.size for p in outputs if is_float(p)), sum(call.arrays[n].size for n in call.wrt)
    dense = rows <= _MOST_ROWS and rows * max(rows, columns) <= _MOST_ENTRIES
    request = make_request(replace(call, dense=dense), outputs, order, np.random.default_rng(seed))
    answers = observe(adapter, reference, call, request)
    if tolerance.is_derived:
        nudged = [observe(adapter, reference, nudge(call, sign), request) for sign in (1, -1)]
        answers = with_conditioning(answers, nudged, call)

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
    function: KeyRecorder
    reference: KeyRecorder
    of_reference: Findings

    def observe(self, call: Call, request: Request) -> Observation:
        seen = observe(self.adapter, self.function, call, request)
        wanted, keys = self.reference.keys, self.function.keys
        if wanted and keys and wanted != keys:
            seen = Observation(
                findings=mismatched("wrong keys", f"the result has the keys {keys}; expected {wanted}")
            )
        return replace(seen, findings=self.of_reference + seen.findings)
