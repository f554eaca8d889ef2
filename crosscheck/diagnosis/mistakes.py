"""Names the known porting mistakes in a diagnosis."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from crosscheck.diagnosis.convention import Convention
from crosscheck.diagnosis.result import Diagnosis

_EXCHANGED_AXES = "(x, y) and (row, col) exchanged"
_EXCHANGED_FOLDS = "reflect and mirror exchanged"
_TRANSPOSE = "That is a transpose, which square symmetric inputs hide."
_ONE_PIXEL = "That is one pixel's shift outside the image."


def add(diagnosis: Diagnosis, mistake: str | None, note: str) -> None:
    if mistake in diagnosis.mistakes:
        return
    diagnosis.mistakes += [mistake] if mistake else []
    diagnosis.notes += [note] if note else []


def name_mistakes(diagnosis: Diagnosis, convention: Convention, loses_last_pixel: bool) -> None:
    units, edge = convention.units, convention.edge
    add(diagnosis, units.mistake, units.note and f"{units.note} Coordinate c falls on pixel {units.formula}.")
    if convention.mode == "nearest" and units.formula == "c - 0.5":
        add(diagnosis, None, "For nearest, that is what floor in place of rounding does.")
    if loses_last_pixel:
        add(
            diagnosis,
            "corners clipped before the weights are taken",
            "The corners are clipped before the weights are taken, as in the common TensorFlow spatial "
            "transformer: the last row and column read 0, and so does all outside.",
        )
    else:
        add(diagnosis, edge.mistake, edge.note)
    if convention.steps:
        verb = "truncated" if convention.truncates else "rounded"
        mistake = f"coordinates {verb} to 1/{convention.steps} pixel"
        add(
            diagnosis,
            mistake,
            f"{mistake.capitalize()}, as in fixed-point arithmetic: a ramp comes out in steps.",
        )
    for name, state in diagnosis.gradients.items():
        if state == "none":
            effect = (
                "a box or a warp that feeds them never trains"
                if name != "image"
                else "its source never trains"
            )
            add(diagnosis, f"no gradient to the {name}", f"There is no gradient to the {name}: {effect}.")
        elif state == "wrong":
            add(
                diagnosis,
                f"wrong gradient by the {name}",
                f"The gradient by the {name} is not its values' slope.",
            )

    # Without the intended convention these are only suspicions, raised where PyTorch's is nearly followed.
    if units.kind == "normalized":
        usual, other = ("mirror", "reflect") if units.align_corners else ("reflect", "mirror")
        if edge.padding == other:
            claim = f"with align_corners={units.align_corners} its reflection is {usual}, not {other}"
            add(
                diagnosis,
                _EXCHANGED_FOLDS,
                f"If grid_sample was meant, reflect and mirror are exchanged: {claim}. {_ONE_PIXEL}",
            )
        if not convention.xy:
            claim = "(x, y) and (row, col) are exchanged: its grid is x first"
            add(diagnosis, _EXCHANGED_AXES, f"If grid_sample was meant, {claim}. {_TRANSPOSE}")


def describe_values(mixing: np.ndarray, bias: np.ndarray) -> str:
    """Words for a sampler that returns `mixing @ values + bias`."""

    def shown(numbers: np.ndarray) -> str:
        words = [f"{number + 0.0:.4g}" for number in numbers]
        return words[0] if len(set(words)) == 1 else f"({', '.join(words)}) by channel"

    noise = 1e-4 * np.abs(mixing).max()
    sources, gains = np.abs(mixing).argmax(axis=1), mixing.sum(axis=1)
    if (np.abs(mixing) > noise).sum() > len(mixing):
        return "Beyond sampling, it mixes the channels."
    steps = {
        f"returns the channels in the order {tuple(sources.tolist())}": (np.diff(sources) < 0).any(),
        f"multiplies the values by {shown(gains)}": not np.allclose(gains, 1, atol=1e-4),
        f"adds {shown(bias)}": np.abs(bias).max() > noise,
    }
    return f"Beyond sampling, it {' and '.join(step for step, taken in steps.items() if taken)}."


def contrast(diagnosis: Diagnosis, wanted: Mapping[str, Any]) -> None:
    """Adds where the diagnosed convention differs from the one that the function should follow."""
    for field, value in wanted.items():
        found = getattr(diagnosis, field)
        # A departure has its own note, and a convention that is not one of ours has no name to compare.
        if (
            found == value
            or value is None
            or (field in ("units", "align_corners") and diagnosis.units == "other")
        ):
            continue
        difference = f"Its {field} is {found}, where {value} is expected."
        if field == "indexing":
            add(diagnosis, _EXCHANGED_AXES, f"(x, y) and (row, col) are exchanged. {_TRANSPOSE}")
        elif {found, value} == {"reflect", "mirror"}:
            add(diagnosis, _EXCHANGED_FOLDS, f"reflect and mirror are exchanged. {difference} {_ONE_PIXEL}")
        elif field == "align_corners" and value:
            add(
                diagnosis,
                "corner-aligned grid with align_corners=False",
                "A corner-aligned grid is used with align_corners=False.",
            )
        else:
            add(diagnosis, None, difference)
