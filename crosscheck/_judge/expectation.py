"""The right answers to one request."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.probe import Request
from crosscheck._judge.observation import Observation


class Sides:
    """The answers with some `points` moved to each side of their kinks, computed only when asked for."""

    def __init__(self, points: np.ndarray, pending: Iterator[Observation]) -> None:
        self.points, self._pending, self._known = points, pending, list[Observation]()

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
    near: Sides | None = None  # of the points that may be taken as on either side
    on_or_near: Sides | None = None  # also of those that are on a kink exactly

    @property
    def near_kinks(self) -> int:
        return int(self.near.points.sum()) if self.near else 0
