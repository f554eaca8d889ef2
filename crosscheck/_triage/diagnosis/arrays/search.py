"""Finds the convention that fits a few points, tries it on all, and learns from those that it misses."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from crosscheck._triage.diagnosis.arrays import candidates
from crosscheck._triage.diagnosis.arrays.model import Model
from crosscheck._triage.diagnosis.arrays.precision import precisions
from crosscheck._triage.diagnosis.arrays.recording import Part, Recording
from crosscheck._triage.diagnosis.convention import Convention

_POINTS, _CHANNELS = 512, 4  # of each part on which conventions are tried
_ROUNDS = 4
_STARTS = 5  # the positions from which kernels and edges are varied
_SHORTLIST = 30  # the conventions that are tried again at a coarser precision
_SMALL_IMAGE = 2**14  # pixels, which it costs nothing to prefilter for every edge
_LEAST_FOR_GAIN = 32  # points, below which some gain and offset would fit by chance


@dataclass(frozen=True, eq=False)
class Fit:
    recording: Recording
    model: Model
    missed: np.ndarray  # (N, P): the points that it does not reproduce
    cost: float
    parts: list[Part]  # on which it was found


def best_fit(recordings: Iterable[Recording]) -> Fit:
    """The first reading of the arrays that some convention reproduces, or else the closest."""
    fits = []
    for recording in recordings:
        fits.append(_fit(recording, free_values=False))
        if not fits[-1].missed.any():
            return fits[-1]
    closest = min(fits, key=lambda fit: (fit.missed.mean() > 0.5, fit.cost))
    for fit in fits if closest.missed.mean() > 0.5 else ():
        if fit.recording.image.shape[1] <= _CHANNELS and len(fit.parts[0].columns) >= _LEAST_FOR_GAIN:
            changed = _fit(fit.recording, free_values=True)
            if changed.missed.mean() < 0.1:
                return changed
    return closest


def _fit(recording: Recording, free_values: bool) -> Fit:
    rng = np.random.default_rng(0)
    parts, fits = [_some(recording, recording.usable, rng)], list[Fit]()
    for _ in range(_ROUNDS):
        search = _Search(recording, parts, free_values)
        model, agrees = search.run(fits[-1].model.convention if fits else None)
        missed, by_channel = np.zeros_like(recording.usable), np.zeros(recording.values.shape[:2])
        for part in recording.parts():
            wrong = model.misfits(part)
            missed[part.item, part.columns] = wrong.any(axis=0)
            by_channel[part.item] += wrong.sum(axis=1)
        fits.append(Fit(recording, model, missed, search.cost(model.convention), parts))
        if not missed.any() or not agrees:
            break
        parts = [*parts, _some(recording, missed, rng, by_channel)]
    return min(fits, key=lambda fit: fit.missed.sum())


def _some(
    recording: Recording, points: np.ndarray, rng: np.random.Generator, by_channel: np.ndarray | None = None
) -> Part:
    """Some of these points, in the image that has most of them."""
    item = int(points.sum(axis=1).argmax())
    columns = np.flatnonzero(points[item])
    columns = np.sort(rng.choice(columns, min(len(columns), _POINTS), replace=False))
    if recording.image.shape[1] <= _CHANNELS:
        return recording.part(item, columns)
    interest = (recording.typical[:, 0] > 0) * 1.0 if by_channel is None else by_channel[item]
    return recording.part(item, columns, np.sort(np.argsort(-interest, kind="stable")[:_CHANNELS]))


class _Search:
    def __init__(self, recording: Recording, parts: list[Part], free_values: bool) -> None:
        self._recording, self._parts, self._free_values = recording, parts, free_values
        self._precisions = precisions(recording)
        self._actual = np.hstack([part.values for part in parts])
        finite = np.where(np.isfinite(self._actual), self._actual, 0)
        spread = np.abs(finite - np.median(finite, axis=1, keepdims=True))
        self._spread = np.array([[np.median(row[row > 0]) if row.any() else 1.0] for row in spread])
        blank = np.zeros((1, *recording.size), np.float32)
        self._blanks = [replace(part, image=blank) for part in parts]
        self._tried: dict[Convention, tuple[float, Model, list[np.ndarray]]] = {}

    def run(self, start: Convention | None) -> tuple[Model, bool]:
        """The likeliest model that agrees with the parts, or else the closest, and whether it agrees."""
        for convention in self._candidates(start):
            if convention not in self._tried and self._agrees(*self._try(convention)[1:]):
                return self._tried[convention][1], True
        shortlist = [self._tried[one] for one in sorted(self._tried, key=self.cost)[:_SHORTLIST]]
        for precision in self._precisions[1:]:
            for _, model, predicted in shortlist:
                if self._agrees(coarser := replace(model, precision=precision), predicted):
                    return coarser, True
        # Of the coarser precisions, only one that accounts for most points is worth naming.
        _, model, predicted = shortlist[0]
        models = [replace(model, precision=precision) for precision in self._precisions]
        missed = [
            sum(one.misfits(*pair).sum() for pair in zip(self._parts, predicted, strict=True))
            for one in models
        ]
        return next(one for one, count in zip(models, missed, strict=True) if count <= 2 * min(missed)), False

    def cost(self, convention: Convention) -> float:
        """An odder convention has to be clearly closer."""
        return (self._tried[convention][0] + 1e-3) * (1 + 0.1 * candidates.oddities(convention))

    def _candidates(self, start: Convention | None) -> Iterator[Convention]:
        if start:
            yield start
            yield from self._descend(start)
        starts = []
        for positions in candidates.positions(len(self._recording.size), self._recording.may_be_flow):
            starts.append((yield from self._closest(candidates.simplest(positions))))
        for closest in sorted(starts, key=self.cost)[:_STARTS]:
            yield from self._descend(closest)

    def _descend(self, best: Convention) -> Iterator[Convention]:
        is_small = self._parts[0].image[0].size <= _SMALL_IMAGE
        moves: list[Callable[[Convention], Iterable[Convention]]] = [
            *([candidates.kernels_and_edges] if is_small else [candidates.kernels, candidates.edges]),
            candidates.steps,
            candidates.edges_by_axis,
        ]
        for move in moves * len(best.order):
            best = yield from self._closest([best, *move(best)])

    def _closest(self, conventions: Iterable[Convention]) -> Generator[Convention, None, Convention]:
        """Hands each convention to `run`, which tries it, and then returns the closest."""
        offered = [convention for convention in conventions if convention.allows(convention.edge)]
        yield from offered
        # These come last, since some fill fits a lone point outside, whatever the padding.
        for filled in [one for convention in offered for one in self._with_fills(convention)]:
            offered.append(filled)
            yield filled
        return min(offered, key=self.cost)

    def _try(self, convention: Convention) -> tuple[float, Model, list[np.ndarray]]:
        model = Model(convention, self._precisions[0])
        predicted = [model.predict(part) for part in self._parts]
        if self._free_values:
            model = replace(model, change=_change(np.hstack(predicted), self._actual))
            predicted = [model.predict(part) for part in self._parts]
        errors = self._errors(np.hstack(predicted), self._actual)
        # The root lets many exact values outweigh a few that are far off.
        self._tried[convention] = float(np.sqrt(errors).mean()), model, predicted
        return self._tried[convention]

    def _errors(self, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            errors = np.fmin(np.abs(predicted - actual) / self._spread, 4)
        return np.where(np.isfinite(predicted) | np.isfinite(actual), errors, 0)

    def _agrees(self, model: Model, predicted: list[np.ndarray]) -> bool:
        for part, values in zip(self._parts, predicted, strict=True):
            # Nearly every convention fails at its worst points, which is quicker to find out.
            worst = np.argsort(self._errors(values, part.values).max(axis=0))[-4:]
            if model.misfits(part.take(worst), values[:, worst]).any() or model.misfits(part, values).any():
                return False
        return True

    def _with_fills(self, convention: Convention) -> Iterator[Convention]:
        """The convention with the fill that the points farthest outside suggest."""
        if not convention.reads_fill or convention.fill or self._free_values:
            return
        _, model, predicted = self._tried[convention]
        filled = model.varied(fill=1.0)
        weights = np.nan_to_num(np.hstack([filled.predict(blank)[0] for blank in self._blanks]))
        if weights.max() < 0.01:
            return
        with np.errstate(all="ignore"):
            estimates = ((self._actual - np.hstack(predicted)) / weights)[:, weights >= 0.99 * weights.max()]
        fills = np.sort(estimates, axis=1)[:, estimates.shape[1] // 2]
        fills = np.where(
            np.abs(fills) > np.finfo(self._parts[0].image.dtype).max, np.copysign(np.inf, fills), fills
        )
        per_channel = self._recording.image.shape[1] == len(fills) > 1
        for digits in (3, 8):
            rounded = tuple(float(f"{fill:.{digits}g}") + 0.0 for fill in fills)
            fill = rounded if per_channel and len(set(map(str, rounded))) > 1 else rounded[0]
            # Only the same NaN object is found again among those tried.
            yield replace(convention, fill=math.nan if fill != fill else fill)


def _change(predicted: np.ndarray, actual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gain and offset, and the channel that each comes from, that bring the prediction closest."""
    mixing, bias = np.zeros((len(actual), len(actual))), np.zeros((len(actual), 1))
    finite = np.isfinite(predicted + actual).all(axis=0)
    if not finite.any():
        return mixing, bias
    sources, targets = (
        one[:, finite] - one[:, finite].mean(axis=1, keepdims=True) for one in (predicted, actual)
    )
    products = targets @ sources.T
    gains = products / np.maximum((sources**2).sum(axis=1), 1e-300)
    for channel, source in enumerate((gains * products * (1 + 1e-9 * np.eye(len(actual)))).argmax(axis=1)):
        mixing[channel, source] = gains[channel, source]
    return mixing, (actual[:, finite] - mixing @ predicted[:, finite]).mean(axis=1, keepdims=True)
