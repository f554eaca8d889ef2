"""What a sampling call's arguments say about its result: types, points, rounding error and cost."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from crosscheck._core.accuracy import Accuracy, Spread
from crosscheck._core.dtypes import finite_magnitudes, is_float, largest
from crosscheck._core.positions import Positions
from gridtruth.kernel_widths import WIDTHS
from gridtruth.options import SPLINE_MARGIN, SPLINES
from gridtruth.shapes import Layout

HUGE = 2**30  # A coordinate from here on stands for one that no integer type holds.
# The most that a prefilter amplifies, along one axis: what it does to pixels of alternating sign.
_PREFILTER_GAINS = {"spline2": 2.0, "spline3": 3.0, "spline4": 4.8, "spline5": 7.5}
# Its largest pole, which is how much of a pixel it passes on to the next.
_PREFILTER_POLES = {"spline2": 0.172, "spline3": 0.268, "spline4": 0.362, "spline5": 0.431}
_PREFILTER_TERMS = 40  # of an axis's running sums, before their decay hides the rest
_MOST_DENSE_WORK = 8_000_000  # elements touched by all the backward passes of a dense Jacobian
MOST_DENSE_ROWS = 600
# Among non-finite numbers, a cotangent of 0 may or may not silence a derivative.
_AMONG_NANS = frozenset({"jacobian", "forward", "second"})


class Interpolant(NamedTuple):
    mode: str
    prefilter: bool = False
    padding: str | tuple[str, ...] = "mirror"

    @property
    def is_filtered(self) -> bool:
        return self.prefilter and self.mode in SPLINES


def compute_type(*arrays: np.ndarray) -> str:
    """The type of weights and sums."""
    return "float64" if any(array.dtype == np.float64 for array in arrays) else "float32"


def result_type(image: np.ndarray, positions: np.ndarray, *, copies: bool = False) -> str:
    return image.dtype.name if copies or is_float(image) else compute_type(positions)


def unspecified_beside(image: np.ndarray) -> frozenset[str]:
    return _AMONG_NANS if is_float(image) and not np.isfinite(image).all() else frozenset()


def point_owners(layout: Layout, batch: int) -> np.ndarray:
    """Which point each element of a result belongs to, for coords that have a `batch` or none."""
    shape = (batch, *layout.points) if layout.batched_coords else layout.points
    owners = np.arange(prod(shape)).reshape(shape)
    if layout.channels_last and layout.leading:
        return owners[..., None]
    return owners[:, None] if layout.batched_coords else owners


def sampling_accuracy(
    positions: Positions,
    coords: np.ndarray | None,
    interpolant: Interpolant,
    values: Mapping[str, Any],
    compute: str,
) -> Accuracy:
    """For a weighted sum of the named `values`. Without `coords`, no position is converted or folded."""
    ndim, lengths = len(positions.size), np.array(positions.size)
    size = max(largest(np.asarray(value)) for value in values.values()) or 1.0
    terms, growth, reach = float(WIDTHS[interpolant.mode] ** ndim), 1.0, 0.0
    if interpolant.is_filtered:
        terms, growth = terms + _PREFILTER_TERMS * ndim, _PREFILTER_GAINS[interpolant.mode] ** (ndim / 2)
    if coords is not None:
        points = positions.pixels(coords)
        distances = finite_magnitudes(points)
        reach = largest(distances[distances < HUGE]) + max(positions.size)
        if interpolant.padding == "extrapolate":
            beyond = np.maximum(-points, points - lengths + 1).clip(0)
            growth = largest(np.prod(1 + 2 * beyond, axis=-1)) or 1.0
    gains = {**dict.fromkeys(values, 1 / size), positions.argument: 2 * largest(positions.pixels_per_unit)}
    return Accuracy(compute=compute, terms=terms, reach=reach, magnitude=size * growth, gains=gains)


def with_gradient_sums(accuracy: Accuracy, layout: Layout, image: str, points: str) -> Accuracy:
    """A point's gradient sums over the channels, and a pixel's over all the points that may reach it."""
    return replace(accuracy, gathered={image: prod(layout.points), points: layout.channels})


def prefilter_spread(layout: Layout, interpolant: Interpolant) -> Spread | None:
    """For `splat`, whose prefilter comes last: beside a crowded pixel, large sums cancel to a small one."""
    if not interpolant.is_filtered:
        return None
    ndim, padding = len(layout.size), interpolant.padding
    end = -1 if layout.channels_last and layout.leading else 0
    paddings = (padding,) * ndim if isinstance(padding, str) else padding
    wraps = tuple(name == "wrap" for name in paddings)
    return Spread(_PREFILTER_POLES[interpolant.mode], tuple(range(end - ndim, end)), wraps)


def affords_dense(layout: Layout, elements: int, interpolant: Interpolant) -> bool:
    """Whether dense Jacobians of a result with so many `elements` are worth their time."""
    grows = interpolant.is_filtered and interpolant.padding not in ("reflect", "mirror", "wrap")
    pixels = layout.batch * layout.channels * prod(n + 2 * SPLINE_MARGIN * grows for n in layout.size)
    work = elements * WIDTHS[interpolant.mode] ** len(layout.size) + 4 * pixels
    return elements <= MOST_DENSE_ROWS and elements * work <= _MOST_DENSE_WORK
