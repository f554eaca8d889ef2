"""`compare`: any two functions, in any two frameworks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import sqrt
from typing import Any

import numpy as np

from crosscheck import frameworks as adapters
from crosscheck.call import Call
from crosscheck.cases.case import check_seed
from crosscheck.comparison import Judge, record_error
from crosscheck.dtypes import dtype_name, epsilon, finite_magnitudes, is_float, largest, numpy_dtype
from crosscheck.errors import SignatureError, UsageError
from crosscheck.frameworks.base import Framework
from crosscheck.loading import name_of
from crosscheck.oracle import Expectation
from crosscheck.probes import Observation, Request, check_order, make_request, observe
from crosscheck.report.model import Report
from crosscheck.report.outcome import Mismatch, Outcome
from crosscheck.tolerance import Accuracy, Tolerance
from gridtruth.dtypes import FLOATS

_MOST_ROWS, _MOST_ENTRIES = 4096, 2**24  # of a dense Jacobian
_STEPS = 8  # roundings allowed for the steps of an unknown computation, beyond those of its sums
_SENSITIVITIES = 8  # how many times the effect of rounding the arguments is allowed


def compare(
    reference: Callable,
    port: Callable,
    *args: Any,
    frameworks: tuple[str, str] = ("jax", "torch"),
    device: str | tuple[str, str] = "cpu",
    dtypes: Sequence[Any] | None = None,
    wrt: Sequence[int] | int | None = None,
    order: int = 1,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
) -> Report:
    """Compares the outputs, gradients and full Jacobians of two functions on the same arguments.

    Args:
        reference, port: functions that return an array, or tuples, lists and dicts of arrays.
        args: NumPy arrays, which each function gets in its own framework; other values are passed as is.
        frameworks: of the reference and of the port.
        device: the port's, with the reference on the CPU; or one for each.
        dtypes: types to convert the floating arguments to, one run each; by default they stay as they are.
        wrt: the positions of the arguments to differentiate by; by default all floating arrays.
        order: 0 for values, 1 to add gradients and Jacobians, 2 to add forward mode and second derivatives.
        rtol, atol: a limit of `atol + rtol * abs(expected)` in place of the derived one.
        seed: of the directions that derivatives are taken along.
    """
    if not callable(reference) or not callable(port):
        raise SignatureError("reference and port must be functions, followed by their arguments")
    if isinstance(frameworks, str) or len(frameworks) != 2:
        raise UsageError(f"frameworks must be two names, as in ('jax', 'torch'); got {frameworks!r}")
    order, seed, tolerance = check_order(order), check_seed(seed), Tolerance(rtol, atol)
    calls = [_call(args, wrt, dtype) for dtype in _dtypes(dtypes)]
    devices = device if isinstance(device, (tuple, list)) else ("cpu", device)
    right, tested = (adapters.load(name, place) for name, place in zip(frameworks, devices, strict=True))
    outcomes = []
    for call in calls:
        dtype = call.accuracy.compute
        outcome = Outcome(
            dtype, name_of(reference), {"dtype": dtype}, f"{name_of(port)} in {tested.name}", str(devices[1])
        )
        first, second = _KeyRecorder(reference), _KeyRecorder(port)
        expectation = _expect(outcome, right, first, call, order, seed, tolerance)
        if expectation is not None:
            seen = observe(tested, second, expectation.call, expectation.request)
            seen.omitted += outcome.omitted
            if first.keys and second.keys and first.keys != second.keys:
                message = f"the result has the keys {second.keys}; expected {first.keys}"
                outcome.mismatches.append(Mismatch("wrong keys", message))
            else:
                Judge(tolerance).judge(outcome, _with_dtypes(expectation, seen), seen)
        outcomes.append(outcome)
    against = f"{name_of(reference)} in {right.name} on {devices[0]}"
    title = f"crosscheck compare: {outcomes[0].subject} against {against}"
    return Report(title, outcomes, settings={"frameworks": list(frameworks), "order": order, "seed": seed})


class _KeyRecorder:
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


def _dtypes(dtypes: Any) -> list[str | None]:
    if dtypes is None:
        return [None]
    names = [dtype_name(dtype) for dtype in (dtypes if isinstance(dtypes, (tuple, list)) else [dtypes])]
    if not names or any(name not in FLOATS for name in names):
        raise UsageError(f"dtypes must be among {', '.join(FLOATS)}; got {dtypes!r}")
    return list(dict.fromkeys(names))


def _call(args: Sequence[Any], wrt: Sequence[int] | int | None, dtype: str | None) -> Call:
    values = [np.asarray(value) if isinstance(value, np.floating) else value for value in args]
    for index, value in enumerate(values):
        if isinstance(value, np.ndarray) and not (is_float(value) or value.dtype.kind in "biu"):
            raise SignatureError(f"argument {index} must hold real numbers; got {value.dtype}")
        if hasattr(value, "shape") and not isinstance(value, (np.ndarray, np.generic)):
            raise SignatureError(f"argument {index} must be a NumPy array; got {type(value).__name__}")
        if isinstance(value, np.ndarray) and not value.dtype.isnative:
            values[index] = value.astype(value.dtype.newbyteorder("="))
    floating = [index for index, value in enumerate(values) if is_float(value)]
    wanted = floating if wrt is None else [wrt] if isinstance(wrt, (int, str)) else list(wrt)
    if any(index not in floating for index in wanted):
        raise UsageError(f"wrt must be among {floating}, the positions of the floating arrays; got {wrt!r}")
    for index in floating if dtype else ():
        values[index] = values[index].astype(numpy_dtype(str(dtype)))

    compute = max((values[index].dtype.name for index in floating), key=epsilon, default="float64")
    accuracy = _accuracy(compute, [values[index] for index in floating])
    named = {f"argument {index}": value for index, value in enumerate(values)}
    return Call(named, wrt=tuple(f"argument {index}" for index in dict.fromkeys(wanted)), accuracy=accuracy)


def _accuracy(compute: str, arguments: Iterable[np.ndarray]) -> Accuracy:
    longest = max((array.size for array in arguments if is_float(array)), default=1)
    # Sums of half-precision numbers are kept in float32.
    return Accuracy(compute, longest, _STEPS) if compute in ("float32", "float64") else Accuracy(compute)


def _expect(
    outcome: Outcome,
    adapter: Framework,
    reference: Callable,
    call: Call,
    order: int,
    seed: int,
    tolerance: Tolerance,
) -> Expectation | None:
    """The reference's answers. What it raises, or cannot give, is put on `outcome`."""
    try:
        outputs = adapter.run(reference, call)
    except Exception as error:
        record_error(outcome, "output", error, "the reference ")
        return None
    if any(part.dtype.kind == "c" for part in outputs):
        raise SignatureError("complex results are not supported; return their real and imaginary parts")
    finest = min((part.dtype.name for part in outputs if is_float(part)), key=epsilon, default="float64")
    if epsilon(finest) > epsilon(call.accuracy.compute):
        # A reference that narrows its result rounds its derivatives as much.
        call = replace(call, accuracy=_accuracy(finest, call.arrays.values()))
    rows = sum(part.size for part in outputs if is_float(part))
    dense = (
        rows <= _MOST_ROWS and rows * max(rows, sum(call.arrays[n].size for n in call.wrt)) <= _MOST_ENTRIES
    )
    request = make_request(replace(call, dense=dense), outputs, order, np.random.default_rng(seed))
    base = observe(adapter, reference, call, request)
    for kind, failure in base.errors.items():
        record_error(outcome, kind, failure, "the reference ")
    outcome.omitted = list(base.omitted)
    for name, value in call.args.items() if order else ():
        if not is_float(value) and any(map(is_float, _walk(value))):
            outcome.omitted.append(f"derivatives by the arrays inside {name}; pass each as an argument")
    if request.order and call.wrt and not dense:
        outcome.omitted.append(
            f"the dense Jacobian of {rows:,} outputs, which is too large; pass smaller arguments"
        )
    if tolerance.rtol is None and tolerance.atol is None:
        _allow_for_conditioning(
            base, [observe(adapter, reference, _nudged(call, s), request) for s in (1, -1)], call, request
        )
    return Expectation(call, request, base)


def _nudged(call: Call, sign: int) -> Call:
    """Every floating argument moved by about one rounding."""
    factor = 1 + sign * epsilon(call.accuracy.compute)
    with np.errstate(over="ignore"):
        moved = {
            n: np.asarray(a.astype(np.float64) * factor).astype(a.dtype)
            for n, a in call.arrays.items()
            if is_float(a)
        }
    return call.with_arrays(moved)


def _allow_for_conditioning(
    base: Observation, nudged: Sequence[Observation], call: Call, request: Request
) -> None:
    """Adds to the limit what rounding the arguments alone does to the reference's own answers."""
    eps = epsilon(call.accuracy.compute)
    size = max((largest(array) for array in call.arrays.values() if is_float(array)), default=0.0)
    for probe, value in base.values.items():
        if not (
            is_float(value)
            and value.size
            and all(np.shape(n.values.get(probe, [])) == value.shape for n in nudged)
        ):
            continue
        with np.errstate(invalid="ignore"):
            # At a tie or a kink one direction jumps. The other one says what rounding does.
            effect = np.minimum(
                *(finite_magnitudes(n.values.get(probe, value) - value.astype(float)) for n in nudged)
            )
        # The cap keeps a reference that is random, or chaotic, from excusing everything.
        cap = (
            sqrt(eps) * (finite_magnitudes(value) + finite_magnitudes(value).mean())
            + call.accuracy.relative * size
        )
        allowance = np.minimum(_SENSITIVITIES * (effect + effect.mean()), cap)
        if probe.argument:
            # A derivative that should be 0 comes out as rounding noise, on the scale of result over argument.
            # Large arguments do not lessen it: they saturate, and the slope is a difference, as in 1 - tanh².
            slope = max(map(largest, base.outputs)) / min(largest(call.arrays[probe.argument]) or 1.0, 1.0)
            passes = 2 if probe.kind == "second" else 1
            allowance = allowance + 4 * passes * eps * min(slope, 1.0)
        base.uncertainty[probe] = base.uncertainty.get(probe, 0.0) + allowance


def _with_dtypes(expectation: Expectation, seen: Observation) -> Expectation:
    """A result narrower than both the reference's and the arguments would otherwise widen its own limit."""
    eps = epsilon(expectation.call.accuracy.compute)
    dtypes = tuple(
        right.dtype.name
        if np.iscomplexobj(got)
        or (is_float(right) and epsilon(got.dtype.name) > max(eps, epsilon(right.dtype.name)))
        else None
        for right, got in zip(expectation.base.outputs, seen.outputs, strict=False)
    )
    return replace(expectation, call=replace(expectation.call, result_dtypes=dtypes))
