"""One probe of an observation against its expected value, element by element."""

from typing import NamedTuple

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.dtypes import epsilon, is_float
from crosscheck._core.probe import Probe
from crosscheck._judge.expectation import Expectation
from crosscheck._judge.findings import Measurement
from crosscheck._judge.limits import Tolerance
from crosscheck._judge.observation import Observation


class Difference(NamedTuple):
    """Arrays in the shape of the probe."""

    expected: np.ndarray
    error: np.ndarray
    limit: np.ndarray
    share: np.ndarray  # the error over the limit
    scale: np.ndarray  # the size of the terms

    @property
    def passes(self) -> bool:
        return not (self.share > 1).any()

    def measure(self, probe: Probe, uncertainty: np.ndarray | None) -> Measurement:
        # A finite difference across a jump is huge, and says nothing of the function's own error.
        own = self.error if uncertainty is None else np.maximum(self.error - uncertainty, 0)
        return Measurement(
            **probe._asdict(),
            elements=self.share.size,
            error=float(own.max(initial=0.0)),
            relative=float(_ratio(own, self.scale).max(initial=0.0)),
            share=float(self.share.max(initial=0.0)),
        )


def closest_difference(
    probe: Probe, expectation: Expectation, seen: Observation, tolerance: Tolerance
) -> Difference:
    """Each element's difference from the closest of the answers that are right for it."""
    best = _difference(probe, expectation.call, expectation.answers, seen, tolerance)
    for side in () if best.passes else expectation.sides:
        other = _difference(probe, expectation.call, side, seen, tolerance)
        closer = other.share < best.share
        best = Difference(*(np.where(closer, new, old) for new, old in zip(other, best, strict=True)))
        if best.passes:
            break
    return best


def _difference(
    probe: Probe, call: Call, right: Observation, seen: Observation, tolerance: Tolerance
) -> Difference:
    expected, actual = right.values[probe], seen.values[probe]
    if not (is_float(expected) or is_float(actual)):
        error = np.where(expected == actual, 0, np.abs(expected.astype(float) - actual).clip(1))
        limit = np.zeros(error.shape)
        return Difference(expected, error, limit, share=_ratio(error, limit), scale=np.ones(error.shape))
    stored = max(expected.dtype.name, actual.dtype.name, key=epsilon)
    expected, actual = np.asarray(expected, np.float64), np.asarray(actual, np.float64)
    limit, scale = tolerance.limits(probe, call, right, stored)
    for side in (seen, right):
        limit = limit + side.uncertainty[probe] if probe in side.uncertainty else limit
    with np.errstate(invalid="ignore", over="ignore"):
        error = np.abs(actual - expected)
    if not np.isfinite(error).all():
        # Whether a derivative that is not finite is NaN or infinite is not specified.
        both = ~np.isfinite(expected) & ~np.isfinite(actual)
        same = (expected == actual) | (np.isnan(expected) & np.isnan(actual))
        agree = same if probe.kind == "output" and not call.is_derivative else both
        error = np.where(np.isfinite(error), error, np.where(agree, 0, np.inf))
    return Difference(expected, error, np.asarray(limit), share=_ratio(error, limit), scale=scale)


def _ratio(error: np.ndarray, size: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratio = np.asarray(error / size)
    unclear = np.isnan(ratio)
    return np.where(unclear, np.where(error == 0, 0.0, np.inf), ratio) if unclear.any() else ratio
