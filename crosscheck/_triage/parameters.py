"""Says which of a model's parameters are behind what `compare` found."""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from crosscheck._core.dtypes import is_float
from crosscheck._core.probe import Probe
from crosscheck._engine.comparison import Compared, Comparison
from crosscheck._engine.passing import without_gradient
from crosscheck._frameworks.base import Arrays
from crosscheck._judge.difference import difference_from
from crosscheck._judge.expectation import Expectation
from crosscheck._judge.findings import Mismatch
from crosscheck._judge.observation import Observation
from crosscheck._report.outcome import Outcome

_MOST_APART = 3  # wrong derivatives of one kind that each get a failure of their own
_SECONDS = 30  # for the search through the leaves
_DROP = 8  # An error that is gone has fallen at least this many times.


def with_parameters_named(comparison: Comparison, compared: Compared) -> Outcome:
    outcome, expectation = compared.outcome, compared.expectation
    if expectation is None or not comparison.arguments.containers:
        return outcome
    mismatches = _joined(comparison, expectation, outcome)
    wrong = next((m for m in mismatches if m.probe and m.kind == "output" and m.wrong and not m.way), None)
    if wrong is not None and wrong.probe is not None:
        remark = (
            _unused_by_one(comparison, compared) or _Search(comparison, expectation, wrong.probe).remark()
        )
        mismatches = [replace(m, message=m.message + remark) if m is wrong else m for m in mismatches]
    unused = set.intersection(*map(without_gradient, compared.observations))
    notes = [f"{comparison.arguments.listing(unused)}, whose gradient is 0 on both sides"] if unused else []
    return replace(outcome, mismatches=mismatches, omitted=[*outcome.omitted, *notes])


def _joined(comparison: Comparison, expectation: Expectation, outcome: Outcome) -> list[Mismatch]:
    """One wrong backward pass spoils the gradient of every layer before it. That is one failure."""
    groups: dict[tuple[Probe, str] | int, list[Mismatch]] = {}
    for index, mismatch in enumerate(outcome.mismatches):
        probe = mismatch.probe
        key = (probe._replace(argument="several arrays"), mismatch.way) if probe and probe.argument else index
        groups.setdefault(key, []).append(mismatch)
    shares = {Probe(m.kind, m.argument, m.part): m.share for m in outcome.measurements}
    joined = []
    for key, group in groups.items():
        if isinstance(key, tuple) and len(group) > _MOST_APART:
            worst = max(group, key=lambda mismatch: shares.get(mismatch.probe, 0))  # type: ignore[arg-type]
            names = comparison.arguments.listing(m.probe.argument for m in group if m.probe)
            count = f"{len(group)} of {len(expectation.call.wrt)}"
            message = f"{count} differ: {names}. The worst is the {worst.message}"
            cause = f"wrong {expectation.describe(key[0])} {worst.way}".strip()
            group = [replace(worst, cause=cause, message=message)]
        joined += group
    return joined


def _unused_by_one(comparison: Comparison, compared: Compared) -> str:
    right, tested = map(without_gradient, compared.observations)
    if not all(any(p.kind == "gradient" for p in seen.values) for seen in compared.observations):
        return ""
    return "".join(
        f". Only the {who}'s result has a gradient with respect to {comparison.arguments.listing(names)}"
        for who, names in (("reference", tested - right), ("port", right - tested))
        if names
    )


class _Search:
    """A wrong value spoils every gradient, so they cannot tell where it arose. Setting a leaf to 0 can.

    That ends the mismatch if the leaf is misused, or if all that follows the fault is multiplied by it.
    """

    def __init__(self, comparison: Comparison, expectation: Expectation, probe: Probe) -> None:
        self._comparison, self._expectation, self._probe = comparison, expectation, probe
        leaves, unconverted = comparison.arguments.leaves, frozenset.union(*comparison.passing.unconverted)
        self._leaves = {
            name: array
            for name, array in expectation.call.arrays.items()
            if is_float(array)
            and array.size
            and leaves[name].is_nested
            and leaves[name].position not in unconverted
        }
        # Behind biases of 0, an early layer of 0 would silence all the later ones.
        rng = np.random.default_rng(comparison.seed)
        biases = {
            n: rng.uniform(0.1, 0.5, a.shape).astype(a.dtype) for n, a in self._leaves.items() if not a.any()
        }
        self._call = expectation.call.with_arrays(biases)

    def remark(self) -> str:
        if len(self._leaves) < 2 or not 1 < (share := self._share({})) < np.inf:
            return ""
        deadline, gone, found = time.monotonic() + _SECONDS, min(1.0, share / _DROP), list[str]()
        for name, array in self._call.arrays.items():
            if time.monotonic() > deadline:
                return f". The search for its layer ran out of time at {name}"
            if name in self._leaves and self._share(self._zeros(name)) <= gone:
                level = {name: np.full_like(array, np.abs(array).mean() / 2)}
                # A normalization after it takes one number throughout for 0, which would show nothing new.
                if self._share(level) <= gone and self._share(level, self._zeros(name)) > 1:
                    return f". The results agree if {name} is one number throughout: look at its layout"
                found.insert(0 if found and self._hides(found[0], name) else len(found), name)
        if not found:
            return ""
        later = f", as they do for each of {self._comparison.arguments.listing(found[1:])}" * (len(found) > 1)
        return (
            f". Look at the layer of {found[0]}, and at the step before: the results agree if it is 0{later}"
        )

    def _zeros(self, *names: str) -> dict[str, np.ndarray]:
        return {name: np.zeros_like(self._leaves[name]) for name in names}

    def _hides(self, one: str, other: str) -> bool:
        """Whether `other` has no effect once `one` is 0, and so comes before it."""
        with suppress(Exception):
            return np.array_equal(self._result(0, self._zeros(one)), self._result(0, self._zeros(one, other)))
        return False

    def _result(self, side: int, changes: Arrays) -> np.ndarray:
        return self._comparison.outputs(side, self._call.with_arrays(changes))[self._probe.part]

    def _share(self, changes: Arrays, in_port: Arrays | None = None) -> float:
        """The worst error over its limit. It is infinite where the changes make a function fail."""
        expectation, probe = self._expectation, self._probe
        try:
            right, tested = self._result(0, changes), self._result(1, in_port or changes)
            answers, seen = (
                replace(expectation.answers, values={probe: right}),
                Observation(values={probe: tested}),
            )
            difference = difference_from(probe, expectation.call, answers, seen, self._comparison.tolerance)
        except Exception:
            return np.inf
        return np.inf if np.isnan(right.astype(float)).any() else float(difference.share.max())
