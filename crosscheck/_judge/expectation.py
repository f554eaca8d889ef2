"""The right answers to one request."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from crosscheck._core.call import Call
from crosscheck._core.probe import Request
from crosscheck._judge.observation import Observation


class Sides:
    """The answers with the points that are near kinks moved to each side, computed only when asked for."""

    def __init__(self, pending: Iterator[Observation] | None = None) -> None:
        self._pending, self._known = pending or iter(()), list[Observation]()

    def __iter__(self) -> Iterator[Observation]:
        yield from list(self._known)
        for side in self._pending:
            self._known.append(side)
            yield side


@dataclass(frozen=True)
class Expectation:
    call: Call
    request: Request
    answers: Observation
    near_kinks: int = 0  # points that may be taken as on either side
    sides: Sides = field(default_factory=Sides)
