"""Runs a user's function in another process, so that a crash or a hang is the result of one case.

A fork is quick, and sees the program exactly as it is. But JAX, TensorFlow and CUDA do not survive one, nor
does PyTorch's backward pass on a machine with a GPU, nor a library with threads of its own. Those get a new
interpreter. Where the function cannot be sent to one either, it runs in this process.
"""

import os
import re
import signal
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar

from crosscheck._core.errors import CrashError, HangError
from crosscheck._core.process import environment_defaults, heartbeat, heartbeat_listeners
from crosscheck._engine.isolation.child import INSIDE, Child, hold
from crosscheck._engine.isolation.parcel import parcels
from crosscheck._frameworks import Framework

Held = TypeVar("Held")
Result = TypeVar("Result")

_BLAMES_FORK = re.compile(r"fork|initialization error|SIGTERM")  # Numba's threads answer with that signal.
_SPOILS_PROCESS = re.compile(r"CUDA error|CUDA_ERROR|device-side assert")  # Every later call would fail too.
_TO_IMPORT = 600  # seconds, which a module may spend on building its kernels


class _Moved(Exception):
    """The step is to be taken again, in a better place."""


class Isolation(Generic[Held]):
    def __init__(
        self, held: Held, framework: Framework, device: str, *, timeout: float | None, isolate: bool
    ) -> None:
        self._held, self._framework, self._timeout = held, framework, timeout
        possible = isolate and os.name == "posix" and INSIDE not in os.environ
        self._may_fork = possible and sys.platform == "linux" and framework.survives_fork and device == "cpu"
        self._may_spawn = possible
        self._children: list[Child] = []  # the current one, if there is one
        self.was_here = False  # whether any step has run in this process
        weakref.finalize(self, _close, self._children)

    def run(
        self,
        step: Callable[..., Result],
        *args: Any,
        errors: Callable[[Result], str] = lambda result: "",
        timed: bool = True,
    ) -> Result:
        """`step(held, *args)`. `errors` gives the text of those that the step has caught."""
        timeout = self._timeout if timed else None
        while (child := self._child()) is not None:
            with suppress(_Moved):
                return self._in_child(child, timeout, step, args, errors)
        self.was_here = True
        with _alarm(timeout):
            return step(self._held, *args)

    def close(self) -> None:
        _close(self._children)

    def _in_child(
        self,
        child: Child,
        timeout: float | None,
        step: Callable[..., Result],
        args: tuple,
        errors: Callable[[Result], str],
    ) -> Result:
        try:
            result = child.ask(step, *args, timeout=timeout, on_idle=self._move_if_possible)
        except CrashError as error:
            if child.is_fork and _BLAMES_FORK.search(str(error)):
                self._move_if_possible()
            raise
        if child.is_fork and _BLAMES_FORK.search(errors(result)):
            self.close()
            self._may_fork = False
            raise _Moved
        if _SPOILS_PROCESS.search(errors(result)):
            self.close()
        return result

    def _move_if_possible(self) -> None:
        if (child := self._spawn()) is not None:
            self.close()
            self._children.append(child)
            self._may_fork = False
            raise _Moved

    def _child(self) -> Child | None:
        if self._children and self._children[0].is_alive:
            return self._children[0]
        self.close()
        if self._may_fork:
            with environment_defaults(self._framework.environment):
                self._framework.adapter_class()  # Imported here, it serves every fork.
            with suppress(OSError):
                self._children.append(Child.fork(self._held))
        if not self._children and (child := self._spawn()) is not None:
            self._children.append(child)
        return next(iter(self._children), None)

    def _spawn(self) -> Child | None:
        for parcel in parcels(self._held, self._framework) if self._may_spawn else ():
            with suppress(OSError):
                child = Child.spawn()
                try:
                    child.ask(hold, parcel, timeout=_TO_IMPORT)
                    return child
                except Exception:
                    child.close()
        self._may_spawn = False
        return None


def _close(children: list[Child]) -> None:
    while children:
        children.pop().close()


@contextmanager
def _alarm(timeout: float | None) -> Iterator[None]:
    """In this process, a signal can still stop a call that hangs in Python or in a system call."""
    if timeout is None or os.name != "posix" or threading.current_thread() is not threading.main_thread():
        yield
        return

    def stop(*_: Any) -> None:
        raise HangError(f"a call did not return within the timeout of {timeout:g} s")

    handler, timer = signal.signal(signal.SIGALRM, stop), signal.setitimer(signal.ITIMER_REAL, 0)
    heartbeat_listeners.append(lambda: signal.setitimer(signal.ITIMER_REAL, timeout))
    try:
        heartbeat()
        yield
    finally:
        heartbeat_listeners.pop()
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
