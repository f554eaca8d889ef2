"""Says where a probe is wrong: the worst element, the point behind it, and maps for the HTML report."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from crosscheck._core.probe import Probe
from crosscheck._judge.difference import Difference
from crosscheck._judge.expectation import Expectation
from crosscheck._judge.findings import Evidence, Measurement, Mismatch
from crosscheck._judge.observation import Observation

_EVIDENCE_SIDE = 320


def locate(probe: Probe, expectation: Expectation, actual: np.ndarray, difference: Difference) -> Mismatch:
    call, name = expectation.call, expectation.describe(probe)
    error, share = difference.error, difference.share
    wrong = np.flatnonzero(share > 1)
    # The first of the worst, so that among infinite shares the largest error is named.
    worst = int(wrong[np.lexsort((-error.ravel()[wrong], -share.ravel()[wrong]))[0]])
    index = tuple(int(i) for i in np.unravel_index(worst, share.shape))
    expected, got = difference.expected[index].item(), np.asarray(actual[index]).item()
    limit = float(difference.limit[index])

    where, coordinate, pixel = "", None, None
    points = points_of(probe, expectation, np.concatenate([[worst], wrong]), share.shape)
    if points is not None and call.positions is not None:
        argument = call.arrays[call.positions.argument]
        coordinate = tuple(call.positions.components(argument)[points[0]].tolist())
        pixel = tuple(call.positions.pixels(argument)[points[0]].tolist())
        where = f", {call.positions.argument} {_numbers(coordinate)}"
        where += f" = pixel {_numbers(pixel)}" if str(pixel) != str(coordinate) else ""
        where += f" of {'x'.join(map(str, call.positions.size))}"
    bound = f", limit {limit:.2g}" if np.isfinite(share[index]) else ""
    is_pixel = call.window is not None and probe.argument == call.image
    shown = call.window.locate(index) if call.window and is_pixel else index
    return Mismatch(
        # A division by 0 is seldom the same fault as a wrong number.
        cause=f"wrong {name}" + ", not finite" * bool(np.isfinite(expected) and not np.isfinite(got)),
        message=f"{name} at {list(shown)}{where}: expected {expected!r}, got {got!r} "
        f"(error {error[index]:.2g}{bound}); {len(wrong)} of {share.size} elements differ",
        probe=probe,
        index=index,
        expected=expected,
        actual=got,
        limit=limit,
        wrong=len(wrong),
        coordinate=coordinate,
        pixel=pixel,
        points=None if points is None else np.unique(points),
        evidence=Evidence(_thumbnail(_error_map(probe, expectation, error))),
    )


def with_jacobians(
    mismatch: Mismatch, measurements: Sequence[Measurement], expectation: Expectation, seen: Observation
) -> Mismatch:
    """The mismatch with the Jacobians of its own argument as evidence, or else those that differ."""
    dense = [m for m in measurements if m.kind == "jacobian" and m.elements]
    if not dense or mismatch.probe is None or mismatch.evidence is None:
        return mismatch
    own = mismatch.probe.argument
    best = max(dense, key=lambda m: (m.argument == own, m.share > 1, -m.elements))
    probe, rows = Probe("jacobian", best.argument, best.part), prod(expectation.request.shapes[best.part])
    expected, actual = (
        _thumbnail(side.values[probe].reshape(rows, -1)) for side in (expectation.answers, seen)
    )
    return replace(mismatch, evidence=Evidence(mismatch.evidence.errors, best.argument, expected, actual))


def _numbers(values: tuple[float, ...]) -> str:
    return f"({', '.join(f'{value:.9g}' for value in values)})"


def points_of(
    probe: Probe, expectation: Expectation, elements: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray | None:
    """The point behind each of the `elements` of a probe, if they have one."""
    positions = expectation.call.positions
    if positions is None:
        return None
    argument = expectation.call.arrays[positions.argument]
    if probe.kind in ("gradient", "second") or positions.owners is None:
        own = probe.argument == positions.argument
        return positions.point_of(elements % argument.size, argument.shape) if own else None
    result = shape[: len(expectation.request.shapes[probe.part])]
    return np.broadcast_to(positions.owners, result).flat[elements // prod(shape[len(result) :])]


def _error_map(probe: Probe, expectation: Expectation, error: np.ndarray) -> np.ndarray:
    """The error as a matrix: a Jacobian as itself, the rest along their two longest axes."""
    if probe.kind == "jacobian":
        return error.reshape(prod(expectation.request.shapes[probe.part]), -1)
    error = np.atleast_2d(error)
    return error.max(axis=tuple(np.argsort(error.shape, kind="stable")[:-2]))


def _thumbnail(matrix: np.ndarray) -> np.ndarray:
    """At most `_EVIDENCE_SIDE` a side, each cell the most extreme of its block."""
    matrix = matrix.astype(np.float64)
    for axis, length in enumerate(matrix.shape):
        starts = np.arange(0, length, -(-length // _EVIDENCE_SIDE))
        high, low = np.maximum.reduceat(matrix, starts, axis), np.minimum.reduceat(matrix, starts, axis)
        matrix = np.where(-low > high, low, high)
    with np.errstate(over="ignore"):
        return matrix.astype(np.float32)
