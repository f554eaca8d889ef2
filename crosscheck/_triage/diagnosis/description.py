"""A fitted convention as a `Diagnosis`."""

import numpy as np

from crosscheck._report.diagnosis import Diagnosis
from crosscheck._triage.diagnosis.convention import Convention
from crosscheck._triage.diagnosis.equivalents import equivalent
from crosscheck._triage.diagnosis.layouts import Arguments
from crosscheck._triage.diagnosis.mistakes import name_mistakes


def describe(
    convention: Convention,
    arguments: Arguments,
    *,
    ties: str | None,
    loses_last_pixel: bool,
    reproduces: bool,
    gradients: dict[str, str],
) -> Diagnosis:
    flow = convention.flow
    units = flow.units if flow else convention.units
    diagnosis = Diagnosis(
        mode=convention.mode,
        padding=convention.edge.padding,
        fill=float(np.ravel(convention.fill)[0]),
        indexing=convention.indexing or "ij",
        units=units.kind,
        align_corners=units.align_corners,
        matches=reproduces and convention.is_ours and not loses_last_pixel,
        image_layout=arguments.image_name(),
        points_layout=arguments.points_name(like_image=flow is not None),
        prefilter=convention.prefilter,
        ties=ties,
        gradients=gradients,
        equivalent=equivalent(convention, arguments, ties),
        kind="flow" if flow else "points",
        ndim=arguments.ndim,
        sign=flow.signs[-1] if flow else None,
    )
    diagnosis = name_mistakes(diagnosis, convention, loses_last_pixel)
    if isinstance(convention.fill, tuple):
        diagnosis = diagnosis.noting(f"Each channel has its own fill: {convention.fill}.")
    if ties == "mixed":
        return diagnosis.noting("Its ties follow no one rule, as when rounding errors decide them.")
    if ties not in (None, "up") and not diagnosis.equivalent.startswith("grid_sample"):
        return diagnosis.noting(
            f"It rounds ties {ties}, and {diagnosis.equivalent.split('(')[0]} rounds them up."
        )
    return diagnosis
