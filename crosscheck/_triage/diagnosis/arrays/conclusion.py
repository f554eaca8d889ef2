"""A fit to saved arrays as a `Diagnosis`, with what the data leave open."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from crosscheck._report.diagnosis import Diagnosis
from crosscheck._report.grouping import counted
from crosscheck._triage.diagnosis.arrays import candidates, ties
from crosscheck._triage.diagnosis.arrays.model import Model
from crosscheck._triage.diagnosis.arrays.search import Fit
from crosscheck._triage.diagnosis.convention import TIE_RULES, Convention
from crosscheck._triage.diagnosis.description import describe
from crosscheck._triage.diagnosis.mistakes import describe_values

_MOST_NAMED = 4  # other positions that fit as well


def conclude(fit: Fit, name: str) -> Diagnosis:
    recording, model = fit.recording, fit.model
    rules = list(TIE_RULES)
    if model.convention.mode == "nearest" and fit.reproduces:
        rules = ties.tie_rules(model, recording)
    diagnosis = describe(
        model.convention,
        recording.arguments,
        ties=None if len(rules) == len(TIE_RULES) else rules[0] if rules else "mixed",
        loses_last_pixel=fit.reproduces and ties.loses_last_pixel(model, recording),
        reproduces=fit.reproduces and model.change is None and not model.precision.clips,
        gradients={},
    )
    error, inside, depth = _survey(fit)
    notes = [*diagnosis.notes, *notes_on_values(model), _left_out(fit), *_doubts(fit, inside)]
    if not fit.reproduces:
        notes.append(f"It departs from that at {fit.missed.sum():,} of {counted(fit.missed.size, 'point')}.")
    else:
        if not diagnosis.matches:
            notes.append("With that allowed for, every point is reproduced.")
        notes += [*_unsettled(fit, depth), _unsettled_ties(model, rules)]
    if not fit.is_close:
        diagnosis, notes = replace(diagnosis, mistakes=[]), notes[len(diagnosis.notes) :]
    layout = recording.output_layout
    return replace(
        diagnosis,
        notes=list(filter(None, notes)),
        error=error,
        output=name,
        output_layout=layout.upper() if model.convention.flow else layout,
    )


def notes_on_values(model: Model) -> list[str]:
    changed = describe_values(model.change.mixing, model.change.bias.ravel()) if model.change else ""
    return list(filter(None, [changed, model.precision.note]))


def _doubts(fit: Fit, inside: float) -> Iterator[str]:
    """Reasons to distrust the arrays."""
    if fit.recording.is_constant:
        yield f"Every value of the output is {float(fit.recording.values.flat[0]):g}."
    if not fit.is_close:
        yield "Nothing comes close, so the fields above mean little. Are the three arrays from one call?"
    elif inside < 0.1:
        share = f"Only {inside:.1%} of the points lie" if inside else "No point lies"
        yield f"{share} inside the image: are they in the units that it takes?"


def _survey(fit: Fit) -> tuple[float, float, float]:
    """The largest error for values of magnitude 1, the share of points inside, and the least depth."""
    error, inside, least = 0.0, 0, np.inf
    for part in fit.recording.parts():
        predicted, depth = fit.model.predict(part).clip(*fit.model.precision.bounds), fit.model.depth(part)
        errors = np.abs(predicted - part.values) / np.where(part.typical > 0, part.typical, 1)
        # Where the other side of a jump was read, nothing is left unexplained.
        counts = fit.missed[part.item, part.columns] | fit.model.covers(part, predicted, predicted)
        error = max(error, float(errors[counts & np.isfinite(errors)].max(initial=0)))
        inside, least = inside + int((depth >= -0.5).sum()), min(least, float(depth.min()))
    return error, inside / int(fit.recording.usable.sum()), least


def _left_out(fit: Fit) -> str:
    unusable = ~fit.recording.usable
    if not unusable.any():
        return ""
    values = np.unique(fit.recording.values.swapaxes(0, 1)[:, unusable].astype(np.float64))
    found = _either([f"{value:g}" for value in values]) if len(values) <= 2 else "various values"
    return (
        f"Left out for a coordinate that is huge or not finite: {counted(int(unusable.sum()), 'point')}. "
        f"There it gives {found}."
    )


def _unsettled(fit: Fit, depth: float) -> Iterator[str]:
    """The other usual conventions that reproduce the output too."""
    convention = fit.model.convention
    paddings = {
        str(edge.padding): replace(convention, edge=edge)
        for edge in candidates.PLAIN_EDGES
        if edge != convention.edge
    }
    if names := _fitting(fit, paddings):
        reason = "No point lies outside the image, so the" if depth >= -0.5 and len(names) > 3 else "The"
        yield f"{reason} data cannot settle the padding: {_either(names)} would do as well."

    if names := _fitting(fit, {one.mode: one for one in candidates.kernels(convention) if one.prefilter}):
        yield f"The data cannot settle the kernel: {_either(names)} would do as well."

    if names := list(_other_positions(fit)):
        sign = "the sign, " if convention.flow else ""
        if len(names) > _MOST_NAMED:
            names[_MOST_NAMED:] = [f"and {len(names) - _MOST_NAMED} more"]
        others = "; ".join(names)
        yield f"The data cannot settle {sign}the units and the axis order. These would do as well: {others}."


def _other_positions(fit: Fit) -> Iterator[str]:
    """Under `nearest`, other units often read the same pixels, so that kernel is tried with each too."""
    found, recording = fit.model.convention, fit.recording
    for one in candidates.positions(len(recording.size), recording.may_be_flow):
        moved = replace(found, order=one.order, units=one.units, flow=one.flow)
        if moved == found or not candidates.is_usual(one):
            continue
        if fit.also_follows(moved):
            yield _positions(one)
        elif fit.also_follows(replace(moved, mode="nearest", prefilter=True)):
            yield f"{_positions(one)}, under nearest"


def _fitting(fit: Fit, conventions: dict[str, Convention]) -> list[str]:
    return [
        name for name, one in conventions.items() if one != fit.model.convention and fit.also_follows(one)
    ]


def _positions(convention: Convention) -> str:
    flow = convention.flow
    units = flow.units if flow else convention.units
    name = "in pixels" if units.kind == "pixel" else f"normalized with align_corners={units.align_corners}"
    kind = "points" if not flow else "a flow" if flow.signs[0] > 0 else "a negated flow"
    return f"{kind} {name}, {convention.indexing}"


def _unsettled_ties(model: Model, rules: Sequence[str]) -> str:
    # These two differ at -0.5 alone, which is not worth a note.
    if model.convention.mode != "nearest" or len(rules) < 2 or set(rules) == {"up", "away from zero"}:
        return ""
    if len(rules) == len(TIE_RULES):
        return (
            "No point lies on a tie between different pixels, so the data cannot settle how ties are rounded."
        )
    return f"The data cannot settle how ties are rounded: {_either(rules[1:])} would do as well."


def _either(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
