"""Measures a function of which nothing is known, by moving its arguments."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import sqrt

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.dtypes import epsilon, float_limits, is_float, largest
from crosscheck._core.probe import Probe, Request
from crosscheck._judge.observation import Observation

SHORT_SUM = 256  # terms that every element is allowed without a measurement
_LENGTH_RATIO = 16  # between the lengths of sums that are told apart
_SHAKES = 4
AMPLITUDE = 4  # roundings that a shake moves each number by, which reach a kink that one might miss

Arrays = dict[Probe, np.ndarray]
Change = Callable[[np.ndarray], np.ndarray]


def largest_size(arrays: Sequence[np.ndarray]) -> int:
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

        step = AMPLITUDE * epsilon(self.call.accuracy.compute)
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
        longest = largest_size(list(self.call.arrays.values()))
        lengths = {probe: np.full(value.shape, SHORT_SUM) for probe, value in self._sparse_values()}
        length = SHORT_SUM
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
