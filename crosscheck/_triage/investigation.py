"""What a failure of a user's function is given: its smallest form, ways to see it again, and a diagnosis."""

import shlex
import time
from collections.abc import Sequence
from dataclasses import replace

from crosscheck._cases.case import Case, parse_id
from crosscheck._core.errors import SignatureError, UsageError
from crosscheck._engine.caller import Remote
from crosscheck._engine.user_function import TIMEOUT, UserFunction
from crosscheck._judge.findings import OTHER_SIDE
from crosscheck._report.diagnosis import Diagnosis
from crosscheck._report.grouping import Failure
from crosscheck._triage.diagnosis.mistakes import contrast
from crosscheck._triage.diagnosis.procedure import find_convention
from crosscheck._triage.shrink import shrink
from crosscheck._triage.snippet import write_snippet

MOST_DIAGNOSED = 3  # failures of one check or suite
LEAST_SECONDS = 2.0  # that shrinking has, however quick the cases were


def investigate(
    user: UserFunction, failures: Sequence[Failure], seconds: float, diagnoses: int = MOST_DIAGNOSED
) -> list[Failure]:
    """Shrinks and diagnoses for about so many `seconds`. The largest group is always diagnosed."""
    end, found = time.monotonic() + seconds, []
    for rank, failure in enumerate(failures):
        case, left = parse_id(failure.example.case, user.plan.seed), end - time.monotonic()
        # Each takes at most half of what is left, so that the next has some too.
        deadline = end - left / 2 * (rank + 1 < len(failures))
        smallest = shrink(user, case, failure.mismatch, deadline) if left > 0 else None
        found.append(
            replace(
                failure,
                snippet=write_snippet(user, case, smallest),
                shrunk=smallest.mismatch.message if smallest else "",
                replay=shlex.join(["crosscheck", "check", user.target, *_replay_options(user, case)])
                if user.target
                else "",
            )
        )
    wanting = [
        rank
        for rank, f in enumerate(found)
        if f.mismatch.index is not None and not f.mismatch.way and f.mismatch.cause != OTHER_SIDE
    ]
    for rank in wanting[:diagnoses]:
        if rank == wanting[0] or time.monotonic() < end:
            found[rank] = replace(
                found[rank], diagnosis=_diagnose(user, parse_id(found[rank].example.case, user.plan.seed))
            )
    return found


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
        "kinks": None if user.kinks == "exact" else user.kinks,
        "backward": user.backward_target,
        "timeout": None if user.timeout == TIMEOUT else user.timeout or "inf",
    }
    pairs = [*options.items(), *(("only", f"{name}={values[0]}") for name, values in user.only.items())]
    return [word for name, value in pairs if value is not None for word in (f"--{name}", str(value))]


def _diagnose(user: UserFunction, case: Case) -> Diagnosis | None:
    """The convention that the function follows with the failing case's options, in 3D or else in 2D."""
    ndim = 3 if case.options.get("ndim") == 3 else 2
    operation, plain = case.operation, replace(case, options={**case.options, "ndim": ndim}).at_defaults
    if operation.convention is None or not operation.allows(plain.options):
        return None
    wanted = operation.convention(plain.options)
    adapter = Remote(user.isolation, user.device, user.as_passed(plain.call()).kwargs)
    kind = "flow" if "sign" in wanted else "points"
    try:
        diagnosis = find_convention(
            user.function, adapter, case.seed, has_gradients=user.has_gradients, kind=kind, ndim=ndim
        )
    except (UsageError, SignatureError):
        return None  # It works in no usual layout.
    diagnosis = contrast(diagnosis, wanted)
    if diagnosis.matches and not diagnosis.notes:
        return diagnosis.noting(
            f"That is as meant on one small {ndim}D image with random points, so the fault is a narrow one."
        )
    return diagnosis
