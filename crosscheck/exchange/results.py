"""Judges a file of results that a port wrote for an exported file of cases."""

from collections import Counter
from collections.abc import Callable
from os import PathLike
from typing import Any

import numpy as np

from crosscheck import oracle
from crosscheck.call import Call
from crosscheck.cases.case import Case, parse_id
from crosscheck.comparison import Judge
from crosscheck.dtypes import epsilon, numpy_dtype
from crosscheck.errors import UsageError
from crosscheck.exchange import container
from crosscheck.exchange.exporting import FIELDS, expected_probes, stored_dtype
from crosscheck.files import jsonable
from crosscheck.oracle import Expectation
from crosscheck.probes import Observation, Probe, check_order
from crosscheck.report.model import Report
from crosscheck.report.outcome import Mismatch, Outcome
from crosscheck.tolerance import Tolerance
from gridtruth.dtypes import FLOATS


def check_results(
    results: str | PathLike[str],
    cases: str | PathLike[str],
    *,
    rtol: float | None = None,
    atol: float | None = None,
    progress: Callable[[int, int, str], None] = lambda *_: None,
) -> Report:
    """`check` for a port that ran elsewhere: `cases` is what `export` wrote, `results` what the port did."""
    tolerance = Tolerance(rtol, atol)
    given, exported = container.read(results, container.RESULTS), container.read(cases, container.CASES)
    rebuilt = [remake(entry, exported.get("seed", 0), cases) for entry in exported["cases"]]
    answers = {entry["id"]: entry for entry in given["cases"]}
    known = {case.id for case, _ in rebuilt}
    for name, count in Counter(entry["id"] for entry in given["cases"]).items():
        if count > 1 or name not in known:
            raise UsageError(
                f"{results}: case {name!r} " + ("comes twice" if count > 1 else f"is not in {cases}")
            )

    subject, device = str(given.get("name") or results), str(given.get("device") or "an unnamed device")
    outcomes = []
    for (case, _), expectation in zip(
        rebuilt, oracle.expect_all(rebuilt, check_order(exported.get("order", 1))), strict=True
    ):
        outcome, answer = Outcome(case.id, case.name, case.options, subject, device), answers.get(case.id)
        if answer is None:
            reason = 'the file has no entry for it; to leave a case out, give it "unsupported"'
            outcome.mismatches.append(Mismatch("no result", reason))
        elif answer.get("unsupported"):
            outcome.unsupported.append(str(answer["unsupported"]))
        else:
            seen = _observation(answer, expectation, f"{results}: case {case.id!r}")
            if wrong := _wrong_shapes(seen, expectation):
                outcome.mismatches += wrong
            else:
                Judge(tolerance, case.operation.align, widens=True).judge(outcome, expectation, seen)
        outcomes.append(outcome)
        progress(len(outcomes), len(rebuilt), case.id)
    return Report(f"crosscheck check: {results} against {cases}", outcomes)


def remake(entry: dict[str, Any], seed: int, path: str | PathLike[str]) -> tuple[Case, Call]:
    """The case itself, which knows more than its file: either side of each kink, and each point's place."""
    case = parse_id(entry["id"].partition("@")[0], seed)
    call, stored = case.call(), entry.get("arguments")
    found: dict[str, Any] = stored if isinstance(stored, dict) else {}
    for name, made in call.arguments.items():
        if not _is_same(found.get(name), made):
            raise UsageError(
                f"{path}: {name} of case {case.id!r} is not what this gridtruth makes. The file was "
                "changed, or comes from another version; export it again"
            )
    return case, call.with_arrays({name: found[name].astype(a.dtype) for name, a in call.arrays.items()})


def _is_same(stored: Any, made: Any) -> bool:
    """Up to rounding, since a sine may round another way on the machine that exported it."""
    if not isinstance(made, np.ndarray):
        return jsonable(stored) == jsonable(made)
    if not isinstance(stored, np.ndarray) or stored.shape != made.shape:
        return False
    rounding = 4 * epsilon(made.dtype.name)
    return np.allclose(stored, made.astype(np.float64), rounding, rounding, equal_nan=True)


def _observation(answer: dict[str, Any], expectation: Expectation, where: str) -> Observation:
    seen, wanted = Observation(), expected_probes(expectation)
    for kind, field in FIELDS.items():
        items = answer.get(field) or []
        if not isinstance(items, list) or not all(
            isinstance(i, dict) and isinstance(i.get("value"), np.ndarray) for i in items
        ):
            raise UsageError(
                f'{where}: "{field}" must be a list of objects whose "value" has a "shape" and "data"'
            )
        for item in items:
            probe = Probe(kind, item.get("by", ""), item.get("part", 0))
            if probe not in wanted:
                asked = ", ".join(probe.describe(2) for probe in wanted)
                raise UsageError(f"{where} gives the {probe.describe(2)}, but the export asks for: {asked}")
            if probe in seen.values:
                raise UsageError(f"{where} gives the {probe.describe(2)} twice")
            seen.values[probe] = _as_stored(item["value"], stored_dtype(probe, expectation))
    outputs = [probe for probe in wanted if probe.kind == "output"]
    if any(probe not in seen.values for probe in outputs):
        raise UsageError(f'{where} needs {len(outputs)} "outputs", or "unsupported"')
    seen.outputs = [seen.values[probe] for probe in outputs]
    seen.omitted = [f"no {probe.describe()} in the results" for probe in wanted if probe not in seen.values]
    return seen


def _as_stored(value: np.ndarray, dtype: str) -> np.ndarray:
    """Numbers take the case's type, unless that would round a wrong integer to a right one."""
    with np.errstate(invalid="ignore", over="ignore"):
        converted = value.astype(numpy_dtype(dtype))
    return converted if dtype in FLOATS or np.array_equal(converted, value) else value


def _wrong_shapes(seen: Observation, expectation: Expectation) -> list[Mismatch]:
    return [
        Mismatch("wrong shape", f"the {probe.describe()} has shape {value.shape}; expected shape {shape}")
        for probe, value in seen.values.items()
        if value.shape != (shape := expectation.base.values[probe].shape)
    ]
