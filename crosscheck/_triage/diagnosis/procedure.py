"""Finds a sampler's layout, fits a convention to it, and puts that to the test."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from crosscheck._frameworks.base import Adapter
from crosscheck._report.diagnosis import Diagnosis
from crosscheck._triage.diagnosis import experiments, flows, mistakes
from crosscheck._triage.diagnosis.convention import Convention
from crosscheck._triage.diagnosis.description import describe
from crosscheck._triage.diagnosis.fitting import calibrate, fit
from crosscheck._triage.diagnosis.sampler import find_sampler
from crosscheck._triage.diagnosis.units import Flow


def find_convention(
    function: Callable,
    adapter: Adapter,
    seed: int,
    *,
    has_gradients: bool,
    kind: str | None,
    ndim: int | None,
) -> Diagnosis:
    rng = np.random.default_rng(seed)
    for_values, for_flow = rng.spawn(2)
    sampler = find_sampler(function, adapter, kind, ndim)
    axes, is_warp, flow = tuple(range(sampler.ndim)), flows.is_warp(sampler), None
    if kind == "flow" or (is_warp and kind is None):
        # Some warps also take a flow of another size than the image's.
        sampler = sampler if sampler.dense else find_sampler(function, adapter, "flow", sampler.ndim)
        flow = flows.find_flow(sampler, for_flow)
        sampler = replace(sampler, flow=flow or Flow(axes, (1,) * len(axes)))
    sampler = calibrate(sampler, for_values)
    fitted = None if sampler.flow and not flow else fit(sampler, rng)
    convention = fitted or Convention(axes, flow=sampler.flow)
    error, departure = experiments.verify(sampler, convention, rng)
    ties = experiments.tie_rule(sampler, convention) if convention.mode == "nearest" else None
    diagnosis = describe(
        convention,
        sampler.arguments,
        ties=ties,
        loses_last_pixel=experiments.loses_last_pixel(sampler, convention),
        reproduces=sampler.keeps_values and not departure,
        gradients=experiments.gradient_flow(sampler, convention, rng) if fitted and has_gradients else {},
    )
    diagnosis = replace(
        diagnosis,
        image_layout=sampler.image_layout,
        points_layout=sampler.points_layout,
        error=error,
        device=adapter.device,
    )
    if fitted is None:
        note = _why_not(is_warp, as_warp=sampler.flow is not None)
        diagnosis = replace(diagnosis, units="other", notes=[note], mistakes=[])
    if not sampler.keeps_values:
        diagnosis = diagnosis.noting(mistakes.describe_values(sampler.mixing, sampler.bias.ravel()))
    return diagnosis.noting(departure or "")


def _why_not(is_warp: bool, as_warp: bool) -> str:
    if is_warp and as_warp:
        return (
            "What it reads from a ramp is not linear in each pixel's own flow. "
            "It may ignore a component, or push pixels along the flow, as forward_warp does."
        )
    if is_warp:
        return 'Equal coordinates read different values, as in a flow warp: try kind="flow".'
    if as_warp:
        return 'A flow of 0 reads one value everywhere, as coordinates would: try kind="points".'
    return "What it reads from a ramp is not linear in its coordinates, in any usual units."
