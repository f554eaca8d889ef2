"""`check`: a user's function through the cases that our own port faces."""

from collections.abc import Callable, Sequence
from typing import Any

from crosscheck._cases.case import Only
from crosscheck._cases.selection import select_cases
from crosscheck._core.loading import name_of
from crosscheck._core.process import Progress, rare_collections
from crosscheck._engine.user_function import UserFunction
from crosscheck._frameworks import find_framework
from crosscheck._judge.limits import Tolerance
from crosscheck._report.grouping import group_failures
from crosscheck._report.outcome import Outcome
from crosscheck._report.report import Report
from crosscheck._triage.investigation import MOST_DIAGNOSED, investigate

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
    progress: Progress = lambda *_: None,
) -> Report:
    """Compares `fn`, which has the signature of our function `like`, with the oracle.

    Args:
        fn: the function, or its place as `"file.py:name"` or `"module:name"`.
        like: the name of one of our functions, such as `"grid_sample"`.
        framework: whose arrays `fn` takes: `"jax"`, `"torch"`, `"tensorflow"` or `"numpy"`.
        level: `"core"`, what the original promises, or `"strict"`, all that ours does.
        only: the values to keep, by option: `{"mode": ["bilinear"], "ndim": [2]}`.
        device: where `fn` runs. The oracle is on the CPU.
        dtypes: the image's types; by default those of the level.
        wrt: the arguments to differentiate with respect to, by name or position; by default all.
        order: 0 for values, 1 to add gradients and Jacobians, 2 to add forward mode and second derivatives.
            By default 1 at `core` and 2 at `strict`.
        rtol, atol: a limit of `atol + rtol * abs(expected)` in place of the derived one.
        channels_last: true if `fn` takes and returns channels last.
        seed: of the pixels and points.
        cases: ids of cases to run in place of those that `level` and `only` choose.
        progress: called with the number of cases done, their total and the last one's id.

    Returns:
        A `Report`, which is true if it passed. Print it for the failures, each with its smallest input.

    Raises:
        SignatureError: if `fn` cannot be called as `like` is.
        UsageError: if an option is wrong, or the device is not there.

    Example:
        >>> import crosscheck
        >>> import torch.nn.functional as F
        >>> only = {"mode": ["bilinear"], "padding_mode": ["zeros"], "ndim": [2]}
        >>> crosscheck.check(F.grid_sample, like="grid_sample", framework="torch", only=only).passed
        True
    """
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
    user = UserFunction.of(
        fn,
        framework=framework,
        device=device,
        level=level,
        order=order,
        wrt=wrt,
        tolerance=Tolerance(rtol, atol),
    )
    user.verify(chosen[0])
    outcomes: list[Outcome] = []
    for outcome in user.outcomes(chosen):
        outcomes.append(outcome)
        progress(len(outcomes), len(chosen), outcome.case)
    return Report(
        f"crosscheck check: {user.target or name_of(user.function)} as {like}, level {level}",
        outcomes,
        settings={"like": like, "framework": framework, "level": level, "order": user.order, "seed": seed},
        investigated=[
            investigate(user, failure, seed, diagnosed=rank < MOST_DIAGNOSED)
            if rank < _MOST_SHRUNK
            else failure
            for rank, failure in enumerate(group_failures(outcomes))
        ],
    )
