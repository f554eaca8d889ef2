"""What a saved output shows at the points where a sampler's value jumps."""

import numpy as np

from crosscheck._triage.diagnosis.arrays.model import Model
from crosscheck._triage.diagnosis.arrays.recording import Part, Recording
from crosscheck._triage.diagnosis.convention import TIE_RULES


def near_ties(model: Model, part: Part) -> np.ndarray:
    """`(P, D)`: whether rounding could put a point on either side of a half pixel."""
    pixels = model.pixels(part)
    return np.abs(pixels - np.floor(pixels) - 0.5) <= model.precision.shift(pixels, part.size)


def tie_rules(model: Model, recording: Recording) -> list[str]:
    """The rules that the output follows: all of them if it has no ties, and none if rounding decides."""
    # Which points are ties depends on the type in which the sampler converts them, so both are tried.
    followed = {dtype: set(TIE_RULES) for dtype in (np.float32, np.float64)}
    margin = 0.5 * (model.convention.edge.padding == "zeros")
    for whole in recording.parts():
        near, pixels = near_ties(model, whole), model.pixels(whole)
        # Outside, some samplers fold a point before they round it, and others after.
        inside = ((pixels >= -margin) & (pixels <= np.array(whole.size) - 1 + margin)).all(axis=1)
        (chosen,) = np.nonzero(near.any(axis=1) & inside)
        for dtype, rules in followed.items():
            is_tie = model.pixels(whole.take(chosen), dtype) % 1 == 0.5
            clear = (is_tie == near[chosen]).all(axis=1)
            part, is_tie = whole.take(chosen[clear]), is_tie[clear]
            pixels = model.pixels(part, dtype)
            for rule in list(rules) if clear.any() else ():
                values = model.predict(part, np.where(is_tie, TIE_RULES[rule](pixels), pixels))
                if not model.covers(part, values, values).all():
                    rules.remove(rule)
    telling = [rules for rules in followed.values() if 0 < len(rules) < len(TIE_RULES)]
    found = set.union(*telling) if telling else set.intersection(*followed.values())
    usual = "to even" if model.convention.units.kind == "normalized" else "up"
    return sorted((rule for rule in TIE_RULES if rule in found), key=lambda rule: rule != usual)


def loses_last_pixel(model: Model, recording: Recording) -> bool:
    """Whether points that lie exactly on the last row or column read 0, though the image does not."""
    if model.convention.edge.cuts != 0 or model.convention.fill:
        return False
    is_lost = False
    for whole in recording.parts():
        pixels, last = model.pixels(whole), np.array(whole.size) - 1
        part = whole.take(((pixels >= 0) & (pixels <= last)).all(axis=1) & (pixels == last).any(axis=1))
        if (np.abs(part.values) > 1e-3 * part.typical).any():
            return False
        is_lost |= bool(len(part.columns) and (np.abs(model.predict(part)) > 0.1 * part.typical).any())
    return is_lost
