"""Sorts the points at which two outputs differ by what makes them differ."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from crosscheck._operations.estimates import WIDTHS
from crosscheck._report.diagnosis import Diagnosis
from crosscheck._report.differences import KINDS, Differences, Point, Tally
from crosscheck._triage.diagnosis.arrays import maps, ties
from crosscheck._triage.diagnosis.arrays.model import Model
from crosscheck._triage.diagnosis.arrays.recording import Part, Recording
from crosscheck._triage.diagnosis.arrays.search import Fit
from crosscheck._triage.diagnosis.arrays.worked import work_out
from gridtruth.options import SPLINE_MARGIN, SPLINES

_COMPARED = ("sign", "axis order", "units", "kernel", "padding", "ties")


def compare(fits: Sequence[Fit], diagnoses: Sequence[Diagnosis], explain: Callable[..., Any]) -> Differences:
    """Of two outputs, or of one output and the convention that comes closest to it."""
    recording, models = fits[0].recording, [fit.model for fit in fits]
    kinds = np.zeros(
        recording.usable.shape, np.uint8
    )  # 0 where they are equal, and else 1 + the kind's index
    worst: dict[str, Point] = {}
    for part in recording.parts(np.ones_like(recording.usable)):
        if len(fits) == 2:
            other = fits[1].recording.values[part.item][:, part.columns].astype(np.float64)
        else:
            other = np.where(fits[0].missed[part.item, part.columns], models[0].predict(part), part.values)
        differs = ~((part.values == other) | (np.isnan(part.values) & np.isnan(other)))
        chosen = differs.any(axis=0)
        if not chosen.any():
            continue
        part, other, differs = part.take(chosen), other[:, chosen], differs[:, chosen]
        found = _kinds(models, part, other, differs, recording.usable[part.item, part.columns])
        kinds[part.item, part.columns] = 1 + found
        with np.errstate(invalid="ignore"):
            gaps = np.where(differs, np.nan_to_num(np.abs(part.values - other), nan=np.inf, posinf=np.inf), 0)
        for index in np.unique(found):
            name = list(KINDS)[index]
            channel, column = np.unravel_index(np.where(found == index, gaps, -1).argmax(), gaps.shape)
            if name not in worst or gaps[channel, column] > worst[name].gap:
                values = float(part.values[channel, column]), float(other[channel, column])
                worst[name] = _point(
                    recording, models[0], part.take(np.array([column])), int(channel), values
                )

    counts = np.bincount(kinds.ravel(), minlength=len(KINDS) + 1)[1:]
    names = diagnoses[0].output, diagnoses[1].output if len(fits) == 2 else "the nearest convention"
    differences = Differences(
        names=names,
        points=kinds.size,
        kinds={
            name: Tally(int(count), worst[name]) for name, count in zip(KINDS, counts, strict=True) if count
        },
        conventions=_contrast(*diagnoses) if len(fits) == 2 else [],
    )
    if (point := differences.worst) is None:
        return differences
    column = np.ravel_multi_index(point.index or (0,), recording.grid or (1,))
    explanations = {}
    for fit, diagnosis in zip(fits, diagnoses, strict=True) if recording.usable[point.item, column] else ():
        part = fit.recording.part(point.item, np.array([column]), np.array([point.channel]))
        if text := work_out(fit.model, diagnosis, part, explain):
            explanations[diagnosis.output] = text
    return replace(
        differences, explanations=explanations, maps=maps.draw(recording, models[0], kinds, point.item)
    )


def _kinds(
    models: Sequence[Model], part: Part, other: np.ndarray, differs: np.ndarray, usable: np.ndarray
) -> np.ndarray:
    """Each point's index in `KINDS`. The first test that it meets decides."""
    modes = [model.convention.mode for model in models]
    with np.errstate(all="ignore"):
        depth, gaps = np.min([model.depth(part) for model in models], axis=0), np.abs(part.values - other)
        allowed = sum(_rounding(model, part) for model in models)
        on_ties = np.any([ties.near_ties(model, part).any(axis=1) for model in models], axis=0)
    reach = max(SPLINE_MARGIN if mode in SPLINES else WIDTHS[mode] / 2 - 1 for mode in modes)
    # Where all of the image is that near to an edge, only the taps themselves tell the two apart.
    reach = reach if 4 * reach < min(part.size) else max(WIDTHS[mode] / 2 - 1 for mode in modes)
    tests = {
        "non-finite": ~usable | (differs & ~np.isfinite(gaps)).any(axis=0),
        "rounding": (~differs | (gaps <= allowed)).all(axis=0),
        "ties": on_ties & (set(modes) == {"nearest"}) & ((depth >= -0.501) | _same_edge(models)),
        "outside": depth < -0.5,
        "edges": depth < reach,
    }
    return np.select(
        list(tests.values()), [list(KINDS).index(name) for name in tests], list(KINDS).index("inside")
    )


def _same_edge(models: Sequence[Model]) -> bool:
    return len({(model.convention.edge, str(model.convention.fill)) for model in models}) == 1


def _rounding(model: Model, part: Part) -> np.ndarray:
    """`(C, P)`: how far rounding can move this model's values, without crossing a jump."""
    precision, mode = model.precision, model.convention.mode
    allowed = precision.slack(part.values, part, mode) + max(precision.below, precision.above)
    if mode == "nearest":
        return allowed
    # Beside the edge at which a convention cuts to the fill, the range would be the whole jump.
    nearby = model.varied(edge=model.convention.edge._replace(cuts=None)).nearby(part)
    return allowed + np.nan_to_num(np.abs(nearby - nearby[0]).max(axis=0), posinf=0)


def _point(
    recording: Recording, model: Model, part: Part, channel: int, values: tuple[float, float]
) -> Point:
    index = np.unravel_index(part.columns[0], recording.grid) if recording.grid else ()
    return Point(
        item=part.item,
        channel=channel,
        index=tuple(map(int, index)),
        coords=tuple(part.points[0].tolist()),
        pixel=tuple(model.pixels(part)[0].tolist()),
        values=values,
    )


def _contrast(first: Diagnosis, second: Diagnosis) -> list[str]:
    facts = [{**one.facts, "kind": one.kind} for one in (first, second)]
    lines = [
        f"{name}: {facts[0][name]}, against {facts[1][name]}"
        for name in ("kind", *_COMPARED)
        if name in facts[0] and name in facts[1] and facts[0][name] != facts[1][name]
    ]
    return lines + [
        f"{one.output} alone: {mistake}"
        for one, other in ((first, second), (second, first))
        for mistake in one.mistakes
        if mistake not in other.mistakes
    ]
