"""Spreads the tasks of `crosscheck run` over processes."""

import faulthandler
import multiprocessing
import os
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from itertools import chain

from crosscheck._cases.case import Case
from crosscheck._core.errors import CrashError
from crosscheck._core.pictures import Picture
from crosscheck._core.process import release_programs, tune_process
from crosscheck._engine.implementations import TfImpl
from crosscheck._engine.oracle import pointwise
from crosscheck._engine.schedule import Task
from crosscheck._engine.tasks import perform
from crosscheck._report.outcome import Outcome

_CASES_PER_PROCESS = 20  # that repay its start
_MOST_PROCESSES = 8
_MOST_TENSORFLOW_CASES = 150  # in one process
_CASES_PER_RELEASE = 50  # after which a process lets go of its compiled programs


class _Performer:
    def __init__(self, pictures: Sequence[Picture], order: int) -> None:
        self._pictures, self._order, self._since_release = pictures, order, 0

    def __call__(self, batch: dict[int, Task]) -> Iterator[tuple[int, list[Outcome]]]:
        if self._since_release >= _CASES_PER_RELEASE:
            release_programs()
            self._since_release = 0
        self._since_release += len(batch)
        return ((index, perform(task, self._pictures, self._order)) for index, task in batch.items())


_worker: _Performer


def execute(
    tasks: Sequence[Task], pictures: Sequence[Picture], order: int, jobs: int | None
) -> Iterator[tuple[int, list[Outcome]]]:
    """Each task's index and outcomes, as they are finished. `jobs` of None is one process per core."""
    if jobs is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        jobs = min(cores, _MOST_PROCESSES, len(tasks) // _CASES_PER_PROCESS)
    if jobs <= 1:
        yield from chain.from_iterable(map(_Performer(pictures, order), _batches(tasks)))
        return
    context = multiprocessing.get_context("spawn")  # Neither JAX nor CUDA survives a fork.
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (pictures, order))
    try:
        for future in as_completed([pool.submit(_perform_batch, batch) for batch in _batches(tasks)]):
            yield from future.result()
    except BrokenProcessPool as error:
        raise CrashError(
            "a process died, out of memory or in a kernel; run again with --jobs 1, or narrow it with --op"
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(tasks: Sequence[Task]) -> list[dict[int, Task]]:
    """Tasks that share a compiled program, or the import of TensorFlow, stay together, the most first."""
    batches: dict[Hashable, dict[int, Task]] = {}
    in_tensorflow = 0
    for index, task in enumerate(tasks):
        key = _program(task.case)
        if any(isinstance(implementation, TfImpl) for implementation in task.implementations):
            key, in_tensorflow = in_tensorflow // _MOST_TENSORFLOW_CASES, in_tensorflow + 1
        batches.setdefault(key, {})[index] = task
    return sorted(batches.values(), key=lambda batch: -len(batch))


def _program(case: Case) -> Hashable:
    """Equal for cases that one compilation of the oracle can serve."""
    operation, options = case.operation, case.options
    if case.name in pointwise.OPERATIONS:
        return (operation.convention(options) if operation.convention else options)["mode"], options["ndim"]
    return case.name, case.picture, *(options[option.name] for option in operation.options if not option.free)


def _start_worker(pictures: Sequence[Picture], order: int) -> None:
    global _worker
    _worker = _Performer(pictures, order)
    tune_process()
    faulthandler.enable()


def _perform_batch(batch: dict[int, Task]) -> list[tuple[int, list[Outcome]]]:
    return list(_worker(batch))
