"""What the rounding error of one call grows with. docs/tolerances.md derives the formula."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import sqrt
from typing import NamedTuple

import numpy as np

from crosscheck._core.dtypes import epsilon

# Roundings that one term, or one position, goes through on its way into a result.
ROUNDINGS = 4


class Spread(NamedTuple):
    """How a prefilter carries the rounding error of each sum to the pixels around it."""

    decay: float  # per pixel
    axes: tuple[int, ...]
    wraps: tuple[bool, ...]

    def of(self, sizes: np.ndarray) -> np.ndarray:
        """At each pixel, the largest of `sizes` within 15 pixels, lessened by its distance."""
        sizes = np.array(sizes)
        for axis, wraps in zip(self.axes, self.wraps, strict=True):
            lines = np.moveaxis(sizes, axis, 0)
            for step in (1, 2, 4, 8):
                carried = lines * self.decay**step
                behind, ahead = np.roll(carried, step, 0), np.roll(carried, -step, 0)
                if not wraps:
                    behind[:step] = ahead[-step:] = 0
                np.maximum(lines, np.maximum(behind, ahead), out=lines)
        return sizes


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    compute: str = "float64"  # the type of weights and sums
    terms: float = 1.0  # the length of the sum behind one element
    reach: float = 0.0  # the largest position that is converted or folded, in pixels
    magnitude: float | None = None  # the size of a term; None takes the mean size of the expected values
    gains: Mapping[str, float] = field(default_factory=dict)  # a derivative's size over the result's
    exact: bool = False  # whether the values, though not their derivatives, may not differ at all
    gathered: Mapping[str, float] = field(default_factory=dict)  # the further terms of a gradient's sum
    spread: Spread | None = None  # if the result is prefiltered after its sums are taken

    @property
    def relative(self) -> float:
        return self.relative_for("")

    def relative_for(self, argument: str) -> float:
        return (
            ROUNDINGS
            * epsilon(self.compute)
            * (sqrt(self.terms + self.gathered.get(argument, 0)) + self.reach)
        )

    def term_size(self, expected: np.ndarray, wrt: tuple[str, ...]) -> float:
        """The size of the terms behind the magnitudes `expected`, a derivative with respect to `wrt`."""
        if self.magnitude is None:
            return float(expected.sum() / max(np.count_nonzero(expected), 1))
        return self.magnitude * float(np.prod([self.gains.get(name, 1.0) for name in wrt]))
