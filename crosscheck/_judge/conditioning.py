"""The limit for a function of which nothing is known, from the `Experiments` on it.

docs/tolerances.md describes the three measurements: the size of the terms behind each element, the length of
its sum, and what rounding the arguments does to it.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt

import numpy as np

from crosscheck._core.accuracy import ROUNDINGS, Accuracy
from crosscheck._core.call import Call
from crosscheck._core.dtypes import epsilon, finite_magnitudes, largest
from crosscheck._core.probe import Probe, Request
from crosscheck._judge.experiments import AMPLITUDE, SHORT_SUM, Experiments, largest_size
from crosscheck._judge.observation import Observation

_STEPS = 8  # roundings allowed for the steps of an unknown computation, beyond those of its sums
_LONG_SUM = 4096  # terms past which a sum is allowed one rounding, not several, per root of its length
_SENSITIVITIES = 8  # how many times a measured response to the arguments is allowed
_JUMP = 8  # how many times more an element moves one way than the other, if it jumps
_GAP, _SPAN = 64, 1024  # a magnitude is an outlier this far above the next one, or above the median
_DERIVATIVES = ("gradient", "jacobian", "forward", "second")


def unknown_accuracy(compute: str, arguments: Sequence[np.ndarray]) -> Accuracy:
    if compute not in ("float32", "float64"):
        return Accuracy(compute=compute)  # Sums of half-precision numbers are kept in float32.
    return Accuracy(compute=compute, terms=min(largest_size(arguments), SHORT_SUM), reach=_STEPS)


@np.errstate(over="ignore", invalid="ignore")
def with_measured_limits(experiments: Experiments, conditioning: bool) -> tuple[Call, Observation]:
    """The call and the reference's answers, with a limit for each element.

    With `conditioning`, the limit includes what rounding the arguments does to the reference's own answers.
    """
    call, base = experiments.call, experiments.base
    magnitudes, uncertainty = dict(base.magnitudes), dict(base.uncertainty)
    ordinary = {probe: _ordinary_size(probe, experiments) for probe in experiments.values}
    for probe, value in experiments.values.items():
        sizes = finite_magnitudes(value)
        # A derivative that saturates is a difference of numbers as large as the result.
        result = ordinary.get(Probe("output", part=probe.part), 1.0)
        terms = _term_sizes(probe, sizes, max(ordinary[probe], result), experiments)
        magnitudes[probe] = terms + finite_magnitudes(base.magnitudes.get(probe, np.zeros(())))
        allowance = _long_sums(probe, experiments) * (sizes + magnitudes[probe])
        if conditioning and all(probe in effects for effects in experiments.rounding_effects):
            # At a tie or a kink one direction jumps. The other one says what rounding does.
            effect = np.minimum(*(finite_magnitudes(e[probe]) for e in experiments.rounding_effects))
            allowance = allowance + _conditioning(probe, effect, sizes, terms, experiments)
        if conditioning and probe.argument:
            allowance = allowance + _noise(probe, result, experiments)
        uncertainty[probe] = uncertainty.get(probe, 0.0) + allowance
    return (
        replace(call, accuracy=replace(call.accuracy, magnitude=0.0)),
        replace(base, magnitudes=magnitudes, uncertainty=uncertainty),
    )


@np.errstate(over="ignore", invalid="ignore")
def shaken_limits(
    experiments: Experiments, request: Request, answers: Observation
) -> tuple[Observation, Observation]:
    """The measured `answers` with room for rounding in any direction, and then for a nearby kink as well.

    Moving all numbers alike only scales them, and leaves singular vectors, say, or a ReLU's side as they are.
    """
    steady, most, jumping = dict[Probe, np.ndarray](), dict[Probe, np.ndarray](), set[Probe]()
    relative = experiments.call.accuracy.relative
    for one, other in experiments.shakes(request):
        for probe in one.keys() & other.keys():
            pair = finite_magnitudes(one[probe]), finite_magnitudes(other[probe])
            less, more = np.minimum(*pair), np.maximum(*pair)
            steady[probe] = np.maximum(steady.get(probe, 0), less)
            most[probe] = np.maximum(most.get(probe, 0), more)
            usual = relative * answers.magnitudes[probe] + answers.uncertainty[probe]
            if (more > _JUMP * less + usual).any():
                jumping.add(probe)
    smooth, usual_sizes = dict(answers.uncertainty), dict[Probe, float]()
    for probe in steady:
        kind, size = probe._replace(argument=""), _mean(finite_magnitudes(answers.values[probe]))
        usual_sizes[kind] = max(usual_sizes.get(kind, 0.0), size)
    for probe, effect in steady.items():
        sizes = finite_magnitudes(answers.values[probe])
        terms = np.minimum(answers.magnitudes[probe], _mean(sizes)) if sizes.any() else np.zeros(())
        smooth[probe] = smooth[probe] + _conditioning(probe, effect / AMPLITUDE, sizes, terms, experiments)
        if probe.argument:
            beside = usual_sizes[probe._replace(argument="")]
            smooth[probe] = smooth[probe] + _cancelled(probe, sizes, beside, experiments)
    # The jumps of several kinks may cancel in one element of a derivative, so each gets room for the largest.
    jumps = {p: smooth[p] + 2 * (most[p] if p.kind == "output" else most[p].max()) for p in jumping}
    return replace(answers, uncertainty=smooth), replace(answers, uncertainty=smooth | jumps)


def _mean(sizes: np.ndarray) -> float:
    """The mean of the magnitudes that are not 0, without overflow."""
    return min(float((sizes / max(np.count_nonzero(sizes), 1)).sum()), float(np.finfo(np.float64).max))


def _ordinary_size(probe: Probe, experiments: Experiments) -> float:
    """The mean magnitude without mask values and other outliers, and at least 1."""
    sizes = finite_magnitudes(experiments.values[probe])
    if _mean(sizes) <= 1:
        return 1.0
    if probe.kind not in _DERIVATIVES:
        # A constant, such as the fill of a masked element, has no terms.
        sizes = sizes[sum(effects.get(probe, sizes) for effects in experiments.rounding_effects) > 0]
    sizes = np.sort(sizes[sizes > 0])
    steps = np.maximum(sizes, 1)
    gaps = np.flatnonzero(steps[1:] > _GAP * steps[:-1])
    lowest = sizes[: gaps[0] + 1] if gaps.size else sizes
    return max(_mean(lowest[lowest <= _SPAN * steps[len(lowest) // 2]]), 1.0) if lowest.size else 1.0


def _term_sizes(probe: Probe, sizes: np.ndarray, least: float, experiments: Experiments) -> np.ndarray:
    """The mean magnitude. Where outliers raise it, it holds only for elements whose terms are that large."""
    mean = _mean(sizes)
    if mean <= 2 * least:
        terms = np.asarray(mean)
    elif probe.kind == "jacobian":
        matrix = sizes.reshape(-1, experiments.call.arrays[probe.argument].size)
        neighbours = np.minimum(matrix.max(axis=1, keepdims=True), matrix.max(axis=0))
        terms = neighbours.reshape(sizes.shape).clip(least, mean)
    else:
        terms = np.clip(_SENSITIVITIES * experiments.responses[probe], least, mean)
    return np.minimum(terms, (np.finfo(np.float64).max - sizes) / 2)


def _long_sums(probe: Probe, experiments: Experiments) -> np.ndarray | float:
    """The relative error that a sum adds by being longer than a short one."""
    accuracy = experiments.call.accuracy
    if accuracy.terms < SHORT_SUM:
        return 0.0
    if probe.kind == "jacobian":
        lengths = experiments.lengths[probe._replace(kind="gradient")]
    else:
        lengths = experiments.lengths[probe]
    # Adding n terms in turn errs by about √n / 8 roundings, so a very long sum needs less of a margin.
    roundings = np.maximum(ROUNDINGS * np.sqrt(np.minimum(lengths, _LONG_SUM)), np.sqrt(lengths))
    return epsilon(accuracy.compute) * (roundings - ROUNDINGS * sqrt(SHORT_SUM))


def _conditioning(
    probe: Probe, effect: np.ndarray, sizes: np.ndarray, terms: np.ndarray, experiments: Experiments
) -> np.ndarray:
    """The room for the `effect` that rounding the arguments has."""
    call, eps = experiments.call, epsilon(experiments.call.accuracy.compute)
    shared = effect.mean() * (terms / _mean(sizes) if sizes.any() else 1.0)
    # The cap keeps a reference that is random, or chaotic, from excusing everything.
    relative = call.accuracy.relative + _long_sums(probe, experiments)
    cap = sqrt(eps) * (sizes + terms) + relative * experiments.largest_argument
    return np.minimum(_SENSITIVITIES * (effect + shared), cap)


def _cancelled(
    probe: Probe, sizes: np.ndarray, beside: float, experiments: Experiments
) -> np.ndarray | float:
    """The room for a derivative that is all rounding, as that of a bias before a batch norm is.

    Its terms cancel wherever the arguments move, so only the derivatives `beside` it show their size.
    """
    accuracy = experiments.call.accuracy
    room = _SENSITIVITIES * (accuracy.relative + _long_sums(probe, experiments)) * beside
    if _mean(sizes) > np.max(room):
        return 0.0
    # A derivative that is merely small hardly changes when all else does so a little.
    sparse = probe._replace(kind="gradient") if probe.kind == "jacobian" else probe
    change = finite_magnitudes(experiments.responses[sparse]).mean() * sqrt(epsilon(accuracy.compute))
    return room if _SENSITIVITIES * change > finite_magnitudes(experiments.values[sparse]).mean() else 0.0


def _noise(probe: Probe, ordinary_result: float, experiments: Experiments) -> float:
    """A derivative that should be 0 comes out as rounding noise, on the scale of result over argument."""
    argument, results = experiments.call.args[probe.argument], experiments.base.outputs
    results = results if probe.kind == "second" or experiments.request.joint else [results[probe.part]]
    # Large arguments do not lessen it: they saturate, and the slope is a difference, as in 1 - tanh².
    slope = max(map(largest, results)) / min(largest(argument) or 1, 1)
    # Many arguments share the slope of a few results, as those of a mean do.
    share = min(sqrt(SHORT_SUM * sum(part.size for part in results) / argument.size), 1)
    roundings = ROUNDINGS * (2 if probe.kind == "second" else 1)
    return roundings * epsilon(experiments.call.accuracy.compute) * min(slope * share, 4 * ordinary_result)
