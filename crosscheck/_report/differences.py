"""Where two outputs of a sampler differ, and the same in words."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from crosscheck._report.grouping import counted

# In a picture, each hides those before it.
KINDS = {
    "rounding": "by no more than their precision allows",
    "inside": "where every neighbour is a pixel of the image",
    "outside": "beyond the image's outer edges",
    "edges": "in the image, with a neighbour beyond it",
    "ties": "halfway between two pixels, under nearest",
    "non-finite": "a value or a coordinate is not finite, or a coordinate is huge",
}


@dataclass(frozen=True)
class Point:
    item: int  # in the batch
    channel: int
    index: tuple[int, ...]  # among the points
    coords: tuple[float, ...]  # as they were given
    pixel: tuple[float, ...]  # where the first output's convention puts them, in array order
    values: tuple[float, float]

    @property
    def gap(self) -> float:
        gap = abs(self.values[0] - self.values[1])
        return math.inf if math.isnan(gap) else gap

    def __str__(self) -> str:
        first, second = self.values
        digits = next((d for d in (7, 9) if f"{first:.{d}g}" != f"{second:.{d}g}"), 17)
        return (
            f"{first:.{digits}g} against {second:.{digits}g}, at item {self.item}, channel {self.channel}, "
            f"point {list(self.index)} = ({', '.join(f'{c:.7g}' for c in self.coords)})"
        )


@dataclass(frozen=True)
class Tally:
    count: int
    worst: Point


class Map(NamedTuple):
    caption: str
    kinds: np.ndarray  # 0 for none, and else 1 + an index in `KINDS`
    background: np.ndarray | None = None  # grey levels


@dataclass(frozen=True, repr=False)
class Differences:
    names: tuple[str, str]
    points: int  # that were compared
    kinds: dict[str, Tally]  # of those that occur
    conventions: list[str]  # in what the two outputs' conventions differ
    explanations: dict[str, str] = field(default_factory=dict)  # of the worst point, by output
    maps: list[Map] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        """The number of differing points of each kind."""
        return {name: self.kinds[name].count if name in self.kinds else 0 for name in KINDS}

    @property
    def agree(self) -> bool:
        """Whether they differ by rounding at most."""
        return set(self.kinds) <= {"rounding"}

    @property
    def worst(self) -> Point | None:
        """The largest difference that is more than rounding. One with a position can be explained."""
        points = [tally.worst for name, tally in self.kinds.items() if name != "rounding"]
        return max(
            points, key=lambda point: (all(abs(p) < 1e12 for p in point.pixel), point.gap), default=None
        )

    @property
    def verdict(self) -> str:
        both, counts, points = (
            " and ".join(self.names).capitalize(),
            self.counts,
            counted(self.points, "point"),
        )
        if not self.kinds:
            return f"{both} are equal, at {points}."
        if self.agree:
            return f"{both} differ only by rounding, at {counts['rounding']:,} of {points}."
        beyond = sum(counts.values()) - counts["rounding"]
        return f"{both} differ by more than rounding at {beyond:,} of {points}."

    @property
    def ranked(self) -> list[tuple[str, Tally]]:
        return sorted(self.kinds.items(), key=lambda pair: (pair[0] == "rounding", -pair[1].count))

    def __str__(self) -> str:
        lines = [self.verdict]
        for name, tally in self.ranked:
            lines += [
                f"  {name:<11} {counted(tally.count, 'point')}: {KINDS[name]}",
                f"{'':<14}worst: {tally.worst}",
            ]
        if self.conventions:
            lines += ["Their conventions differ in:", *(f"  {line}" for line in self.conventions)]
        for name, text in self.explanations.items():
            lines += ["", f"The worst point, under the convention of {name}:"]
            lines += [f"  {line}".rstrip() for line in text.split("\n")]
        return "\n".join(lines)

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        return {
            "names": self.names,
            "points": self.points,
            "kinds": {name: asdict(tally) for name, tally in self.kinds.items()},
            "conventions": self.conventions,
            "explanations": self.explanations,
        }
