"""Sorts the points at which two outputs differ by what makes them differ."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from crosscheck._report.diagnosis import Diagnosis
from crosscheck._report.differences import KINDS, Differences, Point, Tally
from crosscheck._triage.diagnosis.arrays import maps, ties
from crosscheck._triage.diagnosis.arrays.conclusion import notes_on_values
from crosscheck._triage.diagnosis.arrays.model import Model
from crosscheck._triage.diagnosis.arrays.precision import MOST_SHIFT
from crosscheck._triage.diagnosis.arrays.recording import Part, Recording
from crosscheck._triage.diagnosis.arrays.search import Fit
from crosscheck._triage.diagnosis.arrays.worked import work_out
from crosscheck._triage.diagnosis.convention import Convention
from gridtruth.kernel_widths import WIDTHS
from gridtruth.options import SPLINE_MARGIN, SPLINES

# The fields of a `Convention` behind each of the facts that are compared.
_POSITIONS = ("order", "units", "flow")
_FIELDS = {
    "kind": _POSITIONS,
    "sign": _POSITIONS,
    "axis order": _POSITIONS,
    "units": _POSITIONS,
    "kernel": ("mode", "prefilter"),
    "padding": ("edge", "fill"),
}


def compare(fits: Sequence[Fit], diagnoses: Sequence[Diagnosis], explain: Callable[..., Any]) -> Differences:
    """Of two outputs, or of one output and the convention that comes closest to it."""
    recording = fits[0].recording
    # A fit that is not close says nothing about where a point lies.
    models = [fit.model for fit in fits if fit.is_close] or [fits[0].model]
    kinds, worst = _classify(fits, models)
    counts = np.bincount(kinds.ravel(), minlength=len(KINDS) + 1)[1:]
    differences = Differences(
        names=(diagnoses[0].output, diagnoses[1].output if len(fits) == 2 else "the nearest convention"),
        points=kinds.size,
        kinds={
            name: Tally(int(count), worst[name]) for name, count in zip(KINDS, counts, strict=True) if count
        },
        conventions=_contrast(fits, diagnoses) if len(models) == 2 and kinds.any() else [],
    )
    if (point := differences.worst) is None:
        return differences
    column = np.ravel_multi_index(point.index or (0,), recording.grid or (1,))
    explanations = {}
    for fit, diagnosis in zip(fits, diagnoses, strict=True):
        if fit.is_close and recording.usable[point.item, column]:
            part = fit.recording.part(point.item, np.array([column]), np.array([point.channel]))
            if text := work_out(fit.model, diagnosis, part, explain):
                explanations[diagnosis.output] = f"{text}\n\nThe saved value is {part.values.item():.7g}."
    return replace(
        differences, explanations=explanations, maps=maps.draw(recording, models[0], kinds, point.item)
    )


def _classify(fits: Sequence[Fit], models: Sequence[Model]) -> tuple[np.ndarray, dict[str, Point]]:
    """`(N, P)`: 0 where they are equal, and else 1 + an index in `KINDS`. Also the worst of each kind."""
    recording = fits[0].recording
    kinds, worst = np.zeros(recording.usable.shape, np.uint8), dict[str, Point]()
    one_convention = len(models) == 1 or _either_way(fits, [field.name for field in fields(Convention)])
    for part in recording.parts(np.ones_like(recording.usable)):
        if len(fits) == 2:
            other = fits[1].recording.values[part.item][:, part.columns].astype(np.float64)
        else:
            predicted = models[0].predict(part).clip(*models[0].precision.bounds)
            other = np.where(fits[0].missed[part.item, part.columns], predicted, part.values)
        (chosen,) = np.nonzero(_gaps(part.values, other).any(axis=0))
        if not len(chosen):
            continue
        part, other = part.take(chosen), other[:, chosen]
        gaps = _gaps(part.values, other)
        found = _kinds(models, part, gaps, recording.usable[part.item, part.columns], one_convention)
        kinds[part.item, part.columns] = 1 + found
        for index in np.unique(found):
            name = list(KINDS)[index]
            channel, column = np.unravel_index(np.where(found == index, gaps, -1).argmax(), gaps.shape)
            if name not in worst or gaps[channel, column] > worst[name].gap:
                values = float(part.values[channel, column]), float(other[channel, column])
                worst[name] = _point(
                    recording, models[0], part.take(np.array([column])), int(channel), values
                )
    return kinds, worst


def _gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """0 where they are equal or both NaN, and else infinite if either is not finite."""
    gaps = np.nan_to_num(np.abs(first - second), nan=np.inf, posinf=np.inf)
    return np.where((first == second) | (np.isnan(first) & np.isnan(second)), 0, gaps)


def _kinds(
    models: Sequence[Model], part: Part, gaps: np.ndarray, usable: np.ndarray, one_convention: bool
) -> np.ndarray:
    """Each point's index in `KINDS`. The first test that it meets decides."""
    modes = {model.convention.mode for model in models}
    depth = np.min([model.depth(part) for model in models], axis=0)
    allowed = sum(_rounding(model, part) for model in models)
    whole = sum(max(model.precision.below, model.precision.above) for model in models)
    if whole and not one_convention:
        # Otherwise two kernels that give different labels would differ by rounding.
        whole = whole * (np.abs(models[0].predict(part) - models[1].predict(part)) <= allowed)
    on_ties = np.any([ties.near_ties(model, part).any(axis=1) for model in models], axis=0)
    tests = {
        "non-finite": ~usable | np.isinf(gaps).any(axis=0),
        "rounding": ((gaps == 0) | (gaps <= allowed + whole)).all(axis=0),
        "ties": on_ties & (modes == {"nearest"}) & ((depth >= -0.501) | _same_edge(models)),
        "outside": depth < -0.5,
        "edges": depth <= _reach(modes, part.size),
    }
    return np.select(
        list(tests.values()), [list(KINDS).index(name) for name in tests], list(KINDS).index("inside")
    )


def _reach(modes: set[str], size: tuple[int, ...]) -> float:
    """How far inside the outermost pixels' centres the padding can still be felt."""
    # Where most of the image is within a prefilter's reach, only the taps themselves tell the two apart.
    if modes.intersection(SPLINES) and min(size) > 4 * SPLINE_MARGIN:
        return SPLINE_MARGIN
    return max(0, *(WIDTHS[mode] / 2 - 1 for mode in modes))


def _same_edge(models: Sequence[Model]) -> bool:
    return len({(model.convention.edge, str(model.convention.fill)) for model in models}) == 1


def _rounding(model: Model, part: Part) -> np.ndarray:
    """`(C, P)`: how far floating-point rounding can move this model's values, without crossing a jump."""
    precision, mode = model.precision, model.convention.mode
    allowed = precision.slack(part.values, part, mode)
    if mode == "nearest":
        return allowed
    model = model.uncut()
    nearby = model.nearby(part)
    centre = nearby[0]
    if precision.cast:
        exact = replace(model, precision=precision._replace(cast=None))
        is_slight = np.abs(exact.pixels(part) - model.pixels(part)).max(axis=1) <= MOST_SHIFT
        centre = np.where(is_slight, exact.predict(part), centre)
    return allowed + np.nan_to_num(np.abs(nearby - centre).max(axis=0), posinf=0)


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


def _contrast(fits: Sequence[Fit], diagnoses: Sequence[Diagnosis]) -> list[str]:
    first, second = ({**one.facts, "kind": one.kind} for one in diagnoses)
    differing = [name for name in (*_FIELDS, "ties") if first.get(name) != second.get(name)]
    lines = [
        f"{name}: {first[name]}, against {second[name]}"
        for name in differing
        if name in first and name in second and not (name in _FIELDS and _either_way(fits, _FIELDS[name]))
    ]
    peculiar = [_peculiarities(fit, one) for fit, one in zip(fits, diagnoses, strict=True)]
    for diagnosis, own, others in zip(diagnoses, peculiar, peculiar[::-1], strict=True):
        lines += [f"{diagnosis.output} alone: {one}" for one in own if one not in others]
    return lines


def _peculiarities(fit: Fit, diagnosis: Diagnosis) -> list[str]:
    """What the facts do not show."""
    edge, units = fit.model.convention.edge, fit.model.convention.units
    unnamed = [one.note for one in (units, edge) if one.note and not one.mistake]
    return [*diagnosis.mistakes, *unnamed, *notes_on_values(fit.model)]


def _either_way(fits: Sequence[Fit], names: Sequence[str]) -> bool:
    """Whether one output's choice of these fields serves the other too, so that it explains no difference."""
    for fit, other in (fits, fits[::-1]):
        own = fit.model.convention
        borrowed = replace(own, **{name: getattr(other.model.convention, name) for name in names})
        if borrowed == own or fit.also_follows(borrowed):
            return True
    return False
