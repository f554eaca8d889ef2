"""One probe of an observation against its expected value, element by element."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.dtypes import epsilon, is_float
from crosscheck._core.probe import Probe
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
            estimated=uncertainty is not None,
        )


def difference_from(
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


def difference_from_range(differences: Sequence[Difference], actual: np.ndarray) -> Difference:
    """From the nearest number between the least and the greatest of the expected values."""
    expected, _, limits, _, scales = map(np.array, zip(*differences, strict=True))
    actual, limit = np.asarray(actual, np.float64), limits.max(axis=0)
    nearest = np.clip(np.nan_to_num(actual), expected.min(axis=0), expected.max(axis=0))
    with np.errstate(invalid="ignore"):
        error = np.nan_to_num(np.abs(actual - nearest), nan=np.inf, posinf=np.inf)
    return Difference(nearest, error, limit, _ratio(error, limit), scales.max(axis=0))


def _ratio(error: np.ndarray, size: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratio = np.asarray(error / size)
    unclear = np.isnan(ratio)
    return np.where(unclear, np.where(error == 0, 0.0, np.inf), ratio) if unclear.any() else ratio
