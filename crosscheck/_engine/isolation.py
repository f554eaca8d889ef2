"""Runs a step in a forked process, so that a crash in native code is a result.

On NaN or huge coordinates, kernels in wide use index out of bounds, PyTorch's and SciPy's among them.
"""

import faulthandler
import os
import pickle
import select
import signal
import sys
import warnings
from collections.abc import Callable
from typing import NoReturn

from crosscheck._core.errors import CrashError, summarize
from crosscheck._judge.observation import Observation

_PATIENCE = 60  # seconds; a function that waits on threads of its own hangs in a fork


class Isolation:
    def __init__(self) -> None:
        self._usable = sys.platform == "linux"

    def observe(self, step: Callable[[], Observation]) -> Observation:
        """The step's observation, from a child process if it can work in one."""
        seen = self._in_child(step) if self._usable else None
        if seen is None or any("fork" in str(error) for error in seen.errors.values()):
            self._usable = False
            return step()
        return seen

    def _in_child(self, step: Callable[[], Observation]) -> Observation | None:
        reading, writing = os.pipe()
        # JAX and Python warn of any fork beside threads. The child needs none of ours.
        with warnings.catch_warnings(action="ignore"):
            child = os.fork()
        if child == 0:
            _serve(step, writing)
        os.close(writing)
        answer = None
        try:
            with open(reading, "rb") as pipe:
                answer = pipe.read() if select.select([pipe], [], [], _PATIENCE)[0] else None
        finally:
            if answer is None:
                os.kill(child, signal.SIGKILL)
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if answer is not None and code < 0:
            return Observation(
                errors={"output": CrashError(f"the process died of {signal.Signals(-code).name}")}
            )
        return pickle.loads(answer) if answer else None


def _serve(step: Callable[[], Observation], writing: int) -> NoReturn:
    try:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.disable()
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(1)  # OpenMP's threads are not forked along
        seen = step()
        seen.errors = {kind: _portable(error) for kind, error in seen.errors.items()}
        with open(writing, "wb") as pipe:
            pipe.write(pickle.dumps(seen))
    finally:
        os._exit(0)


def _portable(error: Exception) -> Exception:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return (NotImplementedError if isinstance(error, NotImplementedError) else RuntimeError)(
            summarize(error)
        )
