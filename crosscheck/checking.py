"""`check`: a user's function through the cases that our own port faces."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from crosscheck import oracle
from crosscheck.cases.case import Case, Only, parse_id
from crosscheck.checker import Checker, default_order, select_cases
from crosscheck.diagnosis.diagnosing import diagnose
from crosscheck.diagnosis.mistakes import contrast
from crosscheck.diagnosis.result import Diagnosis
from crosscheck.errors import SignatureError, UsageError
from crosscheck.loading import load, name_of
from crosscheck.report.grouping import Failure
from crosscheck.report.model import Report
from crosscheck.report.outcome import Outcome
from crosscheck.shrink import shrink
from crosscheck.snippet import write_snippet
from crosscheck.tolerance import Tolerance

_MOST_SHRUNK, _MOST_DIAGNOSED = 12, 3  # groups of failures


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
    chosen = [parse_id(case, seed) for case in cases] or select_cases(
        like, level, only, dtypes, channels_last, seed, framework
    )
    if any(case.name != like or case.picture for case in chosen):
        raise UsageError(f"cases must be small cases of {like}; got {list(cases)}")
    function, target = (load(fn), fn) if isinstance(fn, str) else (fn, None)
    checker = Checker(
        function, framework, str(device), default_order(order, level), wrt, Tolerance(rtol, atol), target
    )
    checker.verify(chosen[0])
    report = Report(
        f"crosscheck check: {target or name_of(function)} as {like}, level {level}",
        _outcomes(checker, chosen, progress),
        settings={"like": like, "framework": framework, "level": level, "order": checker.order, "seed": seed},
    )
    for rank, failure in enumerate(report.failures[:_MOST_SHRUNK]):
        investigate(checker, failure, seed, diagnosed=rank < _MOST_DIAGNOSED)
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


def investigate(checker: Checker, failure: Failure, seed: int, diagnosed: bool) -> None:
    """Gives the failure its smallest form, a snippet, a command and, if `diagnosed`, a diagnosis."""
    case = parse_id(failure.example.case, seed)
    smallest = shrink(checker, case, failure.mismatch)
    failure.snippet = write_snippet(checker, case, smallest)
    if smallest is not None:
        failure.shrunk = smallest.mismatch.message
    if checker.target is not None:
        failure.replay = shlex.join(["crosscheck", "check", checker.target, *_replay_options(checker, case)])
    if diagnosed and failure.mismatch.index is not None:
        failure.diagnosis = _diagnose(checker, case)


def _replay_options(checker: Checker, case: Case) -> list[str]:
    wrt = checker.wrt if isinstance(checker.wrt, (str, int, type(None))) else ",".join(map(str, checker.wrt))
    options = {
        "like": case.name,
        "framework": checker.framework,
        "case": case.id,
        "device": None if checker.device == "cpu" else checker.device,
        "seed": case.seed or None,
        "order": None if checker.order == 1 else checker.order,
        "wrt": wrt,
        **vars(checker.tolerance),
    }
    return [
        word for name, value in options.items() if value is not None for word in (f"--{name}", str(value))
    ]


def _diagnose(checker: Checker, case: Case) -> Diagnosis | None:
    """The convention that the function follows in 2D, with the failing case's mode and padding."""
    operation = case.operation
    kept = {o.name: case.options[o.name] for o in operation.options if o.primary or o.name == "channels_last"}
    plain = replace(case, options={**operation.defaults, **kept, "ndim": 2})
    if operation.convention is None or not operation.allows(plain.options):
        return None
    bound = partial(checker.function, **checker.as_passed(plain.call()).kwargs)
    try:
        diagnosis = diagnose(bound, framework=checker.framework, device=checker.device, seed=case.seed)
    except (UsageError, SignatureError):
        return None  # it does not work in 2D
    contrast(diagnosis, operation.convention(plain.options))
    return diagnosis
