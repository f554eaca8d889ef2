"""`export`: the cases of `check` with their right answers, for a port that has no Python."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from crosscheck._cases.case import Case, Only, check_kinks
from crosscheck._cases.selection import storable_cases
from crosscheck._core import documents
from crosscheck._core.errors import UsageError
from crosscheck._core.files import check_writable, version
from crosscheck._core.process import Progress
from crosscheck._engine import onnx_tests, oracle
from crosscheck._engine.exported import write_case
from crosscheck._operations import find_operation


def export(
    *paths: str | PathLike[str],
    like: str | None = None,
    level: str = "core",
    only: Only | None = None,
    dtypes: Sequence[Any] | None = None,
    order: int = 1,
    channels_last: bool = False,
    seed: int = 0,
    onnx: bool = False,
    kinks: str = "exact",
    search: int = 0,
    progress: Progress = lambda *_: None,
) -> int:
    """Writes the cases of `check` and their right answers, for a port in any language.

    Args:
        *paths: where to write. Each name ends in `.json` or `.npz`, which chooses its format.
        like, level, only, dtypes, channels_last, seed, kinks, search: as in `check`.
        order: 0 for outputs alone, or 1 for gradients and Jacobians too.
        onnx: whether to write ONNX node tests, which hold outputs alone. Each path is then a folder, and
            `like` may be left out to get both `grid_sample` and `affine_grid`.
        progress: called with the number of cases done, their total and the last one's id.

    Returns:
        The number of cases. `check_results` judges what a port makes of them.
    """
    if not paths or order not in (0, 1):
        raise UsageError(
            f"export needs a path, and an order of 0 or 1; got {len(paths)} paths and order {order!r}"
        )
    if onnx:
        selection = {
            "level": level,
            "dtypes": dtypes,
            "channels_last": channels_last,
            "seed": seed,
            "search": search,
        }
        return _export_onnx(paths, like, only or {}, selection, progress)
    if like is None:
        raise UsageError("export needs like, as in like='grid_sample'")
    for path in paths:
        documents.check_suffix(path)
        check_writable(path)
    either = check_kinks(kinks) == "either"
    cases = storable_cases(
        like, level=level, only=only, dtypes=dtypes, channels_last=channels_last, seed=seed, search=search
    )
    # A port may count on a Jacobian wherever the shape is the regular one.
    calls = (
        case.call(either=either, dense=case.options.get("shape", "regular") == "regular") for case in cases
    )
    questions, entries = [oracle.ask(case, call, order) for case, call in zip(cases, calls, strict=True)], []
    for case, expectation in zip(cases, oracle.answer_all(questions), strict=True):
        entries.append(write_case(case.id, expectation))
        progress(len(entries), len(cases), case.id)
    header = {"format": documents.CASES, "version": documents.VERSION, "gridtruth": version()}
    for path in paths:
        documents.write(
            path,
            {**header, "operation": like, "seed": seed, "order": order, "kinks": kinks, "cases": entries},
        )
    return len(entries)


def _export_onnx(
    folders: Sequence[str | PathLike[str]],
    like: str | None,
    only: Only,
    selection: dict[str, Any],
    progress: Progress,
) -> int:
    if like not in (None, *onnx_tests.OPERATORS):
        raise UsageError(f"ONNX has operators for {' and '.join(onnx_tests.OPERATORS)}; got {like!r}")
    for folder in folders:
        onnx_tests.check_folder(folder)
    cases = storable_cases(like or "grid_sample", only=only, **selection)
    if like is None:
        cases += _affine_cases(only, selection)
    cases = [case for case in cases if onnx_tests.is_defined(case)]
    if not cases:
        raise UsageError(
            "ONNX defines none of these cases: it has channels first, equal batches and finite inputs, "
            "rounds blended integers, and cannot align the corners of an affine grid one pixel long"
        )
    for done, case in enumerate(cases, 1):
        files = onnx_tests.node_test(case)
        for folder in folders:
            onnx_tests.write_files(folder, files)
        progress(done, len(cases), case.id)
    return len(cases)


def _affine_cases(only: Only, selection: dict[str, Any]) -> list[Case]:
    """Those that go with a choice of `grid_sample` cases, which may name options and values that it lacks."""
    shared = {option.name for option in find_operation("affine_grid").options}
    try:
        return storable_cases(
            "affine_grid", only={name: only[name] for name in shared.intersection(only)}, **selection
        )
    except UsageError:
        return []
