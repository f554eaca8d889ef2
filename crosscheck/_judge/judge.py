"""Compares what a function gave with what was expected: its form, then each probe."""

from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.dtypes import epsilon, is_float
from crosscheck._core.probe import KINDS, Probe
from crosscheck._judge.expectation import Expectation
from crosscheck._judge.findings import (
    EITHER_HINT,
    NO_BACKWARD_HINT,
    OTHER_SIDE,
    Findings,
    Mismatch,
    mismatched,
    raised,
)
from crosscheck._judge.kinks import closest_difference
from crosscheck._judge.limits import Tolerance
from crosscheck._judge.locating import locate, with_jacobians
from crosscheck._judge.observation import Observation
from crosscheck._operations.operation import Align, Parts

_NO_SIDE = ". It differs only at ties or kinks, but no choice of side gives that"
_MANY = 16  # elements of a gradient, which are not all 0 by chance


@dataclass(frozen=True, kw_only=True)
class Judge:
    tolerance: Tolerance = field(default_factory=Tolerance)
    align: Align | None = None
    widens: bool = False  # whether a result may be float64 in place of its own type
    infers_dtypes: bool = False  # whether the expected answers alone say which types are right

    def judge(self, expectation: Expectation, seen: Observation) -> Findings:
        found = self._judge(expectation, seen)
        others = [(f"in the reference {words}", one) for words, one in expectation.answers.variants.items()]
        for words, variant in [*seen.variants.items(), *others] if seen.outputs else ():
            # What is wrong in the usual way of calling is wrong in most others too.
            known = {(m.probe.argument if m.probe else "") for m in found.mismatches if m.cause != OTHER_SIDE}
            if "" in known:
                break
            new = self._judge(expectation, variant).mismatches
            causes = {mismatch.cause for mismatch in found.mismatches}
            found += Findings(
                mismatches=[
                    replace(m, cause=f"{m.cause} {words}", message=f"{words}, {m.message}", way=words)
                    for m in new
                    if m.cause not in causes and (m.probe.argument if m.probe else "") not in known
                ]
            )
        return found

    def _judge(self, expectation: Expectation, seen: Observation) -> Findings:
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
        return found if found.mismatches else found + _connections(expectation, seen)

    def _compare(self, expectation: Expectation, seen: Observation) -> Findings:
        """Where a probe fails, those that follow from it are measured but not reported as well."""
        measurements, mismatches = [], []
        failed: set[tuple[str, int]] = set()
        lacking = cache(partial(_lacking_gradient, expectation, seen))
        for probe in sorted(seen.values, key=lambda probe: KINDS.index(probe.kind)):
            if probe not in expectation.answers.values or probe.kind in expectation.call.unspecified:
                continue
            difference, is_other_side, at_kink = closest_difference(probe, expectation, seen, self.tolerance)
            measurements.append(difference.measure(probe, seen.uncertainty.get(probe)))
            if difference.passes:
                continue
            follows = ("", probe.part) in failed or (probe.argument, probe.part) in failed
            if expectation.request.joint and probe.kind == "gradient":
                follows = any(not argument for argument, _ in failed)
            if not follows and not (failed and probe.kind in ("forward", "second")):
                mismatch = locate(probe, expectation, seen.values[probe], difference)
                remark = _missing_gradient(probe, expectation, lacking()) or _NO_SIDE * at_kink
                mismatches.append(
                    as_other_side(mismatch)
                    if is_other_side
                    else replace(mismatch, message=mismatch.message + remark)
                )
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


def as_other_side(mismatch: Mismatch) -> Mismatch:
    words = f". All that differs is the side that it takes at a tie or a kink: {EITHER_HINT}"
    return replace(mismatch, cause=OTHER_SIDE, message=mismatch.message + words)


def _lacking_gradient(expectation: Expectation, seen: Observation) -> set[str]:
    """A slope that is 0 at a point or two says nothing about whether gradients flow."""
    lacking = set(seen.disconnected)
    for other, value in seen.values.items():
        right = expectation.answers.values.get(other)
        if (
            other.kind == "gradient"
            and right is not None
            and not value.any()
            and np.count_nonzero(right) >= _MANY
        ):
            lacking.add(other.argument)
    return lacking


def _missing_gradient(probe: Probe, expectation: Expectation, lacking: set[str]) -> str:
    if probe.kind not in ("gradient", "jacobian") or probe.argument not in lacking:
        return ""
    if lacking >= set(expectation.call.differentiable):
        return f"; no gradient flows at all. {NO_BACKWARD_HINT}"
    return f"; no gradient flows to {probe.argument}. If none is meant to, wrt= (--wrt) leaves it out"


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
    message = "the result has shape {}; expected shape {}".format(*shown)
    return mismatched(
        "wrong shape", message + (_layout_hint(expectation.call, got[0], wanted[0]) if got else "")
    )


def _layout_hint(call: Call, got: tuple[int, ...], wanted: tuple[int, ...]) -> str:
    """A function that wants the other layout takes one of the image's other axes for its channels."""
    image = next(iter(call.arrays.values()), None)
    if not call.is_pure or image is None or len(got) != len(wanted) or len(got) < 3:
        return ""
    if call.kwargs.get("channels_last"):
        fits = got[2:] == wanted[1:-1] and got[1] in (*image.shape[1:2], wanted[-1])
        return ". It seems to have channels first: leave out channels_last (--channels-last)" * fits
    fits = got[1:-1] == wanted[2:] and got[-1] in (*image.shape[-1:], wanted[1])
    return ". It seems to have channels last: pass channels_last=True (--channels-last)" * fits


def _aligned(align: Align, expectation: Expectation, seen: Observation) -> tuple[Expectation, Observation]:
    def with_outputs(observation: Observation, parts: Parts) -> Observation:
        outputs = {Probe("output", part=index): part for index, part in enumerate(parts)}
        return replace(observation, values={**observation.values, **outputs})

    expected, actual = align(expectation.call, expectation.answers.outputs, seen.outputs)
    return replace(
        expectation, answers=with_outputs(expectation.answers, expected), on_or_near=None
    ), with_outputs(seen, actual)


def _connections(expectation: Expectation, seen: Observation) -> Findings:
    return Findings(
        mismatches=[
            Mismatch(
                f"gradient of {expectation.part_name(part)} on one side only",
                f"{expectation.part_name(part)} has {'a' if connected else 'no'} gradient, but the "
                f"reference's has {'none' if connected else 'one'}",
            )
            for part, connected in seen.connected.items()
            if expectation.answers.connected.get(part, connected) != connected
        ]
    )
