"""`export`: the cases of `check` with their right answers, for a port that has no Python."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from crosscheck._cases.case import Only
from crosscheck._cases.selection import select_cases
from crosscheck._core import documents
from crosscheck._core.errors import UsageError
from crosscheck._core.files import check_writable, version
from crosscheck._core.process import Progress
from crosscheck._engine import oracle
from crosscheck._engine.exported import write_case


def export(
    *paths: str | PathLike[str],
    like: str,
    level: str = "core",
    only: Only | None = None,
    dtypes: Sequence[Any] | None = None,
    order: int = 1,
    channels_last: bool = False,
    seed: int = 0,
    progress: Progress = lambda *_: None,
) -> int:
    """Writes the cases of `check` and their right answers, for a port in any language.

    Args:
        *paths: where to write. Each name ends in `.json` or `.npz`, which chooses its format.
        like, level, only, dtypes, channels_last, seed: as in `check`.
        order: 0 for outputs alone, or 1 for gradients and Jacobians too.
        progress: called with the number of cases done, their total and the last one's id.

    Returns:
        The number of cases. `check_results` judges what a port makes of them.
    """
    if not paths or order not in (0, 1):
        raise UsageError(
            f"export needs a path, and an order of 0 or 1; got {len(paths)} paths and order {order!r}"
        )
    for path in paths:
        documents.check_suffix(path)
        check_writable(path)
    cases = select_cases(like, level=level, only=only, dtypes=dtypes, channels_last=channels_last, seed=seed)
    cases = [case for case in cases if case.options.get("strides", "contiguous") == "contiguous"]
    if not cases:
        raise UsageError("only: a file has no strides, so it holds the contiguous cases alone")
    entries = []
    for case, expectation in zip(
        cases, oracle.expect_all([(case, case.call()) for case in cases], order), strict=True
    ):
        entries.append(write_case(case.id, expectation))
        progress(len(entries), len(cases), case.id)
    header = {"format": documents.CASES, "version": documents.VERSION, "gridtruth": version()}
    for path in paths:
        documents.write(path, {**header, "operation": like, "seed": seed, "order": order, "cases": entries})
    return len(entries)
