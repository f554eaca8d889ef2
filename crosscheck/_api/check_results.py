"""Judges a file of results that a port wrote for an exported file of cases."""

from collections import Counter
from os import PathLike
from pathlib import Path

from crosscheck._cases.case import check_kinks, parse_id
from crosscheck._core import documents
from crosscheck._core.errors import UsageError
from crosscheck._core.probe import check_order
from crosscheck._core.process import Progress
from crosscheck._core.text import label
from crosscheck._engine.exported import read_case
from crosscheck._engine.pipeline import Label, examine
from crosscheck._engine.results_file import StoredResult, unknown_keys
from crosscheck._judge.judge import Judge
from crosscheck._judge.limits import Tolerance
from crosscheck._operations import find_operation
from crosscheck._report.report import Report


def check_results(
    results: str | PathLike[str],
    cases: str | PathLike[str],
    *,
    rtol: float | None = None,
    atol: float | None = None,
    progress: Progress = lambda *_: None,
) -> Report:
    """`check` for a port that ran elsewhere. docs/formats.md defines the two files.

    Args:
        results: the path of the file that the port wrote.
        cases: the path of the file that `export` wrote, in this release or an earlier one.
        rtol, atol: a limit of `atol + rtol * abs(expected)` in place of the derived one.
        progress: called with the number of cases done, their total and the last one's id.

    Returns:
        A `Report`, which is true if it passed. A case that the results lack is a failure.

    Raises:
        UsageError: if a file is damaged, or the two do not belong together.
    """
    tolerance = Tolerance(rtol, atol)
    given, exported = documents.read(results, documents.RESULTS), documents.read(cases, documents.CASES)
    operation, order = find_operation(exported.get("operation", "")), check_order(exported.get("order", 1))
    kinks = check_kinks(exported.get("kinks", "exact"))
    answers = {entry["id"]: entry for entry in given["cases"]}
    known = {entry["id"] for entry in exported["cases"]}
    for name, count in Counter(entry["id"] for entry in given["cases"]).items():
        if count > 1 or name not in known:
            raise UsageError(
                f"{results}: case {name!r} " + ("comes twice" if count > 1 else f"is not in {cases}")
            )

    title = label(str(given.get("name") or Path(results).name))
    device = label(str(given.get("device") or "an unnamed device"))
    outcomes, judge = [], Judge(tolerance=tolerance, align=operation.align, widens=True)
    for entry in exported["cases"]:
        case = entry["id"]
        expectation = read_case(operation, entry, order, f"{cases}: case {case!r}", either=kinks == "either")
        where = f"{results}: case {case!r}"
        subject = StoredResult(
            title=title, device=device, answer=answers.get(case), expectation=expectation, where=where
        )
        outcomes.append(examine(_label(case, operation.name), subject, expectation, judge))
        progress(len(outcomes), len(exported["cases"]), case)
    return Report(
        f"crosscheck check: {results} against {cases}",
        outcomes,
        settings={"like": operation.name, "kinks": kinks},
        remarks=unknown_keys(given),
    )


def _label(case: str, operation: str) -> Label:
    """The options serve only to group failures, so an id that means nothing here does no harm."""
    try:
        return Label.of(parse_id(case))._replace(case=case, operation=operation)
    except UsageError:
        return Label(case, operation, {})
