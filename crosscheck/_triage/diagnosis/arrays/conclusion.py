"""A fit to saved arrays as a `Diagnosis`, with what the data leave open."""

from collections.abc import Iterable, Iterator, Sequence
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

_MOST_NAMED = 5  # other conventions that fit as well


def conclude(fit: Fit, name: str) -> Diagnosis:
    recording, model = fit.recording, fit.model
    reproduces = not fit.missed.any()
    rules = (
        ties.tie_rules(model, recording)
        if model.convention.mode == "nearest" and reproduces
        else list(TIE_RULES)
    )
    diagnosis = describe(
        model.convention,
        recording.arguments,
        ties=None if len(rules) == len(TIE_RULES) else rules[0] if rules else "mixed",
        loses_last_pixel=reproduces and ties.loses_last_pixel(model, recording),
        reproduces=reproduces and model.change is None,
        gradients={},
    )
    axes = "DHW"[-diagnosis.ndim :] if model.convention.flow else recording.arguments.axes_name
    error, inside, depth = _survey(fit)
    notes = [
        describe_values(model.change[0], model.change[1].ravel()) if model.change else "",
        model.precision.note,
        _left_out(fit),
        f"Only {inside:.1%} of the points lie inside the image: are they in the units that it takes?"
        * (inside < 0.1),
    ]
    if reproduces:
        notes += [*_unsettled(fit, depth), _unsettled_ties(model, rules)]
    else:
        notes.append(f"It departs from that at {fit.missed.sum():,} of {counted(fit.missed.size, 'point')}.")
    return replace(
        diagnosis,
        notes=[*diagnosis.notes, *filter(None, notes)],
        error=error,
        output=name,
        output_layout=recording.output.name("C", axes),
    )


def _survey(fit: Fit) -> tuple[float, float, float]:
    """The largest error for values of magnitude 1, the share of points inside, and the least depth."""
    error, inside, least = 0.0, 0, np.inf
    for part in fit.recording.parts():
        predicted, depth = fit.model.predict(part).clip(*fit.model.precision.bounds), fit.model.depth(part)
        with np.errstate(all="ignore"):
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
    convention, recording = fit.model.convention, fit.recording
    paddings = _fitting(fit, (replace(convention, edge=edge) for edge in candidates.PLAIN_EDGES))
    if paddings:
        names = _either([str(one.edge.padding) for one in paddings])
        reason = "No point lies outside the image, so the" if depth >= -0.5 and len(paddings) > 3 else "The"
        yield f"{reason} data cannot settle the padding: {names} would do as well."
    if modes := _fitting(fit, (one for one in candidates.kernels(convention) if one.prefilter)):
        yield f"The data cannot settle the kernel: {_either([one.mode for one in modes])} would do as well."
    usual = (
        one for one in candidates.positions(len(recording.size), recording.may_be_flow) if not one.units.note
    )
    others = (replace(convention, order=one.order, units=one.units, flow=one.flow) for one in usual)
    if positions := _fitting(fit, others):
        names = "; or ".join(map(_positions, positions))
        yield f"The data cannot settle the units and the axis order: {names} would do as well."


def _fitting(fit: Fit, conventions: Iterable[Convention]) -> list[Convention]:
    found: list[Convention] = []
    for one in conventions:
        if one == fit.model.convention or not one.allows(one.edge) or len(found) == _MOST_NAMED:
            continue
        model = replace(fit.model, convention=one)
        if not any(model.misfits(part).any() for part in fit.parts) and model.reproduces(fit.recording):
            found.append(one)
    return found


def _positions(convention: Convention) -> str:
    flow = convention.flow
    units = flow.units if flow else convention.units
    name = {"pixel": "pixels", "normalized": f"align_corners={units.align_corners}"}.get(
        units.kind, units.formula
    )
    kind = "" if not flow else "a flow, " if min(flow.signs) > 0 else "a negated flow, "
    return f"{kind}{name}, {convention.indexing or convention.components}"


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
