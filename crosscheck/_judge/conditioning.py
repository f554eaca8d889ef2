"""The limit for a function of which nothing is known, measured by moving its arguments.

docs/tolerances.md describes the three measurements: the size of the terms behind each element, the length of
its sum, and what rounding the arguments does to it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import sqrt

import numpy as np

from crosscheck._core.accuracy import ROUNDINGS, Accuracy
from crosscheck._core.call import Call
from crosscheck._core.dtypes import epsilon, finite_magnitudes, float_limits, is_float, largest
from crosscheck._core.probe import Probe, Request
from crosscheck._judge.observation import Observation

_STEPS = 8  # roundings allowed for the steps of an unknown computation, beyond those of its sums
_SHORT_SUM = 256  # terms that every element is allowed without a measurement
_LONG_SUM = 4096  # terms past which a sum is allowed one rounding, not several, per root of its length
_LENGTH_RATIO = 16  # between the lengths of sums that are told apart
_SENSITIVITIES = 8  # how many times a measured response to the arguments is allowed
_SHAKES = 4
_AMPLITUDE = 4  # roundings that a shake moves each number by, which reach a kink that one might miss
_JUMP = 8  # how many times more an element moves one way than the other, if it jumps
_GAP, _SPAN = 64, 1024  # a magnitude is an outlier this far above the next one, or above the median
_DERIVATIVES = ("gradient", "jacobian", "forward", "second")

Arrays = dict[Probe, np.ndarray]
Change = Callable[[np.ndarray], np.ndarray]


def unknown_accuracy(compute: str, arguments: Sequence[np.ndarray]) -> Accuracy:
    if compute not in ("float32", "float64"):
        return Accuracy(compute=compute)  # Sums of half-precision numbers are kept in float32.
    return Accuracy(compute=compute, terms=min(_longest(arguments), _SHORT_SUM), reach=_STEPS)


def _longest(arrays: Sequence[np.ndarray]) -> int:
    return max((array.size for array in arrays if is_float(array)), default=1)


@dataclass(frozen=True)
class Experiments:
    """Asks the reference again, with its arguments and the directions of its derivatives moved."""

    ask: Callable[[Call, Request], Observation]
    call: Call
    request: Request
    base: Observation
    seed: int

    @cached_property
    def values(self) -> Arrays:
        return {probe: value for probe, value in self.base.values.items() if is_float(value) and value.size}

    @cached_property
    def _masks(self) -> list[str]:
        """Arguments of only 0 and 1, beside others, are exact: `1e9 * (1 - mask)` amplifies nothing."""
        floating = {name: array for name, array in self.call.arrays.items() if is_float(array)}
        masks = [name for name, array in floating.items() if ((array == 0) | (array == 1)).all()]
        return masks if len(masks) < len(floating) else []

    @cached_property
    def rounding_effects(self) -> list[Arrays]:
        """What moving every argument by one rounding, up and down, does to each element."""
        factors = [1 + sign * epsilon(self.call.accuracy.compute) for sign in (1, -1)]
        calls = [self._moved_call(partial(np.multiply, factor), self._masks) for factor in factors]
        return [self._changes(call, self.request) for call in calls]

    @cached_property
    def largest_argument(self) -> float:
        return max((largest(array) for array in self.call.arrays.values() if is_float(array)), default=0.0)

    def shakes(self, request: Request) -> Iterator[list[Arrays]]:
        """What moving each number by a few roundings does, in random directions and in their opposites."""

        def shaken(rng: np.random.Generator, step: float, array: np.ndarray) -> np.ndarray:
            return array * (1 + step * rng.choice([-1, 1], array.shape))

        step = _AMPLITUDE * epsilon(self.call.accuracy.compute)
        for shake in range(_SHAKES):
            changes = (partial(shaken, np.random.default_rng([self.seed, shake]), s) for s in (step, -step))
            yield [self._changes(self._moved_call(change, self._masks), request) for change in changes]

    @cached_property
    def responses(self) -> Arrays:
        """The size of the terms behind each element: how it follows small random changes of them all."""
        rng, step = np.random.default_rng(self.seed), sqrt(epsilon(self.call.accuracy.compute))
        trials = [
            self._try(lambda array: array * (1 + step * rng.uniform(-1, 1, array.shape)), self._masks)
            for _ in range(_SHAKES)
        ]
        return {probe: np.max([trial[probe] for trial in trials], axis=0) / step for probe in trials[0]}

    @cached_property
    def lengths(self) -> Arrays:
        """An upper estimate of how many numbers each element depends on.

        Three trials change disjoint random sets of one number in `length`. An element that changes in two of
        them probably depends on that many, and is tried again with sparser sets.
        """
        longest = _longest(list(self.call.arrays.values()))
        lengths = {probe: np.full(value.shape, _SHORT_SUM) for probe, value in self._sparse_values()}
        length = _SHORT_SUM
        while length < longest and any((found == length).any() for found in lengths.values()):
            trials = [
                self._try(partial(_change_some, np.random.default_rng([self.seed, length]), length, chosen))
                for chosen in range(3)
            ]
            for probe, found in lengths.items():
                changes = sum(trial[probe] > 0 for trial in trials)
                found[(found == length) & (changes >= 2)] = min(length * _LENGTH_RATIO, longest)
            length *= _LENGTH_RATIO
        return lengths

    def _sparse_values(self) -> Iterator[tuple[Probe, np.ndarray]]:
        return ((probe, value) for probe, value in self.values.items() if probe.kind != "jacobian")

    def _try(self, change: Change, kept: Sequence[str] = ()) -> Arrays:
        request = replace(
            self.request,
            cotangents=[c if c is None else np.asarray(change(c)) for c in self.request.cotangents],
            tangents={name: np.asarray(change(tangent)) for name, tangent in self.request.tangents.items()},
            dense=False,
        )
        changes = self._changes(self._moved_call(change, kept), request)
        # Where the reference refuses the moved arguments, anything may depend on them.
        return {p: changes.get(p, np.full(value.shape, np.inf)) for p, value in self._sparse_values()}

    def _moved_call(self, change: Change, kept: Sequence[str]) -> Call:
        def moved(array: np.ndarray) -> np.ndarray:
            most = float(float_limits(array.dtype.name).max)
            changed = np.clip(change(array.astype(np.float64)), -most, most).astype(array.dtype)
            return np.where(np.isfinite(array), changed, array)

        return self.call.with_arrays(
            {n: moved(a) for n, a in self.call.arrays.items() if is_float(a) and n not in kept}
        )

    def _changes(self, call: Call, request: Request) -> Arrays:
        """How far each element moves. A probe that the reference no longer gives is left out."""
        answers, changes = self.ask(call, request).values, {}
        for probe, value in self.values.items():
            if probe in answers and answers[probe].shape == value.shape:
                change = np.abs(answers[probe].astype(np.float64) - value.astype(np.float64))
                changes[probe] = np.where(np.isfinite(value), np.where(np.isnan(change), np.inf, change), 0)
        return changes


def _change_some(rng: np.random.Generator, sets: int, chosen: int, array: np.ndarray) -> np.ndarray:
    """Changes one of `sets` random sets of elements by much, and keeps their signs."""
    changed = np.where(array == 0, 0.5, array / 2)
    return np.where(rng.integers(sets, size=array.shape) == chosen, changed, array)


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
    smooth = dict(answers.uncertainty)
    for probe, effect in steady.items():
        sizes = finite_magnitudes(answers.values[probe])
        terms = np.minimum(answers.magnitudes[probe], _mean(sizes)) if sizes.any() else np.zeros(())
        smooth[probe] = smooth[probe] + _conditioning(probe, effect / _AMPLITUDE, sizes, terms, experiments)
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
    if accuracy.terms < _SHORT_SUM:
        return 0.0
    if probe.kind == "jacobian":
        lengths = experiments.lengths[probe._replace(kind="gradient")]
    else:
        lengths = experiments.lengths[probe]
    # Adding n terms in turn errs by about √n / 8 roundings, so a very long sum needs less of a margin.
    roundings = np.maximum(ROUNDINGS * np.sqrt(np.minimum(lengths, _LONG_SUM)), np.sqrt(lengths))
    return epsilon(accuracy.compute) * (roundings - ROUNDINGS * sqrt(_SHORT_SUM))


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


def _noise(probe: Probe, ordinary_result: float, experiments: Experiments) -> float:
    """A derivative that should be 0 comes out as rounding noise, on the scale of result over argument."""
    argument, results = experiments.call.args[probe.argument], experiments.base.outputs
    results = results if probe.kind == "second" or experiments.request.joint else [results[probe.part]]
    # Large arguments do not lessen it: they saturate, and the slope is a difference, as in 1 - tanh².
    slope = max(map(largest, results)) / min(largest(argument) or 1, 1)
    # Many arguments share the slope of a few results, as those of a mean do.
    share = min(sqrt(_SHORT_SUM * sum(part.size for part in results) / argument.size), 1)
    roundings = ROUNDINGS * (2 if probe.kind == "second" else 1)
    return roundings * epsilon(experiments.call.accuracy.compute) * min(slope * share, 4 * ordinary_result)
