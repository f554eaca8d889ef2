"""`check` inside other people's test suites."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from inspect import signature
from itertools import chain
from typing import Any

from crosscheck._api.check import check
from crosscheck._cases.case import Case, Only
from crosscheck._cases.selection import plan_cases
from crosscheck._core.errors import UsageError
from crosscheck._engine.checking import Checking
from crosscheck._engine.user_function import TIMEOUT, UserFunction
from crosscheck._frameworks import find_framework
from crosscheck._judge.limits import Tolerance
from crosscheck._report.grouping import group_failures
from crosscheck._report.outcome import Outcome
from crosscheck._report.report import Report
from crosscheck._triage.investigation import LEAST_SECONDS, MOST_DIAGNOSED, investigate

_MOST_SHRUNK = 12  # tests of one suite
_LAST = "what_it_accepts"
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
    kinks: str = "exact",
    backward: Callable | str | None = None,
    timeout: float | None = TIMEOUT,
    isolate: bool = True,
    known_failures: KnownFailures = (),
) -> Callable:
    """`check` as one pytest test per case.

    A case is skipped if `fn` declines it, or one of its derivatives, by raising `NotImplementedError`. A last
    test, `what_it_accepts`, plans the cases again without what was declined, and fails if none is left.

    Args:
        fn, like, framework, level, only, device, dtypes, wrt, order, rtol, atol, channels_last, seed, cases:
            as in `check`.
        kinks, backward, timeout, isolate: likewise.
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

    plan = plan_cases(
        like,
        level=level,
        only=only,
        dtypes=dtypes,
        channels_last=channels_last,
        seed=seed,
        framework=find_framework(framework),
        cases=cases,
    )
    reasons = _known(plan.cases, known_failures)
    base = UserFunction.of(
        fn,
        plan,
        framework=framework,
        device=device,
        order=order,
        wrt=wrt,
        tolerance=Tolerance(rtol, atol),
        kinks=kinks,
        backward=backward,
        timeout=timeout,
        isolate=isolate,
    )
    investigated: list[str] = []

    @cache
    def on_device(device: str) -> tuple[UserFunction, Checking]:
        user = replace(base, device=device)
        user.start()
        user.find_missing_parameters()
        return user, Checking(user)

    def parameter(case: Case) -> Any:
        known = (
            [pytest.mark.xfail(reason=reasons[case.id], raises=pytest.fail.Exception)]
            if case.id in reasons
            else []
        )
        return pytest.param(case, id=case.id.partition("-")[2], marks=known)

    def require_agreement(user: UserFunction, outcomes: Sequence[Outcome]) -> None:
        failures = group_failures(outcomes)
        if failures and failures[0].example.case not in reasons:
            seconds = LEAST_SECONDS * (len(investigated) < _MOST_SHRUNK)
            failures = investigate(user, failures, seconds, diagnoses=int(len(investigated) < MOST_DIAGNOSED))
            investigated.append(failures[0].example.case)
        if failures:
            pytest.fail("\n\n".join(map(str, failures)), pytrace=False)

    @pytest.mark.parametrize("case", [*map(parameter, plan.cases), pytest.param(None, id=_LAST)])
    def test(case: Case | None, pytestconfig: Any) -> None:
        user, checking = on_device(pytestconfig.getoption("crosscheck_device", None) or base.device)
        if case is None:
            if checking.has_given_up:
                pytest.fail("cases were skipped after too many timeouts or crashes", pytrace=False)
            # It asks again, since the other tests may have run in other processes, or not at all.
            declined = [case for case in plan.cases if not checking.accepts(case)]
            further = checking.further_cases(declined) if declined else []
            known = _known(further, known_failures)
            outcomes = list(checking.outcomes([case for case in further if case.id not in known]))
            require_agreement(user, outcomes)
            accepted = (next(checking.outcomes([case])) for case in plan.cases if case not in declined)
            if not any(outcome.compared or outcome.mismatches for outcome in chain(outcomes, accepted)):
                pytest.fail("nothing was compared", pytrace=False)
            return
        (outcome,) = checking.outcomes([case])
        require_agreement(user, [outcome])
        if outcome.unsupported or outcome.status == "unsupported":
            agreed = "the values agree, but " * outcome.compared
            pytest.skip(agreed + ("; ".join(outcome.unsupported or outcome.omitted) or "nothing to compare"))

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
        selecting = {name: options[name] for name in signature(plan_cases).parameters if name in options}
        plan = plan_cases(like, framework=find_framework(framework), **selecting)
        known = _known(plan.cases, known_failures)
        options |= {"cases": [case.id for case in plan.cases if case.id not in known], "search": 0}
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
