"""The right answers to one request."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.probe import Probe, Request
from crosscheck._judge.observation import Observation


class Sides:
    """The answers with some `points` moved to each side of their kinks, computed only when asked for."""

    def __init__(self, find: Callable[[], np.ndarray], pending: Iterator[Observation]) -> None:
        self._find, self._pending, self._known = find, pending, list[Observation]()

    @cached_property
    def points(self) -> np.ndarray:
        return self._find()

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
    part_names: tuple[str, ...] = ()  # where they have better ones than their numbers

    def describe(self, probe: Probe) -> str:
        is_joint = self.request.joint and probe.kind == "gradient"
        return probe.describe(
            len(self.request.shapes), "all parts" if is_joint else self.part_name(probe.part)
        )

    def part_name(self, part: int) -> str:
        return self.part_names[part] if self.part_names else f"part {part}"

    @property
    def near_kinks(self) -> int:
        return int(self.near.points.sum()) if self.near else 0
