"""How far a right answer may be from the expected one. docs/tolerances.md derives the formula."""

from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import NamedTuple

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.dtypes import epsilon, finite_magnitudes, underflow
from crosscheck._core.errors import UsageError
from crosscheck._core.probe import Probe
from crosscheck._judge.observation import Observation


class Limits(NamedTuple):
    """One number per element of a probe."""

    limit: np.ndarray  # the largest error that passes
    scale: np.ndarray  # the size of the terms behind the element


@dataclass(frozen=True)
class Tolerance:
    """The user's own `atol + rtol * |expected|`, which replaces the derived limit if either is given."""

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) < inf):
                raise UsageError(f"{name} must be a finite number, 0 or more; got {value!r}")

    @property
    def is_derived(self) -> bool:
        return self.rtol is None and self.atol is None

    def limits(self, probe: Probe, call: Call, expected: Observation, stored: str) -> Limits:
        """For a probe that is returned in the type `stored`."""
        sizes, accuracy = finite_magnitudes(expected.values[probe]), call.accuracy
        has_gains = probe.kind in ("forward", "second") and accuracy.gains
        along = [(name,) for name in call.wrt] if has_gains else [()]
        sums = accuracy.spread.of(sizes) if accuracy.spread and not probe.argument else sizes
        scale = sums + max(accuracy.term_size(sizes, (probe.argument, *other)) for other in along)
        if probe in expected.magnitudes:
            scale += finite_magnitudes(expected.magnitudes[probe])
        if self.is_derived and accuracy.exact and probe.kind == "output":
            return Limits(np.zeros(sizes.shape), scale)
        relative = accuracy.relative_for(probe.argument) if probe.kind == "gradient" else accuracy.relative
        if self.is_derived:
            return Limits(relative * scale + epsilon(stored) * sizes + underflow(stored), scale)
        # Without a given atol, an expected 0 would leave no room for any rounding.
        atol = relative * scale if self.atol is None else self.atol
        return Limits(atol + (self.rtol or 0.0) * sizes, scale)
