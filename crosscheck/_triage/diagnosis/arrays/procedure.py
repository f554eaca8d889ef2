"""Fits a convention to each saved output, and compares the outputs."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from crosscheck._core.errors import UsageError
from crosscheck._report.diagnoses import Diagnoses
from crosscheck._triage.diagnosis.arrays import differences
from crosscheck._triage.diagnosis.arrays.conclusion import conclude
from crosscheck._triage.diagnosis.arrays.recording import Recording, readings, recordings
from crosscheck._triage.diagnosis.arrays.search import Fit, best_fit


@np.errstate(all="ignore")  # Any of the arrays may hold NaN, infinity or huge values.
def examine(
    image: np.ndarray, coords: np.ndarray, outputs: Mapping[str, np.ndarray], explain: Callable[..., Any]
) -> Diagnoses:
    each = [_recordings(image, coords, output, name) for name, output in outputs.items()]
    ways = [[one for one in way if _all_have(each, one)] for way in each]
    if not all(ways):
        shapes = " and ".join(f"{name} {output.shape}" for name, output in outputs.items())
        raise UsageError(f"{shapes} cannot be results for the same points and channels")
    fits = [best_fit(way) for way in ways]
    # Outputs are compared point by point, so all are read as the one that is understood best.
    clearest = min(fits, key=lambda fit: fit.missed.mean()).recording
    fits = [_read_as(clearest, fit, way) for fit, way in zip(fits, ways, strict=True)]

    found = [conclude(fit, name) for fit, name in zip(fits, outputs, strict=True)]
    if len(fits) > 1:
        groups = [[0, later] for later in range(1, len(fits))]
    else:
        groups = [[0]] if fits[0].is_close and not fits[0].reproduces else []
    compared = [
        differences.compare([fits[i] for i in group], [found[i] for i in group], explain) for group in groups
    ]
    return Diagnoses(found, compared)


def _alike(one: Recording, other: Recording) -> bool:
    """Whether their values correspond, element by element."""
    return one.values.shape == other.values.shape and one.grid == other.grid


def _all_have(ways: list[list[Recording]], recording: Recording) -> bool:
    return all(any(_alike(recording, one) for one in way) for way in ways)


def _read_as(recording: Recording, fit: Fit, way: list[Recording]) -> Fit:
    return fit if _alike(fit.recording, recording) else best_fit(one for one in way if _alike(one, recording))


def _recordings(image: np.ndarray, coords: np.ndarray, output: np.ndarray, name: str) -> list[Recording]:
    if found := recordings(image, coords, output):
        if not found[0].usable.any():
            raise UsageError("coords holds no point whose coordinates are all finite and less than 1e6")
        return found
    shapes = f"image {image.shape} and coords {coords.shape}"
    swapped = " Are the image and the coords exchanged?" if recordings(coords, image, output) else ""
    if (arguments := next(readings(image, coords), None)) is None:
        raise UsageError(
            f"{shapes} are in no usual layout. An image has 2 or 3 spatial axes, and may have a batch before "
            "them and channels before or after. The points have as many components, on their last axis or "
            f"their first after the batch, and the same batch or none.{swapped}"
        )
    planes, points = arguments.image.planes(image), arguments.points.planes(coords)
    count, channels = max(len(planes), len(points)), planes.shape[1]
    raise UsageError(
        f"{name} has the shape {output.shape}, which does not go with {shapes}. Read as "
        f"{arguments.image_name()} and {arguments.points_name()}, those give "
        f"{(count, channels, *points.shape[2:])}: a batch, channels and points, in any usual layout.{swapped}"
    )
