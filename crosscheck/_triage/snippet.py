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
from crosscheck._engine.user_function import UserFunction
from crosscheck._frameworks import NUMPY
from crosscheck._frameworks.base import Dialect
from crosscheck._triage.shrink import Failing

_MOST_NUMBERS = 300
# What a snippet binds before it calls the function.
_OWN_NAMES = ("port", "reference", "weights")


def write_snippet(user: UserFunction, case: Case, failing: Failing | None) -> str:
    name, source = _reference(user.function, user.target)
    if name in _OWN_NAMES or name in case.call().arrays:
        name, source = "checked", f"{source}\nchecked = {name}"
    if failing is None or case.operation.align or _count(failing.expectation.call) > _MOST_NUMBERS:
        options = f"like={case.name!r}, framework={user.framework.name!r}, device={user.device!r}"
        options += f", order={user.order}, seed={case.seed}, cases=[{case.id!r}]"
        options += _keywords(wrt=user.wrt, **vars(user.tolerance))
        return f"import crosscheck\n{source}\n\ncrosscheck.check({name}, {options}).raise_if_failed()"
    call, mismatch = user.as_passed(failing.expectation.call), failing.mismatch
    kind = "other" if mismatch.raised and mismatch.kind != "output" else mismatch.kind
    plain = kind == "output" or (kind in ("gradient", "jacobian") and user.framework.dialect.gradient)
    dialect = (user.framework if plain else NUMPY).dialect

    def literal(array: np.ndarray) -> str:
        values = re.sub(r"\b(nan|inf)\b", r'float("\1")', repr(array.tolist()))
        device = f", device={user.device!r}" if user.device != "cpu" else ""
        return dialect.array.format(values=values, dtype=array.dtype.name, device=device)

    lines = [dialect.imports.format(wide=call.accuracy.compute == "float64"), source, ""]
    for argument, array in call.arrays.items():
        lines.append(f"{argument} = {literal(array)}")
        if call.strides in dialect.strides:
            backwards = tuple(reversed(range(array.ndim)))
            lines.append(dialect.strides[call.strides].format(name=argument, backwards=backwards))
    if not plain:
        arrays = ", ".join(call.arrays)
        right = _expression(f"ref_jax.{case.name}", failing.expectation.call)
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


def _assertion(
    failing: Failing, result: str, dialect: Dialect, literal: Callable[[np.ndarray], str]
) -> list[str]:
    mismatch, request = failing.mismatch, failing.expectation.request
    if mismatch.probe is None or mismatch.index is None:
        dtype = next(iter(failing.expectation.call.result_dtypes), None)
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
            like = failing.expectation.call.arrays[probe.argument]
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


def _reference(function: Callable, target: str | None) -> tuple[str, str]:
    """A name for the function, and the source that binds it."""
    name = name_of(function)
    name = name if name.isidentifier() and not keyword.iskeyword(name) else "function"
    if target is not None:
        return name, f"from crosscheck import load\n\n{name} = load({target!r})"
    module = getattr(function, "__module__", None)
    if module not in (None, "__main__") and getattr(sys.modules.get(str(module)), name, None) is function:
        return name, f"from {module} import {name}"
    return name, f"# `{name}` is the function that was checked"
