"""Fits a convention to a sampler: first its units, then its kernel, then what lies outside."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from crosscheck._core.errors import summarize
from crosscheck._triage.diagnosis import units
from crosscheck._triage.diagnosis.convention import EDGES, Convention, Edge
from crosscheck._triage.diagnosis.layouts import CHANNELS, POINTS, SIZE, Refusal, Sampler
from gridtruth.options import MODES, SPLINE_MARGIN, SPLINES

# What float32 loses on positions of some 100 pixels, times the slope of noise, with room to spare.
AGREEMENT = 3e-4
# Coordinates that are well inside the image if they are normalized, from 0 to 1, or pixels.
_RANGES = ((-0.3, 0.3), (0.35, 0.65), (10.0, 18.0))
_KERNELS = (
    *(
        (mode, True)
        for mode in sorted(MODES, key=lambda mode: (mode != "linear", mode in SPLINES, mode != "spline3"))
    ),
    *((mode, False) for mode in SPLINES),
)
_STEPS = ((None, False), *product((32, 256, 64, 128, 16, 8, 4), (False, True)))


def differences(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Per point, the worst over channels; relative where values are large, and 1 for a NaN on one side."""
    with np.errstate(invalid="ignore"):
        error = np.abs(actual - expected) / np.maximum(1, np.abs(expected))
    same = (expected == actual) | (np.isnan(expected) & np.isnan(actual))
    return np.where(same, 0, np.where(np.isfinite(error), error, 1)).max(axis=0)


def off_ties(pixels: np.ndarray) -> np.ndarray:
    """Positions that float32 cannot round across a tie, or across a step of 1/256 pixel."""
    return (np.floor(pixels * 512) + 1 / 3) / 512


def calibrate(sampler: Sampler, rng: np.random.Generator) -> Sampler:
    """The sampler, with any scaling, offset or mixing of the channels undone. Constant images show those."""
    constants = np.concatenate([np.zeros((1, CHANNELS)), np.eye(CHANNELS)])
    for low, high in _RANGES[1:]:
        points = rng.uniform(low, high, (POINTS, 2))
        try:
            read = np.array(
                [sampler(np.ones((CHANNELS, *SIZE)) * c[:, None, None], points) for c in constants]
            )
        except Refusal:
            continue
        if not np.isfinite(read).all() or np.ptp(read, axis=-1).max() > AGREEMENT * np.abs(read).max():
            continue
        bias, *columns = read.mean(axis=-1)
        mixing = np.transpose(columns - bias)
        if np.allclose([*mixing, bias], [*np.eye(CHANNELS), 0 * bias], atol=AGREEMENT):
            return sampler
        if np.linalg.cond(mixing) < 100:
            return replace(sampler, mixing=mixing, bias=bias[:, None])
    return sampler


def fit(sampler: Sampler, rng: np.random.Generator) -> Convention | None:
    """The best convention; None if the function does not read a ramp like any sampler."""
    located = _locate(sampler, rng)
    if located is None:
        return None
    candidates, points = located
    image = rng.uniform(-1, 1, (CHANNELS, *SIZE))
    actual = sampler(image, points)
    inside = (
        replace(
            candidate, mode=mode, prefilter=prefilter, edge=Edge("mirror"), steps=steps, truncates=truncates
        )
        for mode, prefilter in _KERNELS
        for candidate in candidates
        for steps, truncates in (_STEPS[:1] if mode == "nearest" else _STEPS)
    )
    best = _best(inside, image, points, actual)
    try:
        return _fit_edge(sampler, best, image, rng)
    except Refusal as refusal:
        raised = summarize(refusal.__cause__ or refusal)
        note = f"It has no padding, and was compared inside the image alone. Outside, it raises {raised}"
        return replace(best, edge=Edge("zeros", "mirror", raises=True, note=note))


def _best(
    candidates: Iterable[Convention], image: np.ndarray, points: np.ndarray, actual: np.ndarray
) -> Convention:
    """The first that agrees, or else the closest. A later, odder one must be clearly closer."""
    best, least = Convention(), np.inf
    for candidate in candidates:
        errors = np.sort(differences(candidate.predict(image, points), actual))
        # A few points may have fallen on the other side of a tie.
        if errors[-len(errors) // 100] < AGREEMENT:
            return candidate
        if errors.mean() < 0.7 * least:
            best, least = candidate, errors.mean()
    return best


def _locate(sampler: Sampler, rng: np.random.Generator) -> tuple[list[Convention], np.ndarray] | None:
    """Samples ramps, whose values say where a point fell. Returns units that come close, and the points."""
    centre = (np.array(SIZE) - 1) / 2
    ramps = np.stack([np.ones(SIZE), *(np.indices(SIZE) - centre[:, None, None])])
    for low, high in _RANGES:
        points = rng.uniform(low, high, (POINTS, 2)).astype(np.float32).astype(np.float64)
        try:
            gain, *readings = sampler(ramps, points) - sampler(np.zeros_like(ramps), points)
        except Refusal:
            continue  # in the function's own units, this range may lie outside
        if not np.isfinite([gain, *readings]).all() or np.abs(gain).min() < 1e-3:
            continue
        pixels = np.transpose(readings / gain) + centre
        design = np.column_stack([points, np.ones(POINTS)])
        matrix = np.linalg.lstsq(design, pixels)[0]
        xy = abs(matrix[1, 0]) > abs(matrix[0, 0])
        scale, fitted = np.diag(matrix[1::-1] if xy else matrix[:2]), design @ matrix
        if np.abs(fitted - pixels).max() > 1 or np.abs(scale).min() * (high - low) < 2:
            continue
        known = [Convention(entry, bool(xy)) for entry in units.KNOWN]
        close = [c for c in known if np.abs(c.to_pixels(points, SIZE) - fitted).max() < 0.2]
        offset = (pixels - (points[:, ::-1] if xy else points) * scale).mean(axis=0)
        return [*close, Convention(units.measured(scale, offset), bool(xy))], points
    return None


def _fit_edge(
    sampler: Sampler, inside: Convention, image: np.ndarray, rng: np.random.Generator
) -> Convention:
    size = np.array(SIZE)
    far = inside.from_pixels(np.full((1, 2), -SPLINE_MARGIN - 4.25), SIZE)  # past the reach of every kernel
    inside = replace(inside, fill=float(f"{sampler(np.zeros_like(image), far)[0, 0]:.7g}") + 0.0)
    # Each half of the points leaves the image along one axis, most of them by little.
    pixels = rng.uniform(0.4, 0.6, (POINTS, 2)) * size
    halves = np.array_split(np.arange(POINTS), 2)
    for axis, rows in enumerate(halves):
        out = np.where(
            rng.random(len(rows)) < 0.6,
            rng.uniform(-2, 3, len(rows)),
            rng.uniform(0, 2 * size[axis], len(rows)),
        )
        pixels[rows, axis] = np.where(rng.random(len(rows)) < 0.5, -out, size[axis] - 1 + out)
    points = inside.from_pixels(off_ties(pixels), SIZE)
    actual = sampler(image, points)

    def candidates(edges: Iterable[Edge]) -> Iterator[Convention]:
        usable = (edge for edge in edges if inside.mode == "linear" or "extrapolate" not in edge.padding)
        return (replace(inside, edge=edge) for edge in usable)

    def with_per_axis() -> Iterator[Convention]:
        yield from candidates(EDGES)
        plain = [edge for edge in EDGES if not edge.note]
        first, second = (
            str(_best(candidates(plain), image, points[r], actual[:, r]).edge.padding) for r in halves
        )
        yield from candidates([Edge((first, second))] if first != second else [])

    best = _best(with_per_axis(), image, points, actual)
    return best if "zeros" in best.edge.padding or best.edge.taps == "zeros" else replace(best, fill=0.0)
