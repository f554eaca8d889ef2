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
    # The first complaint at each stage. Any result, however wrong, is a later stage than any exception.
    complaints: dict[tuple[int, ...], tuple[Way, str]] = {}
    for way in ways:
        try:
            with warnings.catch_warnings(action="ignore"):
                attempt(way)
        except (CrashError, HangError) as error:
            raise UsageError(summarize(error)) from error
        except WrongResult as error:
            complaints.setdefault((1, error.nearer), (way, str(error)))
        except Exception as error:
            complaints.setdefault((0, *_progress(error)), (way, f"it raises {summarize(error)}"))
        else:
            return way
    sentences: dict[str, str] = {}
    for stage in sorted(complaints, reverse=True):
        way, words = complaints[stage]
        sentences.setdefault(words, f"Given {way}, {words}.")
    raise UsageError(" ".join([failure, *list(sentences.values())[:_MOST_SHOWN]]))


def _progress(error: Exception) -> tuple[int, ...]:
    """How far each frame had come. Most layouts fail at the first line, and the nearest one gets further."""
    offsets, frame = [], error.__traceback__
    while frame is not None:
        offsets.append(frame.tb_lasti)
        frame = frame.tb_next
    return tuple(offsets)
