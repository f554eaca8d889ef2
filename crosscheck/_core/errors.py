"""Errors that the command prints as one line. For the first two, which are the caller's, it exits with 2."""

import sysconfig
import traceback
from pathlib import Path


class UsageError(ValueError):
    """A wrong option, a file that cannot be used, or a device that is not there."""


class SignatureError(TypeError):
    """A function that cannot be called the way it is to be checked."""


class CrashError(RuntimeError):
    """A process that ran cases died. The command prints it as one line and exits with 1."""


def summarize(error: BaseException) -> str:
    """An exception as one line."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:400]}" if lines else type(error).__name__


def place_of(error: BaseException) -> str:
    """The last line of the user's own code that an exception passed through, if it is known."""
    others = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[1]))
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if frame.line and not any(map(path.is_relative_to, others)):
            return f"{path.name}:{frame.lineno}"
    return ""
