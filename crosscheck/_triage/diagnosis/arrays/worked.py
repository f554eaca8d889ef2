"""One saved point, worked by hand under the convention that was found for an output."""

from collections.abc import Callable
from typing import Any

import numpy as np

from crosscheck._report.diagnosis import Diagnosis
from crosscheck._triage.diagnosis.arrays.model import Model
from crosscheck._triage.diagnosis.arrays.recording import Part
from crosscheck._triage.diagnosis.arrays.ties import near_ties
from crosscheck._triage.diagnosis.equivalents import grid_sample_options
from crosscheck._triage.diagnosis.mistakes import place


def work_out(model: Model, diagnosis: Diagnosis, part: Part, explain: Callable[..., Any]) -> str:
    """For a part of one point and one channel. Empty if `explain` does not have the convention."""
    convention, edge = model.convention, model.convention.edge
    fills = np.ravel(convention.fill)
    fill = float(fills[part.channels[0] % len(fills)])
    if not convention.prefilter or isinstance(edge.padding, tuple) or model.change:
        return ""
    pixels, model = model.pixels(part), model.varied(fill=fill)
    if not np.abs(pixels).max() < 1e12:
        return ""
    lines, image, chosen = [f"The point falls on {place(pixels[0])}."], part.image[0], _side(model, part)
    options = grid_sample_options(convention, diagnosis.ties)
    if options and not edge.note and not convention.steps and not near_ties(model, part).any():
        keywords = {"padding" if name == "padding_mode" else name: value for name, value in options.items()}
        return str(explain(image, grid=part.points[0], **keywords))
    if convention.mode == "nearest" and near_ties(model, part).any():
        lines.append(f"That is a tie, or within rounding of one, and it takes {place(chosen[0])}.")
    stepped = convention.stepped(chosen)
    moved = edge.move(stepped, np.array(part.size) - 1) if edge.move else stepped
    if convention.is_cut(stepped, part.size)[0]:
        return "\n".join([*lines, f"There it cuts to the fill, {fill:g}, and reads no pixel."])
    lines += [f"Before it reads, it moves the point to {place(moved[0])}."] * bool((moved != chosen).any())
    worked = explain(
        image, coords=moved[0], mode=convention.mode, padding=edge.taps or edge.padding, fill=fill
    )
    return "\n".join([*lines, "", str(worked)])


def _side(model: Model, part: Part) -> np.ndarray:
    """The point's position; under `nearest`, that of the side of a tie which the output shows."""
    pixels = model.pixels(part)
    if model.convention.mode != "nearest":
        return pixels
    near = near_ties(model, part)
    sides = [np.where(near, np.floor(pixels) + up, pixels) for up in np.ndindex(*[2] * len(part.size))]
    return min(sides, key=lambda side: np.nan_to_num(np.abs(model.predict(part, side) - part.values)).max())
