"""The harness's errors. The first two are the caller's: the command prints one line and exits with 2."""

import dis
import sysconfig
import traceback
from pathlib import Path

from crosscheck._core.text import one_line

FRAMEWORK_PACKAGES = ("jax", "jaxlib", "numpy", "tensorflow", "torch")


class UsageError(ValueError):
    """A wrong option, a file that cannot be used, or a device that is not there."""


class SignatureError(TypeError):
    """A function that cannot be called the way it is to be checked."""


class CrashError(RuntimeError):
    """A process that ran cases died. The command prints it as one line and exits with 1."""


class HangError(RuntimeError):
    """A call of a user's function that outlasted the timeout."""


class SideEffectError(RuntimeError):
    """A function that changed what is not its own. The message says what, as in "changes its argument"."""


def summarize(error: BaseException) -> str:
    """An exception as one line."""
    lines = str(error).strip().splitlines()
    return one_line(f"{type(error).__name__}: {lines[0][:400]}" if lines else type(error).__name__)


def is_from_framework(error: BaseException) -> bool:
    """Whether a framework raised it, in Python or in native code, and not a `raise` in its user's code."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None or f"raise {type(error).__name__}" in str(error):  # `tf.function` quotes the user's line.
        return False
    package = str(last.tb_frame.f_globals.get("__name__")).partition(".")[0]
    return (
        package in FRAMEWORK_PACKAGES
        or "RAISE" not in dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]
    )


def place_of(error: BaseException) -> str:
    """The last line of the user's own code that an exception passed through, if it is known."""
    others = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[1]))
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if frame.line and not any(map(path.is_relative_to, others)):
            return f"{path.name}:{frame.lineno}"
    return ""
