"""Why a file cannot be read, in one line."""

from collections.abc import Iterator
from contextlib import contextmanager

from crosscheck._core.errors import UsageError, summarize
from crosscheck._core.text import one_line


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
