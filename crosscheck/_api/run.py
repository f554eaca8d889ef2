"""`crosscheck run`: our own implementations against the oracle."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from crosscheck._cases.case import Case, Only, check_seed, matching, parse_id
from crosscheck._cases.selection import check_search
from crosscheck._core.errors import UsageError
from crosscheck._core.pictures import Picture, builtin_pictures
from crosscheck._core.probe import check_order
from crosscheck._core.process import Progress
from crosscheck._engine.discovery import discover
from crosscheck._engine.schedule import Task, schedule, select_operations, takers
from crosscheck._engine.usage import unused_pictures
from crosscheck._engine.workers import execute
from crosscheck._files.images import read_pictures
from crosscheck._operations import OPERATIONS
from crosscheck._operations.options import Option
from crosscheck._report.grouping import Failure, group_failures
from crosscheck._report.outcome import Outcome
from crosscheck._report.report import Report

# The values of a user's image that are kept. Judging takes about 100 bytes for each, and for each tap.
_MOST_VALUES, _MOST_VALUES_IN_FULL = 2**20, 2**25


def run(
    images: Sequence[str] = (),
    *,
    operations: Sequence[str] = (),
    backends: Sequence[str] = (),
    devices: Sequence[str] = (),
    only: Only | None = None,
    cases: Sequence[str] = (),
    full: bool = False,
    order: int = 1,
    seed: int = 0,
    search: int = 0,
    jobs: int | None = 1,
    progress: Progress = lambda *_: None,
) -> Report:
    """Compares our own implementations with the oracle, on every backend and device that is here.

    Args:
        images: paths of picture files, or of files of arrays, where `FILE:KEY` picks one. By default,
            built-in pictures.
        operations: only these functions, such as `["grid_sample"]`.
        backends: only these, out of `"jax"`, `"jax_impl"`, `"portable"`, `"cpu"`, `"triton"` and
            `"tensorflow"`, or one instruction set, as in `"cpu/avx2"`.
        devices: only these, such as `["cuda:1"]`.
        only: the values to keep, by option: `{"mode": ["linear"], "ndim": [2]}`.
        cases: ids of cases to run in place of those that the other arguments choose.
        full: true for every combination of the main options, on every backend.
        order: 0 for values, 1 to add gradients and Jacobians, 2 to add forward mode and second derivatives.
        seed: of the pixels and points.
        search: that many more cases of each operation, drawn at random from `seed`.
        jobs: the number of processes, or None for one per core.
        progress: called with the number of cases done, their total and the last one's id.

    Returns:
        A `Report`, which is true if it passed. Each failure has a command that replays it.

    Example:
        >>> import crosscheck
        >>> crosscheck.run(cases=["sample-cubic-wrap-2d-float32"], backends=["portable"]).passed
        True
    """
    images, order, seed = list(map(str, images)), check_order(order), check_seed(seed)
    selected, named = select_operations(operations, only or {}), [parse_id(case, seed) for case in cases]
    ndim = _asked_ndim(only or {}, named)
    most_values = _MOST_VALUES_IN_FULL if full else _MOST_VALUES
    pictures = read_pictures(images, ndim, most_values) if images else builtin_pictures()
    for case in named:
        _check_picture(case, pictures)
    found, missing = discover(backends, devices)
    tasks = [Task(case, takers(case.operation, found)) for case in named]
    tasks = tasks or schedule(selected, found, pictures, full=full, search=check_search(search), seed=seed)
    if not tasks:
        raise UsageError("no case has the chosen options together")

    results: dict[int, list[Outcome]] = {}
    progress(0, len(tasks), "")
    for index, outcomes in execute(tasks, pictures, order, jobs):
        results[index] = outcomes
        progress(len(results), len(tasks), tasks[index].case.id)
    rank = {(one.title, one.device): index for index, one in enumerate(found)}
    outcomes = [outcome for index in sorted(results) for outcome in results[index]]
    outcomes.sort(key=lambda o: (list(OPERATIONS).index(o.operation), rank[o.subject, o.device]))
    compared = [task.case for index, task in enumerate(tasks) if any(o.compared for o in results[index])]
    unused = [
        *unused_pictures(compared, pictures),
        *(name for name in dict.fromkeys(operations) if all(o.operation != name for o in outcomes)),
        *(one.title for one in found if backends and all(o.subject != one.title for o in outcomes)),
    ]
    not_checked = [*(f"{name}: no case of this run used it" for name in unused), *missing.values()]
    if any(one.interpreted for one in found):
        not_checked.append("whole pictures, huge cases and most dense Jacobians in interpreted Triton")

    def with_replay(failure: Failure) -> Failure:
        failed = found[rank[failure.subject, failure.device]]
        options = ["--case", failure.example.case, "--backend", failed.label, "--device", failed.device]
        options += ["--seed", str(seed)] * (seed != 0) + ["--order", str(order)] * (order != 1)
        if images:  # These decide how the images are read.
            options += ["--full"] * full + ["--only", f"ndim={ndim}"] * bool(ndim)
        command = shlex.join(["crosscheck", "run", *images, *options])
        return replace(failure, replay="TRITON_INTERPRET=1 " * failed.interpreted + command)

    return Report(
        "crosscheck run: each implementation against ref_jax in float64 on the CPU",
        outcomes,
        inputs=[picture.describe() for picture in pictures],
        not_checked=not_checked,
        settings={"seed": seed, "full": full, "order": order},
        investigated=[with_replay(failure) for failure in group_failures(outcomes)],
    )


def _asked_ndim(only: Only, named: Sequence[Case]) -> int | None:
    """The one number of spatial axes that the options, or else the cases of whole pictures, ask for."""
    if "ndim" in only:
        asked = set(matching(Option("ndim", (1, 2, 3, 4)), only["ndim"]))
    else:
        asked = {case.options.get("ndim") for case in named if case.picture}
    return asked.pop() if len(asked) == 1 else None


def _check_picture(case: Case, pictures: Sequence[Picture]) -> None:
    fitting = [picture.name for picture in pictures if len(picture.size) == case.options.get("ndim")]
    if case.picture is not None and case.picture not in fitting:
        raise UsageError(f"case {case.id} needs the image {case.picture}; name it as in the run that failed")
