"""Runs commands side by side within a time limit, and passes on each line as soon as it is printed."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

PASSED, FAILED, CUT_OFF, NOT_STARTED = "passed", "FAILED", "CUT OFF", "NOT STARTED"

_POLL_SECONDS = 0.05
_PARTING_SHARE = 0.03  # of the limit, in which an interrupted job may print what it has found


class Job(NamedTuple):
    name: str
    command: Sequence[str]
    cores: int  # that it keeps busy. One that takes all has the machine to itself.
    environment: Mapping[str, str] = {}


class _Process:
    def __init__(self, job: Job, write: Callable[[str], None]) -> None:
        self.job = job
        self.process = subprocess.Popen(
            job.command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "PYTHONUNBUFFERED": "1", **job.environment},
            errors="replace",
            process_group=0,  # so that its own workers can be stopped with it
        )
        self.reader = threading.Thread(target=self._read, args=(write,), daemon=True)
        self.reader.start()

    def _read(self, write: Callable[[str], None]) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                write(line.rstrip("\n"))

    def send(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def close(self) -> None:
        self.send(signal.SIGKILL)
        self.process.wait()
        self.reader.join(1)


def run_jobs(jobs: Sequence[Job], cores: int, seconds: float, write: Callable[[str], None]) -> dict[str, str]:
    """Starts the jobs in order, as cores come free, and returns how each ended.

    The lines of a job that shares the machine begin with its name.
    """
    deadline, parting = time.monotonic() + seconds, _PARTING_SHARE * seconds
    endings, waiting = dict.fromkeys((job.name for job in jobs), NOT_STARTED), list(jobs)
    running: list[_Process] = []

    def writer(job: Job) -> Callable[[str], None]:
        return write if job.cores >= cores else lambda line: write(f"[{job.name}] {line}")

    try:
        while (waiting or running) and time.monotonic() < deadline - parting:
            if waiting and (not running or waiting[0].cores + sum(one.job.cores for one in running) <= cores):
                job = waiting.pop(0)
                running.append(_Process(job, writer(job)))
                endings[job.name] = CUT_OFF
                continue
            time.sleep(_POLL_SECONDS)
            for one in [one for one in running if one.process.poll() is not None]:
                one.close()
                running.remove(one)
                endings[one.job.name] = FAILED if one.process.returncode else PASSED
        for one in running:
            one.send(signal.SIGINT)
        while time.monotonic() < deadline - parting / 2 and any(
            one.process.poll() is None for one in running
        ):
            time.sleep(_POLL_SECONDS)
    finally:
        for one in running:
            one.close()
    return endings
