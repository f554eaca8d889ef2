"""The sweep tries every setting, and picks its winners from the times."""

import pytest

pytest.importorskip("triton")

from benchmarks.gpu import sweep
from torch_impl._backends.triton.tuning import FORWARD, Tuning


def test_every_setting_is_varied():
    tunings = sweep.candidates(dry=False)
    assert [name for name in Tuning._fields if len({getattr(each, name) for each in tunings}) < 2] == []


def test_the_best_tile_is_combined_with_each_setting_that_won_alone():
    tile, lanes = FORWARD._replace(warps=2, row=32), FORWARD._replace(lane_bytes=64)
    slower, uneven = FORWARD._replace(channels_per_step=2), FORWARD._replace(warps=4)
    speedups = {FORWARD: [1, 1], tile: [2, 2], lanes: [1.5, 1], slower: [0.9, 1], uneven: [9, 0.1]}
    assert sweep.ranked(speedups)[0] == (tile, pytest.approx(2))
    assert sweep.combined(speedups) == tile._replace(lane_bytes=64)


def test_a_printed_tuning_can_be_pasted():
    for tuning in sweep.candidates(dry=False):
        assert eval(sweep.describe(tuning), {"Tuning": Tuning}) == tuning
