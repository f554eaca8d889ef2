"""Judges one probe where points lie at ties or kinks, and more than one answer may be right."""

from typing import NamedTuple

import numpy as np

from crosscheck._core.probe import Probe
from crosscheck._judge.difference import Difference, difference_from, difference_from_range
from crosscheck._judge.expectation import Expectation, Sides
from crosscheck._judge.limits import Tolerance
from crosscheck._judge.locating import points_of
from crosscheck._judge.observation import Observation


class Closest(NamedTuple):
    difference: Difference
    is_other_side: bool = False  # whether all that differs is the side that is taken at ties or kinks
    at_kink: bool = False  # whether it differs only there, and from every side


def closest_difference(
    probe: Probe, expectation: Expectation, seen: Observation, tolerance: Tolerance
) -> Closest:
    """Each element's difference from the closest of the answers that are right for it."""
    call, near, every = expectation.call, expectation.near, expectation.on_or_near
    best = difference_from(probe, call, expectation.answers, seen, tolerance)
    if best.passes or call.positions is None or near is None or every is None:
        return Closest(best)
    owners = points_of(probe, expectation, np.arange(best.share.size), best.share.shape)
    if owners is None:
        return Closest(best)
    owners, wrong = owners.reshape(best.share.shape), best.share > 1

    def within(sides: Sides, *, between: bool) -> Difference:
        found, each = best, [best]
        for side in sides:
            each.append(difference_from(probe, call, side, seen, tolerance))
            found = _closer(found, each[-1], _row_axes(probe, expectation))
            if between and not found.passes:
                found = _closer(found, difference_from_range(each, seen.values[probe]), ())
            if found.passes:
                break
        return found

    is_slope = call.is_derivative or probe.kind == "forward" or probe.argument == call.positions.argument
    has_sides = is_slope or call.positions.jumps
    # A fault away from every kink is one whichever side is taken, so no side needs to be computed.
    if (wrong & ~every.points[owners]).any():
        doubtful = wrong & every.points[owners] & has_sides
        return Closest(
            best._replace(share=np.where(doubtful, 0, best.share), error=np.where(doubtful, 0, best.error))
        )
    if not call.positions.either and not (wrong & ~near.points[owners]).any():
        best = within(near, between=False)
        if best.passes:
            return Closest(best)
    lenient = within(every, between=is_slope)
    if call.positions.either or not lenient.passes:
        # That says something only if other points pass, and if what is judged can have sides at all.
        return Closest(lenient, at_kink=has_sides and not every.points.all())
    # The worst element to show is one that is on its kink exactly, if there is one.
    exact = (best.share > 1) & ~near.points[owners]
    return Closest(
        best._replace(share=np.where(exact, best.share, 0)) if exact.any() else best, is_other_side=True
    )


def _row_axes(probe: Probe, expectation: Expectation) -> tuple[int, ...]:
    """A row of the Jacobian with respect to the pixels must be one side's as a whole."""
    call = expectation.call
    if probe.kind != "jacobian" or call.positions is None or probe.argument == call.positions.argument:
        return ()
    return tuple(range(-call.arrays[probe.argument].ndim, 0))


def _closer(one: Difference, other: Difference, axes: tuple[int, ...]) -> Difference:
    closer = other.share.max(axis=axes, keepdims=True) < one.share.max(axis=axes, keepdims=True)
    return Difference(*(np.where(closer, new, old) for new, old in zip(other, one, strict=True)))
