"""Tries one way of calling a function after another, and says best why none worked."""

import warnings
from collections.abc import Callable, Iterable
from typing import TypeVar

from crosscheck._core.errors import CrashError, HangError, UsageError, summarize

Way = TypeVar("Way")
_MOST_SHOWN = 3


class WrongResult(UsageError):
    """The function ran, but did not return what a sampler would. The `nearer`, the more that tells."""

    def __init__(self, message: str, nearer: int = 0) -> None:
        super().__init__(message)
        self.nearer = nearer


def first_working(ways: Iterable[Way], attempt: Callable[[Way], object], failure: str) -> Way:
    """The first of the `ways`, which `str` describes, on which `attempt` raises nothing."""
    complaints: dict[str, tuple[tuple, str]] = {}
    for way in ways:
        try:
            with warnings.catch_warnings(action="ignore"):
                attempt(way)
        except (CrashError, HangError) as error:
            raise UsageError(summarize(error)) from error
        except WrongResult as error:
            complaints.setdefault(f"result {error.nearer}", ((1, error.nearer), f"Given {way}, {error}."))
        except Exception as error:
            progress = _progress(error)
            complaints.setdefault(str(progress), (progress, f"Given {way}, it raises {summarize(error)}."))
        else:
            return way
    ranked = sorted(complaints.values(), key=lambda complaint: complaint[0], reverse=True)
    distinct = {words.partition(", it ")[2]: None for _, words in ranked}
    shown = [next(words for _, words in ranked if words.endswith(end)) for end in distinct]
    raise UsageError(" ".join([failure, *shown[:_MOST_SHOWN]]))


def _progress(error: Exception) -> tuple[int, ...]:
    """How far each frame had come. Most layouts fail at the first line, and the nearest one gets further."""
    offsets, frame = [0], error.__traceback__
    while frame is not None:
        offsets.append(frame.tb_lasti)
        frame = frame.tb_next
    return tuple(offsets)
