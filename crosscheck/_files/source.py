"""What a user names: a file, perhaps with the key of one array in it, and why it cannot be read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from crosscheck._core.errors import UsageError, summarize
from crosscheck._core.text import one_line


def split_key(spec: str | os.PathLike[str]) -> tuple[str, str | None]:
    """`FILE:KEY` as its parts. Both may hold colons: the file is the longest start that exists."""
    text = path = os.fspath(spec)
    while ":" in path and not os.path.exists(path):
        path = path.rpartition(":")[0]
    return (path, text[len(path) + 1 :]) if path != text and os.path.isfile(path) else (text, None)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns whatever is raised into a `UsageError` of one line that names the file."""
    try:
        yield
    except Exception as error:
        # Each decoder has exceptions of its own for a damaged file.
        raise UsageError(one_line(f"cannot read {name}: {_reason(error)}")) from error


def _reason(error: Exception) -> str:
    if isinstance(error, UsageError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    package = error.name if isinstance(error, ImportError) else None
    if package or "requires the 'imagecodecs'" in str(error):
        package = package or "imagecodecs"
        return f"its encoding needs the {package} package (pip install {package})"
    return f"it is damaged, cut short or not supported ({summarize(error)})"
