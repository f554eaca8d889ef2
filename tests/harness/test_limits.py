"""The limit where a prefilter follows a sum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import crosscheck
import torch_impl
from crosscheck._core.accuracy import Spread
from crosscheck._operations.estimates import _PREFILTER_POLES

CROWDED = "splat-spline4-zeros-3d-uint8-shared_points-random-inside_points-search103"


@pytest.mark.parametrize("wraps", [False, True])
def test_an_error_spreads_by_its_distance(wraps):
    sizes = np.zeros((2, 9, 12))
    sizes[1, 1, 2] = 1
    rows, columns = np.abs(np.arange(9) - 1), np.abs(np.arange(12) - 2)
    columns = np.minimum(columns, 12 - columns) if wraps else columns
    spread = Spread(0.3, (-2, -1), (False, wraps)).of(sizes)
    assert_allclose(spread, [np.zeros((9, 12)), 0.3 ** np.add.outer(rows, columns)])


@pytest.mark.parametrize(("mode", "pole"), _PREFILTER_POLES.items())
def test_the_poles_are_the_decay_of_scipys_prefilter(mode, pole):
    from scipy.ndimage import spline_filter1d

    response = spline_filter1d(np.eye(81)[40], int(mode[-1]))
    assert pole == pytest.approx(-response[51] / response[50], abs=1e-3)


@pytest.mark.parametrize(("gain", "passes"), [(1, True), (1 + 1e-4, False)])
def test_a_small_sum_beside_a_crowded_pixel(gain, passes):
    def splat(values, coords, shape, **options):
        return gain * torch_impl.splat(values, coords, shape, **options)

    options = {"cases": [CROWDED], "seed": 7, "order": 0, "isolate": False}
    assert crosscheck.check(splat, like="splat", framework="torch", **options).passed == passes
