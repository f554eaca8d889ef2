"""`crosscheck run`: our own implementations against the oracle."""

import faulthandler
import multiprocessing
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace

from crosscheck import oracle
from crosscheck.cases.case import Case, Only, check_seed, parse_id
from crosscheck.comparison import Judge, record_error
from crosscheck.errors import CrashError, UsageError
from crosscheck.operations import OPERATIONS
from crosscheck.operations.operation import Identity
from crosscheck.oracle import Expectation
from crosscheck.pictures import Picture, load_pictures
from crosscheck.probes import Observation, check_order, observe
from crosscheck.process import tune_process
from crosscheck.report.model import Report
from crosscheck.report.outcome import Mismatch, Outcome
from crosscheck.schedule import Task, schedule, select_operations, takers
from crosscheck.subjects import Subject, discover

Progress = Callable[[int, int, str], None]  # cases done, cases in all, and the last one's id
_CASES_PER_PROCESS = 20  # that repay its start
_MOST_PROCESSES = 8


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
    jobs: int | None = 1,
    progress: Progress = lambda *_: None,
) -> Report:
    """The arguments are those of the command. `jobs` is the number of processes; None is one per core."""
    images, order, seed = list(map(str, images)), check_order(order), check_seed(seed)
    selected, named = select_operations(operations, only or {}), [parse_id(case, seed) for case in cases]
    pictures = load_pictures(images)
    for case in named:
        _check_picture(case, pictures)
    subjects, not_checked = discover(backends, devices)
    tasks = [Task(case, takers(case.operation, subjects)) for case in named]
    tasks = tasks or schedule(selected, subjects, pictures, full, seed)
    if not tasks:
        raise UsageError("no case has the chosen options together")

    results: dict[int, list[Outcome]] = {}
    progress(0, len(tasks), "")
    for index, outcomes in _execute(tasks, pictures, order, jobs):
        results[index] = outcomes
        progress(len(results), len(tasks), tasks[index].case.id)
    rank = {(subject.title, subject.device): index for index, subject in enumerate(subjects)}
    outcomes = [outcome for index in sorted(results) for outcome in results[index]]
    outcomes.sort(key=lambda o: (list(OPERATIONS).index(o.operation), rank[o.subject, o.device]))
    if any(subject.interpreted for subject in subjects):
        not_checked.append("interpreted Triton is too slow for whole pictures, and for most dense Jacobians")

    report = Report(
        "crosscheck run: each implementation against ref_jax in float64 on the CPU",
        outcomes,
        [picture.describe() for picture in pictures],
        not_checked,
        {"seed": seed, "full": full, "order": order},
    )
    for failure in report.failures:
        subject = subjects[rank[failure.subject, failure.device]]
        options = ["--case", failure.example.case, "--backend", subject.label, "--device", subject.device]
        options += ["--seed", str(seed)] * (seed != 0) + ["--order", str(order)] * (order != 1)
        command = shlex.join(["crosscheck", "run", *images, *options])
        failure.replay = "TRITON_INTERPRET=1 " * subject.interpreted + command
    return report


def _check_picture(case: Case, pictures: Sequence[Picture]) -> None:
    fitting = [picture.name for picture in pictures if len(picture.size) == case.options.get("ndim")]
    if case.picture is not None and case.picture not in fitting:
        raise UsageError(f"case {case.id} needs the image {case.picture}; name it as in the run that failed")


def _execute(
    tasks: Sequence[Task], pictures: Sequence[Picture], order: int, jobs: int | None
) -> Iterator[tuple[int, list[Outcome]]]:
    if jobs is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        jobs = min(cores, _MOST_PROCESSES, len(tasks) // _CASES_PER_PROCESS)
    if jobs <= 1:
        yield from ((index, perform(task, pictures, order)) for index, task in enumerate(tasks))
        return
    # Cases that share a compiled oracle go to one process, and the slowest go first.
    batches: dict[tuple, dict[int, Task]] = {}
    for index, task in sorted(enumerate(tasks), key=lambda entry: entry[1].case.picture is None):
        batches.setdefault(task.case.program, {})[index] = task
    context = multiprocessing.get_context("spawn")  # neither JAX nor CUDA survives a fork
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (pictures,))
    try:
        for future in as_completed([pool.submit(_perform_batch, batch, order) for batch in batches.values()]):
            yield from future.result()
    except BrokenProcessPool as error:
        raise CrashError(
            "a process died, out of memory or in a kernel; run again with --jobs 1, or narrow it with --op"
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


_worker_pictures: list[Picture] = []


def _start_worker(pictures: Sequence[Picture]) -> None:
    _worker_pictures.extend(pictures)
    tune_process()
    faulthandler.enable()


def _perform_batch(batch: dict[int, Task], order: int) -> list[tuple[int, list[Outcome]]]:
    return [(index, perform(task, _worker_pictures, order)) for index, task in batch.items()]


def perform(task: Task, pictures: Sequence[Picture], order: int) -> list[Outcome]:
    case, operation = task.case, task.case.operation
    whole_jacobian = operation.jacobian_by if case.picture else None
    expectation = oracle.expect(case, case.call(case.scene(pictures)), 0 if whole_jacobian else order)
    outcomes = []
    for subject in task.subjects:
        outcome = _blank(case, case.name, subject)
        outcome.whole_jacobian = whole_jacobian
        seen = _observe(outcome, subject, expectation)
        outcomes.append(Judge(align=operation.align).judge(outcome, expectation, seen) if seen else outcome)
        # Each further function costs a subject that compiles as much as a case of its own.
        if outcome.compared and not case.picture and not subject.adapter().compiles:
            offered = [
                i for i in operation.identities if subject in takers(OPERATIONS[i.operation], task.subjects)
            ]
            found = (_hold(identity, case, subject, expectation) for identity in offered)
            outcomes += [outcome for outcome in found if outcome is not None]
    return outcomes


def _blank(case: Case, operation: str, subject: Subject) -> Outcome:
    return Outcome(case.id, operation, case.options, subject.title, subject.device, picture=case.picture)


def _observe(outcome: Outcome, subject: Subject, expectation: Expectation) -> Observation | None:
    """Runs the subject, and notes on `outcome` which kernels ran. None if its backend declines."""
    function, request = subject.function(outcome.operation), expectation.request
    assert function is not None
    if not subject.dense or (subject.interpreted and not _is_tiny(expectation)):
        request = replace(request, dense=False)
    with subject.running() as ran:
        seen = observe(subject.adapter(), function, expectation.call, request)
    outcome.kernels = tuple(sorted(ran))
    if "output" in seen.errors and subject.declines(seen.errors["output"]):
        outcome.unsupported.append(str(seen.errors["output"]).partition("; got")[0])
        return None
    if subject.backend and any(not kernel.startswith(subject.label) for kernel in ran):
        outcome.mismatches.append(
            Mismatch("wrong kernel", f"asked for {subject.label}, but {sorted(ran)} ran")
        )
    return seen


def _is_tiny(expectation: Expectation) -> bool:
    return sum(part.size for part in expectation.base.outputs) <= 150


def _hold(identity: Identity, case: Case, subject: Subject, expectation: Expectation) -> Outcome | None:
    """Holds another operation's result against a derivative that the oracle has just taken of this one."""
    call = identity.derive(expectation.call, expectation.request)
    other = OPERATIONS[identity.operation]
    if call is None or identity.probe not in expectation.base.values:
        return None
    outcome = _blank(case, other.name, subject)
    seen = _observe(outcome, subject, replace(expectation, call=call))
    if seen is None:
        return outcome
    try:
        if seen.errors:
            raise seen.errors["output"]
        view = identity.view(expectation.call, seen.outputs).reshape(
            expectation.base.values[identity.probe].shape
        )
    except Exception as error:
        record_error(outcome, "output", error)
        return outcome
    Judge().measure(outcome, expectation, Observation(values={identity.probe: view}))
    return outcome if outcome.measurements or outcome.mismatches else None
