"""Tries conventions on a few points, from the likeliest on, until one agrees."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crosscheck._triage.diagnosis.arrays import candidates
from crosscheck._triage.diagnosis.arrays.model import Model
from crosscheck._triage.diagnosis.arrays.precision import Precision
from crosscheck._triage.diagnosis.arrays.recording import Part, Recording
from crosscheck._triage.diagnosis.arrays.values import fit_change
from crosscheck._triage.diagnosis.convention import Convention
from gridtruth.options import SPLINE_MARGIN, SPLINES

_STARTS = 5  # the positions from which kernels and edges are varied
_MOST_BEHIND = 1.5  # how many times the best one's cost they may have
_SHORTLIST = 10  # the conventions that are tried again at each coarser precision
_SMALL_IMAGE = 2**14  # pixels, which it costs nothing to prefilter for every edge
# Typical errors, relative to the output's spread. Those of a wrong kernel lie between the two.
_NEAR, _FAR = 1e-3, 0.5


class Outcome(NamedTuple):
    model: Model
    agrees: bool  # with every point on which it was tried
    cost: float
    is_close: bool  # False if the output looks nothing like what the model gives


class _Trial(NamedTuple):
    model: Model
    predicted: list[np.ndarray]  # for each part
    cost: float


def _by_cost(trial: _Trial) -> float:
    return trial.cost


class Trials:
    def __init__(
        self, recording: Recording, parts: list[Part], precisions: Sequence[Precision], free_values: bool
    ) -> None:
        """The `precisions` put points in the same places. With `free_values`, a `Change` is fitted too."""
        self._recording, self._parts = recording, parts
        self._precisions, self._free_values = precisions, free_values
        self._actual = np.hstack([part.values for part in parts])
        finite = np.where(np.isfinite(self._actual), self._actual, 0)
        spread = np.abs(finite - np.median(finite, axis=1, keepdims=True))
        self._spread = np.array([[np.median(row[row > 0]) if row.any() else 1.0] for row in spread])
        blank = np.zeros((1, *recording.size), np.float32)
        self._is_large = blank.size > _SMALL_IMAGE
        self._blanks = [replace(part, image=blank) for part in parts]
        self._tried: dict[Convention, _Trial] = {}
        self._filled: dict[Convention, list[Convention]] = {}
        self._found: _Trial | None = None

    def run(self, start: Convention | None) -> Outcome:
        """The likeliest model that agrees with the parts, or else the closest."""
        if start:
            self._descend(start)
        positions = candidates.positions(len(self._recording.size), self._recording.may_be_flow)
        positions.sort(key=lambda one: not self._reaches_image(one))
        usual = [one for one in positions if candidates.is_usual(one)]
        self._explore(usual)
        # The first coarser precision is too fine to excuse the wrong units.
        found = self._found or self._at_coarser(self._precisions[1:2])
        if not found and not self._recording.is_constant:
            self._explore(positions)
            found = self._found or self._at_coarser(self._precisions[1:])
        if found:
            return Outcome(found.model, agrees=True, cost=found.cost, is_close=True)
        return self._nearest()

    def first_impression(self) -> float:
        """The least cost of the usual positions under one kernel and edge, which is quick to find."""
        positions = candidates.positions(len(self._recording.size), self._recording.may_be_flow)
        models = (Model(one, self._precisions[0]) for one in positions if candidates.is_usual(one))
        return min(self._cost(model, [model.predict(part) for part in self._parts]) for model in models)

    def _explore(self, positions: list[Convention]) -> None:
        """Tries the simplest kernels at each of these, and all else at those that come closest."""
        starts = sorted((self._closest(candidates.simplest(one)) for one in positions), key=_by_cost)
        # Whole numbers are seldom exact, so it would be a waste to try everything else on them first.
        self._found = self._found or self._at_coarser([one for one in self._precisions if one.below == 0.5])
        for trial in starts[:_STARTS]:
            if not self._found and trial.cost <= _MOST_BEHIND * starts[0].cost:
                self._descend(trial.model.convention)

    def _reaches_image(self, convention: Convention) -> bool:
        model = Model(convention, self._precisions[0])
        return any((model.depth(part) > -1).any() for part in self._parts)

    def _descend(self, best: Convention) -> None:
        """Varies one thing after another, and keeps whatever comes closer."""
        first = candidates.kernels if self._is_large else candidates.kernels_and_edges
        for move in (first, candidates.edges, candidates.steps, candidates.edges_by_axis) * len(best.order):
            if move is first or self._is_worth_refining(best):
                best = self._closest([best, *move(best)]).model.convention

    def _is_worth_refining(self, convention: Convention) -> bool:
        """Each trial of a spline filters the whole image, and no edge mends what is wrong far inside."""
        if self._found or not (self._is_large and convention.mode in SPLINES and convention.prefilter):
            return not self._found
        model, predicted, _ = self._tried[convention]
        deep = np.hstack([model.depth(part) > SPLINE_MARGIN for part in self._parts])
        values, actual = np.hstack(predicted)[:, deep], self._actual[:, deep]
        return not deep.any() or any(
            np.median(self._errors(replace(model, precision=precision), values, actual)) < _NEAR
            for precision in self._precisions[:2]
        )

    def _closest(self, conventions: Iterable[Convention]) -> _Trial:
        """Once a convention agrees, nothing more is tried."""
        offered = [one for one in conventions if one.allows(one.edge)]
        if self._recording.is_constant:
            # Too many odd conventions would give one value everywhere.
            offered = offered[:1] + [one for one in offered if not candidates.oddities(one)]
        trials = [self._try(one) for one in offered]
        # Fills come last, since some fill fits a lone point outside, whatever the padding.
        trials += [self._try(filled) for one in offered for filled in self._with_fills(one)]
        return self._found or min(trials, key=_by_cost)

    def _try(self, convention: Convention) -> _Trial:
        if self._found:
            return self._found
        if convention not in self._tried:
            model = Model(convention, self._precisions[0])
            predicted = [model.predict(part) for part in self._parts]
            if self._free_values:
                change = fit_change(np.hstack(predicted), self._actual)
                model, predicted = replace(model, change=change), list(map(change.apply, predicted))
            self._tried[convention] = trial = _Trial(model, predicted, self._cost(model, predicted))
            self._found = trial if self._agrees(trial) else None
        return self._tried[convention]

    def _at_coarser(self, precisions: Sequence[Precision]) -> _Trial | None:
        for precision in precisions:
            for trial in self._ranked(precision)[:_SHORTLIST]:
                if self._agrees(trial):
                    return trial
        return None

    def _ranked(self, precision: Precision) -> list[_Trial]:
        """All that was tried, held to another precision, the closest first."""
        models = ((replace(model, precision=precision), values) for model, values, _ in self._tried.values())
        trials = (_Trial(model, values, self._cost(model, values)) for model, values in models)
        return sorted(trials, key=_by_cost)

    def _nearest(self) -> Outcome:
        bests = [self._ranked(precision)[0] for precision in self._precisions]
        missed = [
            sum(one.model.misfits(*pair).sum() for pair in zip(self._parts, one.predicted, strict=True))
            for one in bests
        ]
        # A coarser precision is worth naming only if it accounts for most of what a finer one misses.
        best = next(one for one, count in zip(bests, missed, strict=True) if count <= 2 * min(missed))
        errors = self._errors(best.model, np.hstack(best.predicted), self._actual)
        if self._recording.is_constant or np.median(errors) > _FAR:
            plain = (one for one in self._tried.values() if not candidates.oddities(one.model.convention))
            best = min(plain, key=_by_cost, default=best)
            return Outcome(best.model, agrees=False, cost=best.cost, is_close=False)
        return Outcome(best.model, agrees=False, cost=best.cost, is_close=True)

    def _cost(self, model: Model, predicted: list[np.ndarray]) -> float:
        # The root lets many exact values outweigh a few that are far off.
        distance = float(np.sqrt(self._errors(model, np.hstack(predicted), self._actual)).mean())
        # An odder convention has to be clearly closer.
        return (distance + 1e-3) * (1 + 0.1 * candidates.oddities(model.convention))

    def _errors(self, model: Model, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
        """Relative to the output's spread, and less what rounding to whole numbers explains."""
        precision = model.precision
        gaps = predicted.clip(*precision.bounds) - actual
        errors = np.maximum(gaps - precision.below, -gaps - precision.above).clip(min=0) / self._spread
        return np.where(np.isfinite(predicted) | np.isfinite(actual), np.fmin(errors, 4), 0)

    def _agrees(self, trial: _Trial) -> bool:
        model = trial.model
        for part, values in zip(self._parts, trial.predicted, strict=True):
            # Nearly every convention fails at its worst points, which is quicker to find out.
            worst = np.argsort(self._errors(model, values, part.values).max(axis=0))[-4:]
            if model.misfits(part.take(worst), values[:, worst]).any() or model.misfits(part, values).any():
                return False
        return True

    def _with_fills(self, convention: Convention) -> list[Convention]:
        if self._found or self._free_values or convention.fill or not convention.reads_fill:
            return []
        # A fill alone explains a constant output, and no other.
        if self._reaches_image(convention) == self._recording.is_constant:
            return []
        if convention not in self._filled and self._is_worth_refining(convention):
            self._filled[convention] = [replace(convention, fill=fill) for fill in self._fills(convention)]
        return self._filled.get(convention, [])

    def _fills(self, convention: Convention) -> Iterator[float | tuple[float, ...]]:
        """The fill that the points farthest outside suggest, as a round number and as it is."""
        model, predicted, _ = self._tried[convention]
        filled = model.varied(fill=1.0)
        weights = np.nan_to_num(np.hstack([filled.predict(blank)[0] for blank in self._blanks]))
        if weights.max() < 0.01:
            return
        estimates = ((self._actual - np.hstack(predicted)) / weights)[:, weights >= 0.99 * weights.max()]
        fills = np.sort(estimates, axis=1)[:, estimates.shape[1] // 2]
        overflows = np.abs(fills) > np.finfo(self._parts[0].image.dtype).max
        fills = np.where(overflows, np.copysign(np.inf, fills), fills)
        per_channel = self._recording.image.shape[1] == len(fills)
        for digits in (3, 8):
            # Only the same NaN object is found again among the conventions tried.
            rounded = tuple(math.nan if np.isnan(one) else float(f"{one:.{digits}g}") + 0.0 for one in fills)
            yield rounded if per_channel and len(set(rounded)) > 1 else rounded[0]
