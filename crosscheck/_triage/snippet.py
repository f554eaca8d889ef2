"""A failure as a few lines of Python that need only the user's function and its framework."""

import keyword
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from crosscheck._cases.case import Case
from crosscheck._core.call import Call
from crosscheck._core.loading import name_of
from crosscheck._core.memory import REPEATING
from crosscheck._engine.user_function import TIMEOUT, UserFunction
from crosscheck._frameworks import NUMPY
from crosscheck._frameworks.base import Dialect
from crosscheck._judge.findings import CRASH, SIDE_EFFECT
from crosscheck._triage.shrink import Failing

_MOST_NUMBERS = 300
# What a snippet binds before it calls the function.
_OWN_NAMES = ("port", "reference", "weights")


def write_snippet(user: UserFunction, case: Case, failing: Failing | None) -> str:
    name, source = _reference(user.function, user.target)
    if name in _OWN_NAMES or name in case.operation.positional or (failing and name in failing.call.arrays):
        name, source = "checked", f"{source}\nchecked = {name}"
    if failing is None or _needs_the_harness(user, failing):
        return _as_check(user, failing.case if failing else case, name, source)
    call, mismatch = user.as_passed(failing.call), failing.mismatch
    kind = (
        "output"
        if user.order == 0
        else "other"
        if mismatch.raised and mismatch.kind != "output"
        else mismatch.kind
    )
    plain = kind == "output" or (kind in ("gradient", "jacobian") and user.framework.dialect.gradient)
    dialect = (user.framework if plain else NUMPY).dialect

    def literal(array: np.ndarray) -> str:
        values = re.sub(r"\b(nan|inf)\b", r'float("\1")', repr(array.tolist()))
        device = f", device={user.device!r}" if user.device != "cpu" else ""
        return dialect.array.format(values=values, dtype=array.dtype.name, device=device)

    lines = [dialect.imports.format(wide=call.accuracy.compute == "float64"), source, ""]
    for position, (argument, array) in enumerate(call.arrays.items()):
        lines.append(f"{argument} = {literal(array)}")
        if dialect.strided and (placement := call.memory.place(array, position)):
            lines.append(dialect.strided.format(name=argument, **placement._asdict()))
    if not plain:
        arrays = ", ".join(call.arrays)
        right = _expression(f"ref_jax.{case.name}", failing.call)
        options = f'frameworks=("jax", {user.framework.name!r}), device={user.device!r}, order={user.order}'
        wrt = None if user.wrt is None else [list(call.arrays).index(a) for a in call.differentiable]
        options += _keywords(wrt=wrt, **vars(user.tolerance))
        lines += [
            f"reference = lambda {arrays}: {right}",
            f"port = lambda {arrays}: {_expression(name, call)}",
        ]
        lines.append(f"crosscheck.compare(reference, port, {arrays}, {options}).raise_if_failed()")
        return "\n".join(["import crosscheck\nimport ref_jax", *lines])
    return "\n".join([*lines, *_assertion(failing, _expression(name, call), dialect, literal)])


def _needs_the_harness(user: UserFunction, failing: Failing) -> bool:
    """Whether it takes more to show the failure than one plain call on a few numbers."""
    call, mismatch = failing.call, failing.mismatch
    is_derivative = mismatch.kind != "output" and user.order > 0
    # A cotangent has the image's layout, and NumPy's slices run backwards.
    in_memory = call.memory.layout in REPEATING or (
        call.memory.layout != "contiguous"
        and (is_derivative or (user.framework is NUMPY and call.memory.layout == "sliced"))
    )
    return bool(
        failing.case.operation.align
        or call.window
        or not 0 < min(array.size for array in call.arrays.values()) <= _count(call) <= _MOST_NUMBERS
        or mismatch.way
        or mismatch.cause == SIDE_EFFECT
        or (mismatch.cause == CRASH and is_derivative)
        or ((call.varied or call.concurrent) and not mismatch.raised)
        or in_memory
        or (user.backward and is_derivative)
    )


def _as_check(user: UserFunction, case: Case, name: str, source: str) -> str:
    options = f"like={case.name!r}, framework={user.framework.name!r}, device={user.device!r}"
    options += f", order={user.order}, seed={case.seed}, cases=[{case.id!r}]"
    options += _keywords(wrt=user.wrt, **vars(user.tolerance), only=user.only or None)
    options += f", kinks={user.kinks!r}" * (user.kinks != "exact") + f", timeout={user.timeout!r}" * (
        user.timeout != TIMEOUT
    )
    if user.backward_target:
        options += f", backward={user.backward_target!r}"
    elif user.backward:
        backward, binding = _reference(user.backward, None, "backward")
        options, source = f"{options}, backward={backward}", f"{source}\n{binding}"
    return f"import crosscheck\n{source}\n\ncrosscheck.check({name}, {options}).raise_if_failed()"


def _assertion(
    failing: Failing, result: str, dialect: Dialect, literal: Callable[[np.ndarray], str]
) -> list[str]:
    mismatch, request = failing.mismatch, failing.request
    if mismatch.probe is None or mismatch.index is None:
        dtype = next(iter(failing.call.result_dtypes), None)
        claims = {
            "wrong shape": f"assert tuple(result.shape) == {request.shapes[0]}, result.shape",
            "wrong dtype": f"assert {dtype!r} in str(result.dtype), result.dtype",
        }
        return [
            f"result = {result}",
            claims.get(mismatch.cause, "result.shape  # the result must be an array"),
        ]

    probe, index = mismatch.probe, mismatch.index
    result += f"[{probe.part}]" if len(request.shapes) > 1 else ""
    lines, subject = [f"result = {result}"], "result"
    if probe.kind != "output":
        cotangent, rank = np.asarray(request.cotangents[probe.part]), len(request.shapes[probe.part])
        lines, subject = [], "gradient"
        if probe.kind == "jacobian":
            loss, index = f"{result}{list(index[:rank]) or ''}", index[rank:]
        else:
            like = failing.call.arrays[probe.argument]
            lines.append(f"weights = {literal(cotangent.astype(like.dtype))}")
            loss = dialect.total.format(array=f"{result} * weights")
        lines.append(str(dialect.gradient).format(name=probe.argument, loss=loss))
    expected = float(mismatch.expected or 0)
    claim = (
        f"abs(actual - {expected!r}) <= {mismatch.limit:.2g}"
        if np.isfinite(expected)
        else f"str(actual) == '{expected}'"
    )
    lines.append(f"actual = float({subject}{list(index) or ''})")
    return [*lines, f"assert {claim.replace('- -', '+ ')}, actual  # it is {mismatch.actual!r}"]


def _keywords(**options: Any) -> str:
    return "".join(f", {name}={value!r}" for name, value in options.items() if value is not None)


def _count(call: Call) -> int:
    return sum(array.size for array in call.arrays.values())


def _expression(function: str, call: Call) -> str:
    shown = {name: name if name in call.arrays else repr(value) for name, value in call.arguments.items()}
    words = [*(shown[name] for name in call.args), *(f"{name}={shown[name]}" for name in call.kwargs)]
    return f"{function}({', '.join(words)})"


def _reference(function: Callable, target: str | None, role: str = "function") -> tuple[str, str]:
    """A name for the function, and the source that binds it."""
    name = name_of(function)
    name = name if name.isidentifier() and not keyword.iskeyword(name) else role
    if target is not None:
        return name, f"from crosscheck import load\n\n{name} = load({target!r})"
    module = getattr(function, "__module__", None)
    if module not in (None, "__main__") and getattr(sys.modules.get(str(module)), name, None) is function:
        return name, f"from {module} import {name}"
    return name, f"# `{name}` is the {role} that was checked"
