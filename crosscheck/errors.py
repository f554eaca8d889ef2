"""The errors that are the caller's to fix. The command prints them as one line and exits with 2."""


class UsageError(ValueError):
    """A wrong option, a file that cannot be used, or a device that is not there."""


class SignatureError(TypeError):
    """A function that cannot be called the way it is to be checked."""


def summarize(error: BaseException) -> str:
    """An exception as one line."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:400]}" if lines else type(error).__name__
