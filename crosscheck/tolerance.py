"""How far a right answer may be from the oracle's. docs/tolerances.md derives the formula."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf, sqrt
from numbers import Real

import numpy as np

from crosscheck.dtypes import epsilon, underflow
from crosscheck.errors import UsageError

# Roundings that one term, or one position, goes through on its way into a result.
ROUNDINGS = 4


@dataclass(frozen=True)
class Accuracy:
    """What the rounding error of one call grows with."""

    compute: str = "float64"  # the type of weights and sums
    terms: float = 1.0  # the length of the sum behind one element
    reach: float = 0.0  # the largest position that is converted or folded, in pixels
    magnitude: float | None = None  # the size of a term; None takes the mean size of the expected values
    gains: Mapping[str, float] = field(default_factory=dict)  # a derivative's size over the result's

    @property
    def relative(self) -> float:
        return ROUNDINGS * epsilon(self.compute) * (sqrt(self.terms) + self.reach)

    def floor(self, expected: np.ndarray, by: tuple[str, ...]) -> float:
        """The size of the terms behind the magnitudes `expected`, a derivative `by` those arguments."""
        if self.magnitude is None:
            return float(expected.sum() / max(np.count_nonzero(expected), 1))
        return self.magnitude * float(np.prod([self.gains.get(name, 1.0) for name in by]))


@dataclass(frozen=True)
class Tolerance:
    """The user's own `atol + rtol * |expected|`, which replaces the derived limit if either is given."""

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) < inf):
                raise UsageError(f"{name} must be a finite number, 0 or more; got {value!r}")

    def limit(self, accuracy: Accuracy, expected: np.ndarray, scale: np.ndarray, stored: str) -> np.ndarray:
        """The limit for magnitudes `expected`, summed from terms of size `scale` and stored as `stored`."""
        if self.rtol is not None or self.atol is not None:
            # Without a given atol, an expected 0 would leave no room for any rounding.
            atol = accuracy.relative * scale if self.atol is None else self.atol
            return atol + (self.rtol or 0.0) * expected
        return accuracy.relative * scale + epsilon(stored) * expected + underflow(stored)
