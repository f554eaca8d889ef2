"""`check` inside other people's test suites."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from inspect import signature
from typing import Any

from crosscheck.cases.case import Case, Only
from crosscheck.cases.selection import select_cases
from crosscheck.checker import Checker
from crosscheck.checking import check
from crosscheck.errors import UsageError
from crosscheck.investigation import MOST_DIAGNOSED, investigate
from crosscheck.report.model import Report
from crosscheck.tolerance import Tolerance

KnownFailures = Mapping[str, str] | Sequence[str]
__unittest = True  # keeps these frames out of unittest's tracebacks


def suite(
    fn: Callable | str,
    *,
    like: str,
    framework: str,
    level: str = "core",
    only: Only | None = None,
    device: str = "cpu",
    dtypes: Sequence[Any] | None = None,
    wrt: Sequence[str | int] | None = None,
    order: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    channels_last: bool = False,
    seed: int = 0,
    cases: Sequence[str] = (),
    known_failures: KnownFailures = (),
) -> Callable:
    """`check` as one pytest test per case. Bind the result to a name that starts with `test`.

    `known_failures` holds patterns of ids, such as `"bicubic*border"`, or maps them to reasons. Those cases
    are expected to fail. A case in which `fn` raises `NotImplementedError` is skipped.
    """
    import pytest

    chosen = select_cases(like, level, only, dtypes, channels_last, seed, framework, cases)
    reasons = _known(chosen, known_failures)
    base = Checker.of(fn, framework, device, level, order, wrt, Tolerance(rtol, atol))
    base.verify(chosen[0])
    checker_on = cache(lambda device: replace(base, device=device))
    investigated: list[str] = []

    def marks(case: Case) -> list:
        return (
            [pytest.mark.xfail(reason=reasons[case.id], raises=pytest.fail.Exception)]
            if case.id in reasons
            else []
        )

    @pytest.mark.parametrize(
        "case", [pytest.param(c, id=c.id.partition("-")[2], marks=marks(c)) for c in chosen]
    )
    def test(case: Case, pytestconfig: Any) -> None:
        checker = checker_on(pytestconfig.getoption("crosscheck_device", None) or base.device)
        outcome = checker.outcome(case)
        if outcome.status == "unsupported":
            pytest.skip("; ".join(outcome.unsupported) or "nothing to compare")
        failures = Report(case.id, [outcome]).failures
        for failure in failures if case.id not in reasons else ():
            investigate(checker, failure, seed, diagnosed=len(investigated) < MOST_DIAGNOSED)
            investigated.append(case.id)
        if failures:
            pytest.fail("\n\n".join(map(str, failures)), pytrace=False)

    return test


def assert_matches(
    fn: Callable | str, *, like: str, framework: str, known_failures: KnownFailures = (), **options: Any
) -> Report:
    """`check`, raising an `AssertionError` with the report unless it passes. Known failures are left out."""
    __tracebackhide__ = True
    if known_failures:
        selecting = {name: options[name] for name in signature(select_cases).parameters if name in options}
        cases = select_cases(like, framework=framework, **selecting)
        known = _known(cases, known_failures)
        options["cases"] = [case.id for case in cases if case.id not in known]
        if not options["cases"]:
            raise UsageError("known_failures leaves no case to check")
    report = check(fn, like=like, framework=framework, **options)
    report.raise_if_failed()
    return report


def _known(cases: Sequence[Case], patterns: KnownFailures) -> dict[str, str]:
    """The reason for each case whose id holds one of the patterns."""
    patterns = [patterns] if isinstance(patterns, str) else patterns
    reasons = patterns if isinstance(patterns, Mapping) else {p: f"known failure: {p}" for p in patterns}
    return {
        case.id: why
        for pattern, why in reasons.items()
        for case in cases
        if fnmatchcase(case.id, f"*{pattern}*")
    }
