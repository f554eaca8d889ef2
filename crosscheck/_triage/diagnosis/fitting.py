"""Fits a convention to a sampler: first its units, then its kernel, then what lies outside."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from crosscheck._core.errors import summarize
from crosscheck._engine import oracle
from crosscheck._triage.diagnosis import units
from crosscheck._triage.diagnosis.convention import EDGES, KERNELS, STEPS, Convention, Edge
from crosscheck._triage.diagnosis.sampler import CHANNELS, POINTS, Refusal, Sampler
from gridtruth.options import SPLINE_MARGIN

# What float32 loses on positions of some 100 pixels, times the slope of noise, with room to spare.
AGREEMENT = 3e-4
# Coordinates that are well inside the image if they are normalized, from 0 to 1, or pixels.
_RANGES = ((-0.3, 0.3), (0.35, 0.65), (10.0, 18.0))


def predict(convention: Convention, image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The oracle's values `(C, P)` of an image `(C, *S)` at the function's own `points`."""
    size = image.shape[1:]
    return convention.predict(
        lambda **given: oracle.evaluate("sample", image=image, **given)[0],
        convention.to_pixels(points, size),
        size,
    )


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
    images = np.multiply.outer(constants, np.ones(sampler.sizes.image))
    for low, high in _RANGES[1:]:
        points = rng.uniform(low, high, (POINTS, sampler.ndim))
        try:
            read = np.array([sampler(image, points) for image in images])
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
    image = rng.uniform(-1, 1, (CHANNELS, *sampler.sizes.image))
    actual = sampler(image, points)
    inside = (
        replace(
            candidate, mode=mode, prefilter=prefilter, edge=Edge("mirror"), steps=steps, truncates=truncates
        )
        for mode, prefilter in KERNELS
        for candidate in candidates
        for steps, truncates in (STEPS[:1] if mode == "nearest" else STEPS)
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
    best, least = None, np.inf
    for candidate in candidates:
        errors = np.sort(differences(predict(candidate, image, points), actual))
        # A few points may have fallen on the other side of a tie.
        if errors[-len(errors) // 100] < AGREEMENT:
            return candidate
        if errors.mean() < 0.7 * least:
            best, least = candidate, errors.mean()
    assert best is not None
    return best


def _locate(sampler: Sampler, rng: np.random.Generator) -> tuple[list[Convention], np.ndarray] | None:
    """Samples ramps, whose values say where a point fell. Returns units that come close, and the points."""
    size = sampler.sizes.image
    centre = (np.array(size) - 1) / 2
    ramps = np.stack(
        [np.ones(size), *(ramp - middle for ramp, middle in zip(np.indices(size), centre, strict=True))]
    )
    for low, high in _RANGES:
        points = rng.uniform(low, high, (POINTS, sampler.ndim)).astype(np.float32).astype(np.float64)
        try:
            gain, *readings = sampler(ramps, points) - sampler(np.zeros_like(ramps), points)
        except Refusal:
            continue  # in the function's own units, this range may lie outside
        if not np.isfinite([gain, *readings]).all() or np.abs(gain).min() < 1e-3:
            continue
        pixels = np.transpose(readings / gain) + centre
        design = np.column_stack([points, np.ones(POINTS)])
        matrix = np.linalg.lstsq(design, pixels)[0]
        order = tuple(np.abs(matrix[:-1]).argmax(axis=0).tolist())
        scale, fitted = np.diag(matrix[order, :]), design @ matrix
        if (
            np.abs(fitted - pixels).max() > 1
            or np.abs(scale).min() * (high - low) < 2
            or len(set(order)) < len(size)
        ):
            continue
        known = [Convention(order, entry, flow=sampler.flow) for entry in units.known(sampler.ndim)]
        close = [c for c in known if np.abs(c.to_pixels(points, size) - fitted).max() < 0.2]
        offset = (pixels - points[:, order] * scale).mean(axis=0)
        return [*close, replace(known[0], units=units.measured(scale, offset))], points
    return None


def _fit_edge(
    sampler: Sampler, inside: Convention, image: np.ndarray, rng: np.random.Generator
) -> Convention:
    size = sampler.sizes.image
    far = inside.from_pixels(np.full((1, len(size)), -SPLINE_MARGIN - 4.25), size)  # beyond every kernel
    inside = replace(inside, fill=float(f"{sampler(np.zeros_like(image), far)[0, 0]:.7g}") + 0.0)
    # Each share of the points leaves the image along one axis, most of them by little.
    pixels = rng.uniform(0.4, 0.6, (POINTS, sampler.ndim)) * size
    shares = np.array_split(np.arange(POINTS), len(size))
    for axis, rows in enumerate(shares):
        out = np.where(
            rng.random(len(rows)) < 0.6,
            rng.uniform(-2, 3, len(rows)),
            rng.uniform(0, 2 * size[axis], len(rows)),
        )
        pixels[rows, axis] = np.where(rng.random(len(rows)) < 0.5, -out, size[axis] - 1 + out)
    points = inside.from_pixels(off_ties(pixels), size)
    actual = sampler(image, points)

    def candidates(edges: Iterable[Edge]) -> Iterator[Convention]:
        return (replace(inside, edge=edge) for edge in edges if inside.allows(edge))

    def with_per_axis() -> Iterator[Convention]:
        yield from candidates(EDGES)
        plain = [edge for edge in EDGES if not edge.note]
        paddings = tuple(
            str(_best(candidates(plain), image, points[r], actual[:, r]).edge.padding) for r in shares
        )
        yield from candidates([Edge(paddings)] if len(set(paddings)) > 1 else [])

    best = _best(with_per_axis(), image, points, actual)
    return best if best.reads_fill else replace(best, fill=0.0)
