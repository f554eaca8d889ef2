"""`diagnose`: which convention does this sampler follow?"""

from collections.abc import Callable

import numpy as np

from crosscheck import frameworks
from crosscheck.cases.case import check_seed
from crosscheck.diagnosis import experiments, mistakes
from crosscheck.diagnosis.convention import Convention
from crosscheck.diagnosis.fitting import calibrate, fit
from crosscheck.diagnosis.layouts import find_layout
from crosscheck.diagnosis.result import Diagnosis


def diagnose(fn: Callable, *, framework: str, device: str = "cpu", seed: int = 0) -> Diagnosis:
    """Probes `fn(image, coords)`, a 2D sampler of unknown convention. Print the result to read it.

    Raises `UsageError` if `fn` works with none of the known layouts of image and points.
    """
    rng = np.random.default_rng(check_seed(seed))
    sampler = calibrate(find_layout(fn, frameworks.load(framework, device)), *rng.spawn(1))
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
        gradients=experiments.gradient_flow(sampler, convention, rng)
        if fitted and framework != "numpy"
        else {},
        equivalent=convention.source(sampler.image_layout, sampler.points_layout, ties),
        error=error,
        device=str(device),
    )
    if fitted is None:
        diagnosis.notes.append(
            "What it reads from a ramp is not linear in its coordinates, in any usual units."
        )
    else:
        mistakes.name_mistakes(diagnosis, convention, loses_last_pixel)
    if not sampler.keeps_values:
        diagnosis.notes.append(mistakes.describe_values(sampler.mixing, sampler.bias.ravel()))
    if ties not in (None, "up") and not diagnosis.equivalent.startswith("grid_sample"):
        diagnosis.notes.append(f"It rounds ties {ties}, and sample rounds them up.")
    diagnosis.notes += [departure] if departure else []
    return diagnosis
