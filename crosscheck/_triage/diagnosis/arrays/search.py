"""Finds the convention that fits a few points, tries it on all, and learns from those that it misses."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from crosscheck._triage.diagnosis.arrays.model import Model
from crosscheck._triage.diagnosis.arrays.precision import Precision, precisions
from crosscheck._triage.diagnosis.arrays.recording import Part, Recording
from crosscheck._triage.diagnosis.arrays.trials import Trials
from crosscheck._triage.diagnosis.convention import Convention

_POINTS, _CHANNELS = 512, 4  # of each part on which conventions are tried
_ROUNDS = 4
_LEAST_FOR_GAIN = 32  # points, below which some gain and offset would fit by chance


@dataclass(frozen=True, eq=False)
class Fit:
    recording: Recording
    model: Model
    missed: np.ndarray  # (N, P): the points that it does not reproduce
    cost: float
    is_close: bool  # False if the output looks nothing like what the model gives
    parts: list[Part]  # on which it was found

    @property
    def reproduces(self) -> bool:
        return not self.missed.any()

    @property
    def misses_most(self) -> bool:
        """Of the points that are not 0, since most of a mask is, in any units."""
        telling = self.recording.values.any(axis=1) & self.recording.usable
        return 2 * int(self.missed[telling].sum()) > int(telling.sum())

    def also_follows(self, convention: Convention) -> bool:
        """Whether that convention reproduces the output, at this fit's precision."""
        model = replace(self.model, convention=convention)
        return (
            convention.allows(convention.edge)
            and not any(model.misfits(part).any() for part in self.parts)
            and model.reproduces(self.recording)
        )


def best_fit(recordings: Iterable[Recording]) -> Fit:
    """The first reading of the arrays that some convention reproduces, or else the closest."""
    fits = []
    for recording in _most_promising_first(list(recordings)):
        for _, alike in groupby(precisions(recording), key=lambda precision: precision.cast):
            fits.append(_fit(recording, list(alike), free_values=False))
            if fits[-1].reproduces:
                return fits[-1]
    closest = min(fits, key=lambda fit: (fit.misses_most, fit.cost))
    if not closest.misses_most:
        return closest
    for recording in dict.fromkeys(fit.recording for fit in fits if _may_be_changed(fit)):
        as_given = [one for one in precisions(recording) if not one.cast and not one.clips]
        changed = _fit(recording, as_given, free_values=True)
        if changed.reproduces:
            return changed
        if changed.is_close and changed.cost < closest.cost / 2:
            closest = changed
    return closest


def _most_promising_first(recordings: list[Recording]) -> list[Recording]:
    """Those that look as good keep their order, which is from the most usual layout on."""
    if len(recordings) == 1:
        return recordings
    costs = {
        one: Trials(
            one, [_some(one, one.usable, np.random.default_rng(0))], precisions(one), False
        ).first_impression()
        for one in recordings
    }
    return sorted(recordings, key=lambda one: costs[one] > 1.2 * min(costs.values()))


def _may_be_changed(fit: Fit) -> bool:
    has_enough = len(fit.parts[0].columns) >= _LEAST_FOR_GAIN and not fit.recording.is_constant
    return has_enough and fit.recording.image.shape[1] <= _CHANNELS


def _fit(recording: Recording, allowed: list[Precision], free_values: bool) -> Fit:
    rng = np.random.default_rng(0)
    parts, fits = [_some(recording, recording.usable, rng)], list[Fit]()
    for _ in range(_ROUNDS):
        start = fits[-1].model.convention if fits else None
        outcome = Trials(recording, parts, allowed, free_values).run(start)
        missed, by_channel = np.zeros_like(recording.usable), np.zeros(recording.values.shape[:2])
        for part in recording.parts():
            wrong = outcome.model.misfits(part)
            missed[part.item, part.columns] = wrong.any(axis=0)
            by_channel[part.item] += wrong.sum(axis=1)
        fits.append(Fit(recording, outcome.model, missed, outcome.cost, outcome.is_close, parts))
        if not missed.any() or not outcome.agrees:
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
