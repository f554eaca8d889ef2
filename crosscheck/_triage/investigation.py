"""What a failure of a user's function is given: its smallest form, ways to see it again, and a diagnosis."""

import shlex
from dataclasses import replace
from functools import partial

from crosscheck._cases.case import Case, parse_id
from crosscheck._core.errors import SignatureError, UsageError
from crosscheck._engine.user_function import UserFunction
from crosscheck._report.diagnosis import Diagnosis
from crosscheck._report.grouping import Failure
from crosscheck._triage.diagnosis.mistakes import contrast
from crosscheck._triage.diagnosis.procedure import find_convention
from crosscheck._triage.shrink import shrink
from crosscheck._triage.snippet import write_snippet

MOST_DIAGNOSED = 3  # failures of one check or suite


def investigate(user: UserFunction, failure: Failure, seed: int, diagnosed: bool) -> Failure:
    case = parse_id(failure.example.case, seed)
    smallest = shrink(user, case, failure.mismatch)
    return replace(
        failure,
        snippet=write_snippet(user, case, smallest),
        shrunk=smallest.mismatch.message if smallest else "",
        replay=shlex.join(["crosscheck", "check", user.target, *_replay_options(user, case)])
        if user.target
        else "",
        diagnosis=_diagnose(user, case) if diagnosed and failure.mismatch.index is not None else None,
    )


def _replay_options(user: UserFunction, case: Case) -> list[str]:
    wrt = user.wrt if isinstance(user.wrt, (str, int, type(None))) else ",".join(map(str, user.wrt))
    options = {
        "like": case.name,
        "framework": user.framework.name,
        "case": case.id,
        "device": None if user.device == "cpu" else user.device,
        "seed": case.seed or None,
        "order": None if user.order == 1 else user.order,
        "wrt": wrt,
        **vars(user.tolerance),
    }
    return [
        word for name, value in options.items() if value is not None for word in (f"--{name}", str(value))
    ]


def _diagnose(user: UserFunction, case: Case) -> Diagnosis | None:
    """The convention that the function follows in 2D, with the failing case's mode and padding."""
    operation = case.operation
    kept = {o.name: case.options[o.name] for o in operation.options if o.primary or o.name == "channels_last"}
    plain = replace(case, options={**operation.defaults, **kept, "ndim": 2})
    if operation.convention is None or not operation.allows(plain.options):
        return None
    bound = partial(user.function, **user.as_passed(plain.call()).kwargs)
    try:
        diagnosis = find_convention(bound, user.framework, user.device, case.seed)
    except (UsageError, SignatureError):
        return None  # it does not work in 2D
    diagnosis = contrast(diagnosis, operation.convention(plain.options))
    if diagnosis.matches and not diagnosis.notes:
        return diagnosis.noting(
            "That is as meant, so the fault is a narrow one: of ties or kinks, a shape, a type or precision."
        )
    return diagnosis
