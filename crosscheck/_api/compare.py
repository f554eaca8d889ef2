"""`compare`: any two functions, in any two frameworks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crosscheck._cases.case import check_seed
from crosscheck._core.call import Call
from crosscheck._core.dtypes import dtype_name, epsilon, is_float, numpy_dtype
from crosscheck._core.errors import SignatureError, UsageError
from crosscheck._core.loading import name_of
from crosscheck._core.probe import check_order
from crosscheck._engine.models import uncompared_parameters
from crosscheck._engine.pipeline import Label, conclude, examine
from crosscheck._engine.reference import Port, StructureRecorder, expect, without_nans
from crosscheck._frameworks import find_framework
from crosscheck._judge.conditioning import unknown_accuracy
from crosscheck._judge.judge import Judge
from crosscheck._judge.limits import Tolerance
from crosscheck._report.report import Report
from gridtruth.dtypes import FLOATS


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
        wrt: the positions of the arguments to differentiate with respect to; by default all floating arrays.
        order: 0 for values, 1 to add gradients and Jacobians, 2 to add forward mode and second derivatives.
        rtol, atol: a limit of `atol + rtol * abs(expected)` in place of the derived one.
        seed: of the directions that derivatives are taken along.

    Returns:
        A `Report`, which is true if it passed. Print it for the worst element of each failure.

    Example:
        >>> import crosscheck, jax, torch
        >>> import numpy as np
        >>> x = np.linspace(-3, 3, 7)
        >>> crosscheck.compare(jax.nn.softplus, torch.nn.functional.softplus, x).passed
        True
    """
    if not callable(reference) or not callable(port):
        raise SignatureError("reference and port must be functions, followed by their arguments")
    if isinstance(frameworks, str) or len(frameworks) != 2:
        raise UsageError(f"frameworks must be two names, as in ('jax', 'torch'); got {frameworks!r}")
    order, seed, tolerance = check_order(order), check_seed(seed), Tolerance(rtol, atol)
    calls = [_call(args, wrt, dtype) for dtype in _dtypes(dtypes)]
    devices = device if isinstance(device, (tuple, list)) else ("cpu", device)
    right, tested = (
        find_framework(name).adapter(place) for name, place in zip(frameworks, devices, strict=True)
    )
    title, outcomes = f"{name_of(port)} in {frameworks[1]}", []
    for call in calls:
        label = Label(call.accuracy.compute, name_of(reference), {"dtype": call.accuracy.compute})
        recorded = StructureRecorder(reference)
        expectation, findings = expect(right, recorded, call, order=order, seed=seed, tolerance=tolerance)
        subject = Port(
            title=title,
            device=str(devices[1]),
            adapter=tested,
            function=StructureRecorder(port),
            reference=recorded,
            expected=expectation.answers.outputs if expectation else [],
            of_reference=findings,
        )
        if expectation:
            outcome = examine(label, subject, expectation, Judge(tolerance=tolerance, infers_dtypes=True))
            outcomes.append(without_nans(outcome, expectation.answers))
        else:
            outcomes.append(conclude(label, subject, findings))
    # A Keras model makes its parameters at its first call, so they are looked for last.
    users = {"the reference's": reference, "the port's": port, "the argument": args} if order else {}
    parameters = [line for who, user in users.items() for line in uncompared_parameters(user, who)]
    return Report(
        f"crosscheck compare: {title} against {name_of(reference)} in {frameworks[0]} on {devices[0]}",
        outcomes,
        not_checked=parameters,
        settings={"frameworks": list(frameworks), "order": order, "seed": seed},
    )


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
    accuracy = unknown_accuracy(compute, [values[index] for index in floating])
    named = {f"argument {index}": value for index, value in enumerate(values)}
    return Call(named, wrt=tuple(f"argument {index}" for index in dict.fromkeys(wanted)), accuracy=accuracy)
