"""The compiled kernels do no work that the formula does not ask for."""

from functools import cache

import pytest

from tests.ptx.counts import CALLS, count


@cache
def _counts(name):
    return count(CALLS[name])


@pytest.mark.parametrize("name", CALLS)
def test_a_point_is_computed_once_and_waits_for_no_other(name):
    forward, backward = _counts(name)
    # A point has 2 coordinates, and 4 taps in each of 3 channels. The last program may have idle threads.
    assert forward.loads == pytest.approx(2 + 3 * 4, rel=0.01)
    assert backward.loads == pytest.approx(2 + 3 * 4 + 3, rel=0.01)
    assert backward.atomics == pytest.approx(3 * 4, rel=0.01)
    assert forward.barriers == backward.barriers == 0


@pytest.mark.parametrize("name", CALLS)
def test_no_shape_or_padding_costs_many_more_instructions(name):
    for ours, plainest in zip(_counts(name), _counts("large"), strict=True):
        assert ours.instructions < 1.5 * plainest.instructions
