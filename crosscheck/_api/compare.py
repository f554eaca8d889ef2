"""`compare`: any two functions, in any two frameworks."""

from collections.abc import Callable, Sequence
from typing import Any

from crosscheck._cases.case import check_seed
from crosscheck._core.dtypes import dtype_name
from crosscheck._core.errors import SignatureError, UsageError
from crosscheck._core.loading import name_of
from crosscheck._core.probe import check_order
from crosscheck._engine.arguments import Arguments, Passing
from crosscheck._engine.comparison import Comparison, Side
from crosscheck._engine.models import uncompared_parameters
from crosscheck._engine.passing import settled
from crosscheck._frameworks import find_framework
from crosscheck._judge.limits import Tolerance
from crosscheck._report.grouping import counted
from crosscheck._report.report import Report
from crosscheck._triage.parameters import with_parameters_named
from gridtruth.dtypes import FLOATS


def compare(
    reference: Callable,
    port: Callable,
    *args: Any,
    frameworks: tuple[str, str] = ("jax", "torch"),
    device: str | tuple[str, str] = "cpu",
    dtypes: Sequence[Any] | None = None,
    wrt: Sequence[int | str | tuple] | int | str | None = None,
    order: int = 1,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
) -> Report:
    """Compares the outputs, gradients and full Jacobians of two functions on the same arguments.

    Args:
        reference, port: functions that return an array, or tuples, lists and dicts of arrays.
        args: arrays of any framework, or dicts, lists and tuples of them, nested to any depth. Each function
            gets every array in its own framework, and other values as they are. A function that needs a
            container unconverted gets it so, and the report says that its derivatives were not taken.
        frameworks: of the reference and of the port.
        device: the port's, with the reference on the CPU; or one for each.
        dtypes: types to convert the floating arguments to, one run each; by default they stay as they are.
        wrt: what to differentiate with respect to; by default all floating arrays. Each item is the position
            of an argument, or the path of a leaf or of a branch, as in `"encoder.conv1"`.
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
    arguments, names = Arguments(args, wrt), _dtypes(dtypes)
    devices = device if isinstance(device, (tuple, list)) else ("cpu", device)
    right, tested = (
        Side(function, name, str(place), find_framework(name).adapter(place))
        for function, name, place in zip((reference, port), frameworks, devices, strict=True)
    )
    outcomes, notes, unconverted = [], list[str](), set[int]()
    for dtype in names:
        comparison, compared = settled(
            Comparison(
                sides=(right, tested),
                arguments=arguments,
                passing=Passing(),
                dtype=dtype,
                order=order,
                seed=seed,
                tolerance=tolerance,
            )
        )
        outcomes.append(with_parameters_named(comparison, compared))
        notes += comparison.passing.notes
        unconverted.update(*comparison.passing.unconverted)
    notes += [
        f"derivatives with respect to {name}, which is not a real array, nor a dict, list or tuple of them"
        for name in arguments.opaque
    ]
    # A Keras model makes its parameters at its first call, so they are looked for last.
    users = {"the reference's": reference, "the port's": port, "the argument": args}
    notes += [line for who, user in users.items() for line in uncompared_parameters(user, who)]
    lost = [f"argument {p}" for p in sorted(unconverted) if order and arguments.inside(p, arguments.wrt)]
    against = f"{name_of(reference)} in {right.framework} on {right.device}"
    return Report(
        f"crosscheck compare: {comparison.title} against {against}",
        outcomes,
        inputs=[_contents(arguments, position) for position in arguments.containers],
        not_checked=list(dict.fromkeys(notes)) if order else [],
        settings={"frameworks": list(frameworks), "order": order, "seed": seed},
        remarks=[f"No derivatives were taken with respect to {' and '.join(lost)}"] if lost else [],
    )


def _contents(arguments: Arguments, position: int) -> str:
    sizes = [leaf.array.size for leaf in arguments.leaves.values() if leaf.position == position]
    return f"argument {position}: {counted(sum(sizes), 'number')} in {counted(len(sizes), 'array')}"


def _dtypes(dtypes: Any) -> list[str | None]:
    if dtypes is None:
        return [None]
    names = [dtype_name(dtype) for dtype in (dtypes if isinstance(dtypes, (tuple, list)) else [dtypes])]
    if not names or any(name not in FLOATS for name in names):
        raise UsageError(f"dtypes must be among {', '.join(FLOATS)}; got {dtypes!r}")
    return list(dict.fromkeys(names))
