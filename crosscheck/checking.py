"""`check`: a user's function through the cases that our own port faces."""

from collections.abc import Callable, Sequence
from typing import Any

from crosscheck import oracle
from crosscheck.cases.case import Case, Only
from crosscheck.cases.selection import select_cases
from crosscheck.checker import Checker
from crosscheck.investigation import MOST_DIAGNOSED, investigate
from crosscheck.loading import name_of
from crosscheck.process import rare_collections
from crosscheck.report.model import Report
from crosscheck.report.outcome import Outcome
from crosscheck.tolerance import Tolerance

_MOST_SHRUNK = 12  # groups of failures


@rare_collections()
def check(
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
    progress: Callable[[int, int, str], None] = lambda *_: None,
) -> Report:
    """Holds `fn`, which has the signature of our function `like`, against the oracle.

    Args:
        fn: the function, or its place as `"file.py:name"` or `"module:name"`.
        like: the name of one of our functions, such as `"grid_sample"`.
        framework: whose arrays `fn` takes: `"jax"`, `"torch"`, `"tensorflow"` or `"numpy"`.
        level: `"core"`, what the original promises, or `"strict"`, all that ours does.
        only: the values to keep, by option: `{"mode": ["bilinear"], "ndim": [2]}`.
        device: where `fn` runs. The oracle is on the CPU.
        dtypes: the image's types; by default those of the level.
        wrt: the arguments to differentiate by, by name or position; by default all.
        order: 0 for values, 1 to add gradients and Jacobians, 2 to add forward mode and second derivatives.
            By default 1 at `core` and 2 at `strict`.
        rtol, atol: a limit of `atol + rtol * abs(expected)` in place of the derived one.
        channels_last: true if `fn` takes and returns channels last.
        seed: of the pixels and points.
        cases: ids of cases to run in place of those that `level` and `only` choose.
        progress: called with the number of steps done, their total and the last one's id.
    """
    chosen = select_cases(like, level, only, dtypes, channels_last, seed, framework, cases)
    checker = Checker.of(fn, framework, device, level, order, wrt, Tolerance(rtol, atol))
    checker.verify(chosen[0])
    report = Report(
        f"crosscheck check: {checker.target or name_of(checker.function)} as {like}, level {level}",
        _outcomes(checker, chosen, progress),
        settings={"like": like, "framework": framework, "level": level, "order": checker.order, "seed": seed},
    )
    for rank, failure in enumerate(report.failures[:_MOST_SHRUNK]):
        investigate(checker, failure, seed, diagnosed=rank < MOST_DIAGNOSED)
    return report


def _outcomes(
    checker: Checker, cases: Sequence[Case], progress: Callable[[int, int, str], None]
) -> list[Outcome]:
    """The user's function runs in this thread alone."""
    calls = [checker.call(case) for case in cases]
    declined = [checker.declined(case, call) for case, call in zip(cases, calls, strict=True)]
    taken = [
        (case, call) for case, call, outcome in zip(cases, calls, declined, strict=True) if outcome is None
    ]
    # The oracle goes first. Each small step of an eager framework would wait for its threads to yield.
    expectations = {}
    for (case, _), expectation in zip(taken, oracle.expect_all(taken, checker.order), strict=True):
        expectations[case.id] = expectation
        progress(len(expectations), len(taken) + len(cases), case.id)
    outcomes: list[Outcome] = []
    for case, outcome in zip(cases, declined, strict=True):
        outcomes.append(outcome or checker.judge(case, expectations.pop(case.id)))
        progress(len(taken) + len(outcomes), len(taken) + len(cases), case.id)
    return outcomes
