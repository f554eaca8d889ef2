"""Names the known porting mistakes in a diagnosis."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from crosscheck._operations.dropins import SCIPY_PADDINGS
from crosscheck._report.diagnosis import Diagnosis
from crosscheck._triage.diagnosis.convention import Convention

_EXCHANGED_AXES = "(x, y) and (row, col) exchanged"
_EXCHANGED_FOLDS = "reflect and mirror exchanged"
_TRANSPOSE = "That is a transpose, which square symmetric inputs hide."
_ONE_PIXEL = "That is one pixel's shift outside the image."


def place(pixel: np.ndarray) -> str:
    names = ("depth", "row", "column")[-len(pixel) :]
    return ", ".join(f"{name} {position:.7g}" for name, position in zip(names, pixel, strict=True))


def name_mistakes(diagnosis: Diagnosis, convention: Convention, loses_last_pixel: bool) -> Diagnosis:
    units, edge = convention.units, convention.edge
    subject = "With c the pixel plus its flow, it reads" if convention.flow else "Coordinate c falls on"
    diagnosis = diagnosis.noting(
        units.note and f"{units.note} {subject} pixel {units.formula}.", mistake=units.mistake
    )
    if convention.flow:
        diagnosis = diagnosis.noting(convention.flow.units.note)
        if len(set(convention.flow.signs)) > 1:
            diagnosis = diagnosis.noting(f"In array order, the flow's signs are {convention.flow.signs}.")
    if convention.indexing is None:
        axes = ", ".join(("depth", "row", "col")[axis] for axis in np.argsort(convention.components))
        diagnosis = diagnosis.noting(
            f"Its components are ({axes}), which is neither array order nor its reverse. "
            'meshgrid without indexing="ij" exchanges the first two.',
            mistake=_EXCHANGED_AXES,
        )
    if convention.mode == "nearest" and units.formula == "c - 0.5":
        diagnosis = diagnosis.noting("For nearest, that is what floor in place of rounding does.")
    if loses_last_pixel:
        diagnosis = diagnosis.noting(
            "The corners are clipped before the weights are taken, as in the common TensorFlow spatial "
            "transformer: the last row and column read 0, and so does all outside.",
            mistake="corners clipped before the weights are taken",
        )
    else:
        diagnosis = diagnosis.noting(edge.note, mistake=edge.mistake)
    if convention.steps:
        verb = "truncated" if convention.truncates else "rounded"
        mistake = f"coordinates {verb} to 1/{convention.steps} pixel"
        diagnosis = diagnosis.noting(
            f"{mistake.capitalize()}, as in fixed-point arithmetic: a ramp comes out in steps.",
            mistake=mistake,
        )
    for name, state in diagnosis.gradients.items():
        if state == "none":
            effect = (
                "a box or a warp that feeds them never trains"
                if name == "coordinates"
                else "its source never trains"
            )
            diagnosis = diagnosis.noting(
                f"There is no gradient to the {name}: {effect}.", mistake=f"no gradient to the {name}"
            )
        elif state == "wrong":
            diagnosis = diagnosis.noting(
                f"The gradient with respect to the {name} is not its values' slope.",
                mistake=f"wrong gradient by the {name}",
            )

    # Without the intended convention these are only suspicions, raised where PyTorch's is nearly followed.
    if units.kind == "normalized" and not convention.flow:
        usual, other = ("mirror", "reflect") if units.align_corners else ("reflect", "mirror")
        if edge.padding == other:
            claim = f"with align_corners={units.align_corners} its reflection is {usual}, not {other}"
            diagnosis = diagnosis.noting(
                f"If grid_sample was meant, reflect and mirror are exchanged: {claim}. {_ONE_PIXEL}",
                mistake=_EXCHANGED_FOLDS,
            )
        if convention.indexing == "ij":
            claim = "(x, y) and (row, col) are exchanged: its grid is x first"
            diagnosis = diagnosis.noting(
                f"If grid_sample was meant, {claim}. {_TRANSPOSE}", mistake=_EXCHANGED_AXES
            )
    return diagnosis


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
        f"returns the channels in the order {tuple(sources.tolist())}": (
            sources != range(len(sources))
        ).any(),
        f"multiplies the values by {shown(gains)}": not np.allclose(gains, 1, atol=1e-4),
        f"adds {shown(bias)}": np.abs(bias).max() > noise,
    }
    taken = [step for step, is_taken in steps.items() if is_taken] or ["changes the values slightly"]
    return f"Beyond sampling, it {' and '.join(taken)}."


def contrast(diagnosis: Diagnosis, wanted: Mapping[str, Any]) -> Diagnosis:
    """Adds where the diagnosed convention differs from the one that the function should follow."""
    for field, value in wanted.items():
        if field == "scipy_mode":
            diagnosis = _against_scipy(diagnosis, value)
            continue
        found = getattr(diagnosis, field)
        # A departure has its own note, and a convention that is not one of ours has no name to compare.
        if (
            found == value
            or value is None
            or (field == "units" and diagnosis.units == "other")
            or (field == "align_corners" and diagnosis.units != "normalized")
        ):
            continue
        difference = f"Its {field} {'are' if field == 'units' else 'is'} {found}, where {value} is expected."
        if field == "indexing":
            diagnosis = diagnosis.noting(
                f"(x, y) and (row, col) are exchanged. {_TRANSPOSE}", mistake=_EXCHANGED_AXES
            )
        elif field == "sign":
            diagnosis = diagnosis.noting(
                "The flow is subtracted, where warp adds it: out[p] = image[p + flow[p]].",
                mistake="flow with the wrong sign",
            )
        elif {found, value} == {"reflect", "mirror"}:
            diagnosis = diagnosis.noting(
                f"reflect and mirror are exchanged. {difference} {_ONE_PIXEL}", mistake=_EXCHANGED_FOLDS
            )
        elif field == "align_corners" and value:
            diagnosis = diagnosis.noting(
                "A corner-aligned grid is used with align_corners=False.",
                mistake="corner-aligned grid with align_corners=False",
            )
        else:
            diagnosis = diagnosis.noting(difference)
    return diagnosis


def _against_scipy(diagnosis: Diagnosis, mode: str | None) -> Diagnosis:
    """SciPy's `constant` and `wrap` are no padding of ours, so following one of ours is a departure."""
    followed = {padding: name for name, padding in reversed(SCIPY_PADDINGS.items())}.get(
        str(diagnosis.padding)
    )
    if mode is None or not diagnosis.matches or followed is None:
        return diagnosis
    return diagnosis.noting(f"That is what SciPy calls {followed}, where {mode} is expected.")
