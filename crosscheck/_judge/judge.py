"""Compares what a function gave with what was expected: its form, then each probe."""

from dataclasses import dataclass, field, replace

import numpy as np

from crosscheck._core.dtypes import epsilon, is_float
from crosscheck._core.probe import KINDS, Probe
from crosscheck._judge.difference import closest_difference
from crosscheck._judge.expectation import Expectation
from crosscheck._judge.findings import Findings, Mismatch, mismatched, raised
from crosscheck._judge.limits import Tolerance
from crosscheck._judge.locating import locate, with_jacobians
from crosscheck._judge.observation import Observation
from crosscheck._operations.operation import Align, Parts


@dataclass(frozen=True, kw_only=True)
class Judge:
    tolerance: Tolerance = field(default_factory=Tolerance)
    align: Align | None = None
    widens: bool = False  # whether a result may be float64 in place of its own type
    infers_dtypes: bool = False  # whether the expected answers alone say which types are right

    def judge(self, expectation: Expectation, seen: Observation) -> Findings:
        found = sum((raised(kind, error) for kind, error in seen.errors.items()), seen.findings)
        if not seen.values:
            return found
        if seen.outputs:  # An identity gives a derivative alone.
            if wrong := _wrong_shape(expectation, seen):
                return found + wrong
            found += self._wrong_dtypes(expectation, seen)
        if any(map(np.iscomplexobj, seen.outputs)):
            return found
        if self.align:
            try:
                expectation, seen = _aligned(self.align, expectation, seen)
            except ValueError as error:
                return found + mismatched("wrong output", str(error))
        found += self._compare(expectation, seen)
        return found if found.mismatches else found + _connections(expectation.answers, seen)

    def _compare(self, expectation: Expectation, seen: Observation) -> Findings:
        """Where a probe fails, those that follow from it are measured but not reported as well."""
        measurements, mismatches = [], []
        failed: set[tuple[str, int]] = set()
        for probe in sorted(seen.values, key=lambda probe: KINDS.index(probe.kind)):
            if probe not in expectation.answers.values or probe.kind in expectation.call.unspecified:
                continue
            difference = closest_difference(probe, expectation, seen, self.tolerance)
            measurements.append(difference.measure(probe, seen.uncertainty.get(probe)))
            if difference.passes:
                continue
            follows = ("", probe.part) in failed or (probe.argument, probe.part) in failed
            if not follows and not (failed and probe.kind in ("forward", "second")):
                mismatches.append(locate(probe, expectation, seen.values[probe], difference))
            failed.add((probe.argument, probe.part))
        mismatches = [with_jacobians(mismatch, measurements, expectation, seen) for mismatch in mismatches]
        return Findings(measurements=measurements, mismatches=mismatches)

    def _wrong_dtypes(self, expectation: Expectation, seen: Observation) -> Findings:
        wanted = _inferred_dtypes(expectation, seen) if self.infers_dtypes else expectation.call.result_dtypes
        return Findings(
            mismatches=[
                Mismatch("wrong dtype", f"the result has dtype {part.dtype.name}; expected {dtype}")
                for part, dtype in zip(seen.outputs, wanted, strict=False)
                if dtype not in (None, part.dtype.name) and not (self.widens and part.dtype == np.float64)
            ]
        )


def _inferred_dtypes(expectation: Expectation, seen: Observation) -> tuple[str | None, ...]:
    """A result narrower than both the reference's and the arguments would otherwise widen its own limit."""
    eps = epsilon(expectation.call.accuracy.compute)
    return tuple(
        right.dtype.name
        if np.iscomplexobj(got)
        or (is_float(right) and epsilon(got.dtype.name) > max(eps, epsilon(right.dtype.name)))
        else None
        for right, got in zip(expectation.answers.outputs, seen.outputs, strict=True)
    )


def _wrong_shape(expectation: Expectation, seen: Observation) -> Findings | None:
    wanted, got = expectation.request.shapes, [part.shape for part in seen.outputs]
    if got == wanted:
        return None
    shown = [shapes[0] if len(shapes) == 1 else shapes for shapes in (got, wanted)]
    return mismatched("wrong shape", "the result has shape {}; expected shape {}".format(*shown))


def _aligned(align: Align, expectation: Expectation, seen: Observation) -> tuple[Expectation, Observation]:
    def with_outputs(observation: Observation, parts: Parts) -> Observation:
        outputs = {Probe("output", part=index): part for index, part in enumerate(parts)}
        return replace(observation, values={**observation.values, **outputs})

    expected, actual = align(expectation.call, expectation.answers.outputs, seen.outputs)
    return replace(expectation, answers=with_outputs(expectation.answers, expected)), with_outputs(
        seen, actual
    )


def _connections(right: Observation, seen: Observation) -> Findings:
    return Findings(
        mismatches=[
            Mismatch(
                f"gradient of part {part} on one side only",
                f"part {part} has {'a' if connected else 'no'} gradient, but the reference's has "
                + ("none" if connected else "one"),
            )
            for part, connected in seen.connected.items()
            if right.connected.get(part, connected) != connected
        ]
    )
