"""How far rounding may have moved an output, from the arrays' types and the values that they hold."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from crosscheck._core.dtypes import dtype_name, epsilon, numpy_dtype, underflow
from crosscheck._triage.diagnosis.arrays.recording import Part, Recording

_SINGLE = epsilon("float32")
# Half precision that could move a position by more than this, in pixels, would excuse any convention.
MOST_SHIFT = 0.25
# The same holds for an error of 1 in whole numbers that span less than this.
_LEAST_SPAN = 16
# Fewer distinct values than this may fit in half precision by chance.
_LEAST_DISTINCT = 16


class Precision(NamedTuple):
    stored: float  # the relative error of a result in its type
    least: float  # what it may lose near 0
    sums: float = 64 * _SINGLE  # the relative error of weighing and summing up to 216 taps
    positions: float = 4 * _SINGLE  # the error of a position, relative to the image's length
    below: float = 0.0  # how far a whole number may lie under the value, and over it
    above: float = 0.0
    bounds: tuple[float, float] = (-np.inf, np.inf)  # at which the results saturate
    clips: bool = False  # whether those are narrower than the type's, so that no call of ours has them
    cast: str | None = None  # the type to which the coordinates are rounded first
    note: str = ""

    def shift(self, pixels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        return self.positions * (np.abs(pixels) + size)

    def slack(self, values: np.ndarray, part: Part, mode: str) -> np.ndarray:
        magnitudes = np.abs(np.where(np.isfinite(values), values, 0))
        summing = 0 if mode == "nearest" else self.sums * (magnitudes + part.typical)
        return self.stored * magnitudes + self.least + summing


def precisions(recording: Recording) -> list[Precision]:
    """Those in which the output may have been computed. The finest, which is float32's, comes first."""
    result = dtype_name(recording.values.dtype)
    finest = Precision(epsilon(result) and max(epsilon(result), _SINGLE), underflow(result))
    some = recording.values.ravel()[:: max(1, recording.values.size // 65537)].astype(np.float64)
    some = np.unique(some[np.isfinite(some)])
    if len(some) < 2:
        return [finest]
    if (some == np.rint(some)).all():
        return [finest, *_halves(recording, finest, result), *_whole(recording, finest, np.ptp(some))]
    return [finest, *_halves(recording, finest, _narrowest(some, result)), *_clipped(recording, finest)]


def _narrowest(values: np.ndarray, saved: str) -> str:
    """A model that runs in half precision often hands back float32."""
    for name in ("bfloat16", "float16"):
        if len(values) >= _LEAST_DISTINCT and (values.astype(numpy_dtype(name)) == values).all():
            return name
    return saved


def _halves(recording: Recording, finest: Precision, result: str) -> Iterator[Precision]:
    image, coords = dtype_name(recording.image.dtype), dtype_name(recording.points.dtype)
    if epsilon(result) > _SINGLE:
        finest = finest._replace(stored=epsilon(result), least=underflow(result))
    for name in sorted({result, image}, key=epsilon):
        if epsilon(name) > _SINGLE:
            yield finest._replace(sums=4 * epsilon(name), note=f"It sums in {name}.")
    if epsilon(result) > max(epsilon(coords), _SINGLE):
        note = f"It rounds the coordinates to {result}, and its results too."
        finest, coords = finest._replace(sums=4 * epsilon(result), cast=result, note=note), result
        yield finest
    shift = 2 * epsilon(coords) * max(recording.size)
    if epsilon(coords) > _SINGLE and shift <= MOST_SHIFT:
        note = f"It computes in {coords}, which moves points by up to {shift:.1g} pixels."
        yield finest._replace(sums=4 * epsilon(coords), positions=epsilon(coords), note=note)


def _whole(recording: Recording, finest: Precision, span: float) -> Iterator[Precision]:
    if recording.values.dtype.kind in "iu":
        limits = np.iinfo(recording.values.dtype)
        finest = finest._replace(bounds=(float(limits.min), float(limits.max)))
    yield finest._replace(below=0.5, above=0.5, note="Its results are rounded to whole numbers.")
    if span > 1:
        yield finest._replace(below=1.0, note="Its results are rounded down, as a cast to integers does.")
    if span >= _LEAST_SPAN:
        note = "Its results are whole numbers within 1 of the value, as in fixed-point arithmetic."
        yield finest._replace(below=1.0, above=1.0, note=note)


def _clipped(recording: Recording, finest: Precision) -> Iterator[Precision]:
    """Cubics overshoot, so scikit-image clips to the image's range, and many people to [0, 1]."""
    arrays = (recording.image, recording.values)
    low = min(float(np.fmin.reduce(array, axis=None)) for array in arrays)
    high = max(float(np.fmax.reduce(array, axis=None)) for array in arrays)
    if low < high:
        note = f"Beyond sampling, it clips the values to [{low:g}, {high:g}]."
        yield finest._replace(bounds=(low, high), clips=True, note=note)
