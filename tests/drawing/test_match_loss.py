import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import wasserstein_distance

from benchmarks.drawing import LOSSES, PALETTES, recovery_errors, scenes_recovered
from tests.indexing.libraries import TORCH, each_library, normal, right_hand_slopes


@each_library
def test_zero_only_for_equal_planes(lib):
    planes = np.stack([normal(4, 4), np.zeros((4, 4)), np.eye(4), np.eye(4)[::-1], -np.eye(4), 2 * np.eye(4)])
    losses = lib("draw.match_loss", planes[:, None], planes)
    assert_array_equal(losses > 0, ~np.eye(len(planes), dtype=bool))
    assert_array_equal(np.diag(losses), 0)
    assert_allclose(losses, losses.T)
    assert_array_equal(lib.gradients("draw.match_loss", planes, planes)[0], 0)


@each_library
def test_it_is_a_pixel_distance_plus_two_earth_movers_distances(lib):
    image, target = 1e4 * np.random.default_rng(0).random((2, 6, 9)) ** 8
    expected = np.abs(image - target).sum() / (image + target).sum() / 4
    for axis, n in ((1, 6), (0, 9)):
        expected += wasserstein_distance(range(n), range(n), image.sum(axis), target.sum(axis)) / n
    # Each of the two means is smoothed by at most 1e-3.
    assert lib("draw.match_loss", image, target) == pytest.approx(expected - 1e-3, abs=1e-3)


@each_library
def test_planes_stand_alone_and_half_is_summed_wide(lib):
    image, target = np.ones((2, 300, 300), "float16"), np.zeros((300, 300), bool)
    image[0, 0, 0] = np.nan
    found = lib("draw.match_loss", image, target)
    assert found.dtype == "float32"
    assert_allclose(found, [np.nan, 90000 / 90001 / 4], rtol=1e-5)


@each_library
def test_ink_entering_an_empty_pixel_counts(lib):
    image, target = np.diag([1.0, 0, 0]), np.arange(2.0, 11).reshape(3, 3)
    expected = right_hand_slopes(lambda at: TORCH("draw.match_loss", at, target), image)
    assert_allclose(lib.gradients("draw.match_loss", image, target)[0], expected, atol=1e-6)


def test_it_recovers_rectangles_that_l2_does_not():
    options = {"size": (40, 80), "sides": (4, 24)}
    assert (recovery_errors(range(12), **options) < 0.1).all()
    assert (recovery_errors(range(12), loss=LOSSES["l2"], **options) < 0.1).sum() < 6


@pytest.mark.parametrize("palette", PALETTES)
def test_it_recovers_most_scenes_of_several_shapes(palette):
    assert scenes_recovered(range(30), palette) > 15
