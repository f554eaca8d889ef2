"""Finds a sampler's layout, fits a convention to it, and puts that to the test."""

from collections.abc import Callable

import numpy as np

from crosscheck._frameworks.base import Adapter
from crosscheck._report.diagnosis import Diagnosis
from crosscheck._triage.diagnosis import experiments, mistakes
from crosscheck._triage.diagnosis.convention import Convention
from crosscheck._triage.diagnosis.fitting import calibrate, fit
from crosscheck._triage.diagnosis.layouts import find_layout


def find_convention(function: Callable, adapter: Adapter, seed: int, *, has_gradients: bool) -> Diagnosis:
    rng = np.random.default_rng(seed)
    sampler = calibrate(find_layout(function, adapter), *rng.spawn(1))
    fitted = fit(sampler, rng)
    convention = fitted or Convention()
    error, departure = experiments.verify(sampler, convention, rng)
    ties = experiments.tie_rule(sampler, convention) if convention.mode == "nearest" else None
    loses_last_pixel = experiments.loses_last_pixel(sampler, convention)
    # These are modelled, so that they can be named, but they are no convention of ours.
    odd = convention.units.mistake or convention.edge.note or convention.steps or loses_last_pixel
    diagnosis = Diagnosis(
        mode=convention.mode,
        padding=convention.edge.padding,
        fill=convention.fill,
        indexing="xy" if convention.xy else "ij",
        units=convention.units.kind if fitted else "other",
        align_corners=convention.units.align_corners,
        matches=sampler.keeps_values and not (departure or odd),
        image_layout=sampler.image_layout,
        points_layout=sampler.points_layout,
        prefilter=convention.prefilter,
        ties=ties,
        gradients=experiments.gradient_flow(sampler, convention, rng) if fitted and has_gradients else {},
        equivalent=convention.source(sampler.image_layout, sampler.points_layout, ties),
        error=error,
        device=adapter.device,
    )
    if fitted is None:
        note = "What it reads from a ramp is not linear in its coordinates, in any usual units."
        diagnosis = diagnosis.noting(note)
    else:
        diagnosis = mistakes.name_mistakes(diagnosis, convention, loses_last_pixel)
    if not sampler.keeps_values:
        diagnosis = diagnosis.noting(mistakes.describe_values(sampler.mixing, sampler.bias.ravel()))
    if ties not in (None, "up") and not diagnosis.equivalent.startswith("grid_sample"):
        diagnosis = diagnosis.noting(f"It rounds ties {ties}, and sample rounds them up.")
    return diagnosis.noting(departure or "")
