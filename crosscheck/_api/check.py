"""`check`: a user's function through the cases that our own port faces."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from crosscheck._cases.case import Only
from crosscheck._cases.selection import plan_cases
from crosscheck._core.loading import name_of
from crosscheck._core.process import Progress, rare_collections
from crosscheck._engine.checking import Checking
from crosscheck._engine.user_function import TIMEOUT, UserFunction
from crosscheck._frameworks import find_framework
from crosscheck._judge.limits import Tolerance
from crosscheck._report.grouping import group_failures
from crosscheck._report.report import Report
from crosscheck._triage.investigation import LEAST_SECONDS, investigate

_TO_SHRINK = 0.4  # of the time that the cases took
_NOT_ISOLATED = "crashes: the function could not be sent to another process, so it ran in this one"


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
    kinks: str = "exact",
    backward: Callable | str | None = None,
    search: int = 0,
    timeout: float | None = TIMEOUT,
    isolate: bool = True,
    progress: Progress = lambda *_: None,
) -> Report:
    """Compares `fn`, which has the signature of our function `like`, with the oracle.

    Args:
        fn: the function, or its place as `"file.py:name"` or `"module:name"`.
        like: the name of one of our functions, such as `"grid_sample"`.
        framework: whose arrays `fn` takes: `"jax"`, `"torch"`, `"tensorflow"` or `"numpy"`.
        level: `"core"`, what the original promises, or `"strict"`, all that ours does.
        only: the values to keep, by option: `{"mode": ["bilinear"], "ndim": [2]}`. `fn` needs no parameter
            for an option that is left one value.
        device: where `fn` runs. The oracle is on the CPU.
        dtypes: the image's types; by default those of the level.
        wrt: the arguments to differentiate with respect to, by name or position; by default all.
        order: 0 for values, 1 to add gradients and Jacobians, 2 to add forward mode and second derivatives.
            By default 1 at `core` and 2 at `strict`.
        rtol, atol: a limit of `atol + rtol * abs(expected)` in place of the derived one.
        channels_last: true if `fn` takes and returns channels last.
        seed: of the pixels and points.
        cases: ids of cases to run in place of those that `level` and `only` choose.
        kinks: `"exact"` asks for the side that `like` takes. `"either"` accepts either pixel at a tie, and at
            a kink any slope between the two one-sided ones.
        backward: in place of automatic differentiation, `backward(cotangent, *arrays, **options)`, which
            returns a gradient or None for each array; or its place, as for `fn`.
        search: that many more cases, with sizes, strides, values and options drawn at random from `seed`.
        timeout: the seconds that one call of `fn` may take, with its compilation; None for no limit.
        isolate: false to call `fn` in this process, as for a debugger. A crash then ends the check.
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
    plan = plan_cases(
        like,
        level=level,
        only=only,
        dtypes=dtypes,
        channels_last=channels_last,
        seed=seed,
        framework=find_framework(framework),
        cases=cases,
        search=search,
    )
    user = UserFunction.of(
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
    with closing(user.isolation):
        started = time.monotonic()
        precision = user.start()
        user.find_missing_parameters()
        outcomes = Checking(user).everything(progress)
        seconds = max(_TO_SHRINK * (time.monotonic() - started), LEAST_SECONDS)
        failures = investigate(user, group_failures(outcomes), seconds)
    settings = {"like": like, "framework": framework, "level": level, "order": user.order, "seed": seed}
    return Report(
        f"crosscheck check: {user.target or name_of(user.function)} as {like}, level {level}",
        outcomes,
        not_checked=[_NOT_ISOLATED] * (isolate and user.isolation.was_here),
        settings={**settings, "kinks": kinks, "search": plan.search, "precision": precision},
        investigated=failures,
    )
