"""Errors that the command prints as one line. For the first two, which are the caller's, it exits with 2."""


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
