"""What a failure of a user's function is given: its smallest form, ways to see it again, and a diagnosis."""

import shlex
from dataclasses import replace
from functools import partial

from crosscheck.cases.case import Case, parse_id
from crosscheck.checker import Checker
from crosscheck.diagnosis.diagnosing import diagnose
from crosscheck.diagnosis.mistakes import contrast
from crosscheck.diagnosis.result import Diagnosis
from crosscheck.errors import SignatureError, UsageError
from crosscheck.report.grouping import Failure
from crosscheck.shrink import shrink
from crosscheck.snippet import write_snippet

MOST_DIAGNOSED = 3  # failures of one check or suite


def investigate(checker: Checker, failure: Failure, seed: int, diagnosed: bool) -> None:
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
    if diagnosis.matches and not diagnosis.notes:
        diagnosis.notes.append(
            "That is as meant, so the fault is a narrow one: of ties or kinks, a shape, a type or precision."
        )
    return diagnosis
