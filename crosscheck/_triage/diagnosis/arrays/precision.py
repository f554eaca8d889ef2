"""How far rounding may have moved an output, from the types of the arrays."""

from typing import NamedTuple

import numpy as np

from crosscheck._core.dtypes import dtype_name, epsilon, underflow
from crosscheck._triage.diagnosis.arrays.recording import Part, Recording

_SINGLE = epsilon("float32")
# Half precision that could move a position by more than this, in pixels, would excuse any convention.
_MOST_SHIFT = 0.25
# The same holds for an error of 1 in whole numbers that span less than this.
_LEAST_SPAN = 16


class Precision(NamedTuple):
    stored: float  # the relative error of a result in its type
    least: float  # what it may lose near 0
    sums: float = 64 * _SINGLE  # the relative error of weighing and summing up to 216 taps
    positions: float = 4 * _SINGLE  # the error of a position, relative to the image's length
    below: float = 0.0  # how far a whole number may lie under the value, and over it
    above: float = 0.0
    bounds: tuple[float, float] = (-np.inf, np.inf)  # at which whole numbers saturate
    note: str = ""

    def shift(self, pixels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        return self.positions * (np.abs(pixels) + size)

    def slack(self, values: np.ndarray, part: Part, mode: str) -> np.ndarray:
        magnitudes = np.abs(np.where(np.isfinite(values), values, 0))
        return (
            self.stored * magnitudes
            + self.least
            + (mode != "nearest") * self.sums * (magnitudes + part.typical)
        )


def precisions(recording: Recording) -> list[Precision]:
    """Those in which the output may have been computed. The finest, which is float32's, comes first."""
    values = recording.values
    result, coords = dtype_name(values.dtype), dtype_name(recording.points.dtype)
    finest = Precision(epsilon(result) and max(epsilon(result), _SINGLE), underflow(result))
    found = [finest]
    for name in sorted({result, dtype_name(recording.image.dtype)}, key=epsilon):
        if epsilon(name) > _SINGLE:
            found.append(finest._replace(sums=4 * epsilon(name), note=f"It sums in {name}."))
    if epsilon(coords) > _SINGLE and (shift := 2 * epsilon(coords) * max(recording.size)) <= _MOST_SHIFT:
        note = f"It computes in {coords}, which moves points by up to {shift:.1g} pixels."
        found.append(finest._replace(sums=4 * epsilon(coords), positions=epsilon(coords), note=note))
    some = values.ravel()[:: max(1, values.size // 65537)].astype(np.float64)
    some = some[np.isfinite(some)]
    if some.size and some.any() and (some == np.rint(some)).all():
        if values.dtype.kind in "iu":
            finest = finest._replace(
                bounds=(float(np.iinfo(values.dtype).min), float(np.iinfo(values.dtype).max))
            )
        found += [
            finest._replace(below=0.5, above=0.5, note="Its results are rounded to whole numbers."),
            finest._replace(below=1.0, note="Its results are rounded down, as a cast to integers does."),
        ] * bool(np.ptp(some) > 1)
        if np.ptp(some) >= _LEAST_SPAN:
            note = "Its results are whole numbers within 1 of the value, as in fixed-point arithmetic."
            found.append(finest._replace(below=1.0, above=1.0, note=note))
    return found
