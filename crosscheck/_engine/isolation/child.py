"""A child process that holds an object and runs its methods, and the parent's end of it."""

import ctypes
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from crosscheck._core.errors import CrashError, HangError, UsageError, summarize
from crosscheck._core.process import heartbeat_listeners

INSIDE = "CROSSCHECK_IN_CHILD"  # A module that checks a function as it is imported must not start more.
_TICK = 0.05  # seconds between two heartbeats that are sent, and between two looks at the child
_IDLE = 3.0  # seconds without any work, after which a fork seems to wait for threads that it lacks
_PR_SET_PDEATHSIG, _OMP_PAUSE_SOFT = 1, 1
_SPAWN = (
    "import sys; sys.path[:] = sys.argv[2:]; from {} import serve_spawned; serve_spawned(int(sys.argv[1]))"
)


class Child:
    def __init__(self, pid: int, connection: Connection, process: subprocess.Popen | None = None) -> None:
        self._pid, self._connection, self._process = pid, connection, process
        self._code: int | None = None
        self._parent, self._warned = os.getpid(), set[tuple]()

    @classmethod
    def fork(cls, held: Any) -> "Child":
        ours, theirs = Pipe()
        _flush()
        _release_openmp_threads()
        # JAX and Python warn of any fork beside threads. `Isolation` notices if the child needs them.
        with warnings.catch_warnings(action="ignore"):
            pid = os.fork()
        if pid == 0:
            ours.close()
            _serve(theirs, held)
        theirs.close()
        return cls(pid, ours)

    @classmethod
    def spawn(cls) -> "Child":
        """A new interpreter, which holds nothing until the step `hold`. It does not run `__main__` again."""
        ours, theirs = Pipe()
        command = [sys.executable, "-c", _SPAWN.format(__name__), str(theirs.fileno()), *map(str, sys.path)]
        with theirs:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        return cls(process.pid, ours, process)

    @property
    def is_fork(self) -> bool:
        return self._process is None

    def ask(
        self, step: Callable, *args: Any, timeout: float | None, on_idle: Callable[[], None] = lambda: None
    ) -> Any:
        """`step(held, *args)` in the child. The `timeout` starts again at each heartbeat."""
        try:
            self._connection.send((step, args))
            while True:
                self._wait(timeout, on_idle)
                kind, content = self._connection.recv()
                if kind == "warning" and content not in self._warned:
                    self._warned.add(content)
                    warnings.showwarning(*content)
                elif kind in ("result", "error"):
                    break
        except (EOFError, ConnectionError):
            raise CrashError(self._cause_of_death()) from None
        except BaseException:
            self.close()  # Its answer would otherwise be taken for that to the next question.
            raise
        if kind == "error":
            raise content
        return content

    @property
    def is_alive(self) -> bool:
        if self._code is None and self._process is not None:
            self._code = self._process.poll()
        elif self._code is None:
            try:
                pid, status = os.waitpid(self._pid, os.WNOHANG)
                self._code = os.waitstatus_to_exitcode(status) if pid else None
            except ChildProcessError:
                self._code = 0  # The program ignores SIGCHLD, so the status is lost.
        return self._code is None

    def close(self) -> None:
        if os.getpid() == self._parent and self.is_alive:
            os.kill(self._pid, signal.SIGKILL)
            self._await_end()
        self._connection.close()

    def _await_end(self) -> None:
        # A process that is stuck in a driver outlives even SIGKILL.
        limit = time.monotonic() + 10
        while self.is_alive and time.monotonic() < limit:
            time.sleep(0.002)

    def _wait(self, timeout: float | None, on_idle: Callable[[], None]) -> None:
        # Ticks are counted, not seconds, so that a machine that was suspended causes no timeout.
        waited, idle, work = 0.0, 0.0, None
        while not self._connection.poll(_TICK):
            if not self.is_alive and not self._connection.poll():
                raise EOFError
            before, work = work, self._work() if self.is_fork else None
            waited, idle = waited + _TICK, idle + _TICK if work is not None and work == before else 0.0
            is_over = timeout is not None and waited > timeout + _TICK
            if idle >= _IDLE or (is_over and idle > waited / 2):
                on_idle()
            if is_over:
                raise HangError(f"a call did not return within the timeout of {timeout:g} s")

    def _work(self) -> int | None:
        """The CPU time that it has used, or None while it has children of its own, such as a compiler."""
        folder = Path(f"/proc/{self._pid}")
        with suppress(OSError):
            if not any(path.read_text() for path in folder.glob("task/*/children")):
                fields = (folder / "stat").read_text().rpartition(")")[2].split()
                return int(fields[11]) + int(fields[12]) if fields[0] == "S" else None
        return None

    def _cause_of_death(self) -> str:
        self._await_end()
        self.close()
        if self._code is not None and -self._code in signal.valid_signals():
            with suppress(ValueError):
                return f"the process died of {signal.Signals(-self._code).name}"
        return f"the process exited with status {self._code}"


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()


def _release_openmp_threads() -> None:
    """In a fork, GNU OpenMP would wait for the parent's threads. Released, they start again when needed."""
    with suppress(OSError):
        mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
        for path in mapped:
            if "libgomp" in path:
                with suppress(AttributeError, OSError):
                    ctypes.CDLL(path).omp_pause_resource_all(_OMP_PAUSE_SOFT)


def hold(held: Any, make: Callable[[], Any]) -> None:
    """As a step, it has the child hold what `make` returns."""


def serve_spawned(descriptor: int) -> NoReturn:
    _serve(Connection(descriptor), None)


def _serve(connection: Connection, held: Any) -> NoReturn:
    try:
        _settle(connection)
        while True:
            step, args = connection.recv()
            try:
                if step is hold:
                    held = args[0]()
                answer = pickle.dumps(("result", step(held, *args)))
            except BaseException as error:
                # Not every exception survives pickling.
                kind = next((k for k in (UsageError, NotImplementedError) if isinstance(error, k)), None)
                answer = pickle.dumps(("error", kind(str(error)) if kind else RuntimeError(summarize(error))))
            _flush()
            connection.send_bytes(answer)
    finally:
        os._exit(0)


def _settle(connection: Connection) -> None:
    import resource

    os.environ[INSIDE] = "1"
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends it.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    last, serving = 0.0, threading.get_ident()  # Two threads' messages would mix.

    def beat() -> None:
        nonlocal last
        if time.monotonic() - last > _TICK and threading.get_ident() == serving:
            last = time.monotonic()
            connection.send(("heartbeat", None))

    def forward(
        message: Any, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any
    ) -> None:
        builtin = next(kind for kind in category.__mro__ if kind.__module__ == "builtins")
        if threading.get_ident() == serving:
            connection.send(("warning", (str(message), builtin, filename, lineno)))

    heartbeat_listeners[:] = [beat]
    warnings.showwarning = forward
