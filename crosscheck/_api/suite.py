"""`check` inside other people's test suites."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from inspect import signature
from typing import Any

from crosscheck._api.check import check
from crosscheck._cases.case import Case, Only
from crosscheck._cases.selection import select_cases
from crosscheck._core.errors import UsageError
from crosscheck._engine.user_function import UserFunction
from crosscheck._frameworks import find_framework
from crosscheck._judge.limits import Tolerance
from crosscheck._report.grouping import group_failures
from crosscheck._report.report import Report
from crosscheck._triage.investigation import MOST_DIAGNOSED, investigate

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
    """`check` as one pytest test per case. A case in which `fn` raises `NotImplementedError` is skipped.

    Args:
        fn, like, framework, level, only, device, dtypes, wrt, order, rtol, atol, channels_last, seed, cases:
            as in `check`.
        known_failures: patterns of ids, such as `"bicubic*border"`, or a dict from those to reasons. The
            cases that match are expected to fail.

    Returns:
        A test function. Bind it to a name that starts with `test`, at the top of a test file.

    Example:
        >>> import crosscheck
        >>> import torch.nn.functional as F
        >>> test_grid_sample = crosscheck.suite(F.grid_sample, like="grid_sample", framework="torch")
    """
    import pytest

    chosen = select_cases(
        like,
        level=level,
        only=only,
        dtypes=dtypes,
        channels_last=channels_last,
        seed=seed,
        framework=find_framework(framework),
        cases=cases,
    )
    reasons = _known(chosen, known_failures)
    base = UserFunction.of(
        fn,
        framework=framework,
        device=device,
        level=level,
        order=order,
        wrt=wrt,
        tolerance=Tolerance(rtol, atol),
    )
    base.verify(chosen[0])
    on_device = cache(lambda device: replace(base, device=device))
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
        user = on_device(pytestconfig.getoption("crosscheck_device", None) or base.device)
        (outcome,) = user.outcomes([case])
        if outcome.status == "unsupported":
            pytest.skip("; ".join(outcome.unsupported) or "nothing to compare")
        failures = group_failures([outcome])
        for rank, failure in enumerate(failures if case.id not in reasons else ()):
            failures[rank] = investigate(user, failure, seed, diagnosed=len(investigated) < MOST_DIAGNOSED)
            investigated.append(case.id)
        if failures:
            pytest.fail("\n\n".join(map(str, failures)), pytrace=False)

    return test


def assert_matches(
    fn: Callable | str, *, like: str, framework: str, known_failures: KnownFailures = (), **options: Any
) -> Report:
    """`check`, raising an `AssertionError` with the report unless it passes. It serves `unittest`.

    Args:
        fn, like, framework: as in `check`.
        known_failures: patterns of ids, as in `suite`. The cases that match are left out.
        **options: any other options of `check`.

    Returns:
        The `Report`, which has passed.
    """
    __tracebackhide__ = True
    if known_failures:
        selecting = {name: options[name] for name in signature(select_cases).parameters if name in options}
        cases = select_cases(like, framework=find_framework(framework), **selecting)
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
