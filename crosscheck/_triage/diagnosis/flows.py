"""Tells a flow warp from a sampler of points, and finds its flow's order, sign and units."""

from dataclasses import replace

import numpy as np

from crosscheck._triage.diagnosis import units
from crosscheck._triage.diagnosis.sampler import Refusal, Sampler
from crosscheck._triage.diagnosis.units import Flow

_MARGIN = 9  # pixels from each edge, within which a moved pixel is still inside
# Flows that move a few pixels if they count pixels, are normalized, or are in still larger units.
_AMPLITUDES = (3.0, 0.15, 0.04, 12.0)


def is_warp(sampler: Sampler) -> bool:
    """Equal coordinates read one value everywhere, and equal flows a shifted image."""
    size = sampler.sizes.image
    slope = np.indices(size).sum(axis=0, keepdims=True)
    try:
        values = sampler(slope, sampler.filled(np.array(0.0 if sampler.dense else 0.25), size))
    except Refusal:
        return False
    values = values[np.isfinite(values)]
    return bool(values.size and np.ptp(values) > 0.01 * np.abs(values).max())


def find_flow(sampler: Sampler, rng: np.random.Generator) -> Flow | None:
    """None if a ramp does not come out moved in proportion to the flow."""
    size = sampler.sizes.image
    pixels = np.indices(size).reshape(sampler.ndim, -1).T
    inner = (np.minimum(pixels, np.array(size) - 1 - pixels) >= _MARGIN).all(axis=1)
    for amplitude in _AMPLITUDES:
        flow = rng.uniform(-amplitude, amplitude, pixels.shape) * inner[:, None]
        try:
            read = _positions(sampler, flow)[inner]
        except Refusal:
            continue
        if not np.isfinite(read).all():
            continue
        design = np.column_stack([flow, pixels, np.ones(len(flow))])[inner]
        matrix = np.linalg.lstsq(design, read)[0]
        by_flow, by_pixel = matrix[: sampler.ndim], np.diag(matrix[sampler.ndim :])
        order = np.abs(by_flow).argmax(axis=0)
        if np.abs(design @ matrix - read).max() > 1 or len(set(order)) < sampler.ndim or by_pixel.min() < 0.5:
            continue
        scale = np.diag(by_flow[order]) / by_pixel
        if np.abs(scale).min() * amplitude >= 1:
            return _exactly(sampler, tuple(order.tolist()), scale)
    return None


def _positions(sampler: Sampler, points: np.ndarray) -> np.ndarray:
    """Where each point fell. All channels are alike, so that it does not matter what becomes of them."""
    size = sampler.sizes.image
    planes = [np.zeros(size), np.ones(size), *np.indices(size)]
    black, white, *ramps = (sampler(plane[None], points)[0] for plane in planes)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.transpose((ramps - black) / (white - black))


def _exactly(sampler: Sampler, order: tuple[int, ...], scale: np.ndarray) -> Flow:
    """The units in which all pixels, sent to the same points, read the same. That holds for any kernel."""
    size, signs = np.array(sampler.sizes.image), tuple(np.sign(scale).astype(int).tolist())
    close = [one for one in units.OF_FLOWS if np.allclose(one.convert(1.0, size), np.abs(scale), rtol=0.1)]
    factors = [[float(f"{abs(factor):.{digits}g}") for factor in scale] for digits in (1, 2, 3, 6)]
    flows = [Flow(order, signs, one) for one in [*close, *map(units.multiples, factors)]]
    # Only points beside a tie show a small error through `nearest`.
    targets = size // 2 + np.array([[0.48], [0.52]])

    def spread(flow: Flow) -> float:
        try:
            read = [_positions(replace(sampler, flow=flow), sampler.filled(t, tuple(size))) for t in targets]
        except Refusal:
            return np.inf
        return float(np.nan_to_num(np.ptp(read, axis=1), nan=np.inf).max())

    return next((flow for flow in flows if spread(flow) < 1e-3), flows[0] if close else flows[-1])
