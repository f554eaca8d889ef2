"""Strokes under `antialias="area"`, against Shapely's areas."""

import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal

from tests.drawing.areas import assert_near_the_true_area, shares
from tests.drawing.scenes import degenerate, painted
from tests.indexing.libraries import JAX, TORCH, each_library, normal, right_hand_slopes
from torch_impl._backends.portable.drawing import search

SIZE = (18, 20)
WIDTHS = np.array([0.01, 0.1, 0.3, 0.5, 0.75, 1, 1.5, 2, 5])


def lines(lib, points, **options):
    return lib("draw.lines", np.asarray(points, float), SIZE, antialias="area", **options)


def straight(degrees, length, seed=0):
    angles = np.radians(degrees)
    reach = length / 2 * np.stack([np.sin(angles), np.cos(angles)], -1)
    middles = 8.5 + np.random.default_rng(seed).random(reach.shape)
    return np.stack([middles - reach, middles + reach], axis=1)


@each_library
@pytest.mark.parametrize(
    "degrees",
    [
        pytest.param([0, 1, 18.43, 26.57, 44, 45, 45, 45, 60, 90, 135, 200], id="hard angles"),
        pytest.param(np.arange(180).repeat(2), id="every degree", marks=pytest.mark.slow),
    ],
)
def test_each_stroke_is_near_the_true_area(lib, degrees):
    points = straight(degrees, 10)
    found = lines(lib, points[:, None, None], width=WIDTHS[:, None])
    for images, line in zip(found, points, strict=True):
        for image, width in zip(images, WIDTHS, strict=True):
            assert_near_the_true_area(image, shares(shapely.LineString(line).buffer(width / 2), size=SIZE))


@each_library
def test_away_from_its_ends_a_straight_stroke_is_exact(lib):
    points = straight([0, 1e-7, 7, 30, 45, 90, 111, 225], 60)
    widths, softness = np.resize(WIDTHS[::-1], len(points)), np.resize([0, 0, 1.7], len(points))
    found = lines(lib, points[:, None], width=widths[:, None], softness=softness[:, None])
    for image, line, width, soft in zip(found, points, widths, softness, strict=True):
        expected = shares(shapely.LineString(line).buffer(width / 2), 1 + soft, SIZE)
        assert_allclose(image, expected, atol=1e-9, rtol=0)


@each_library
def test_curves_are_near_the_true_area(lib):
    arch = np.array([[3, 3], [16, 5], [15, 14], [4, 16]]) + np.random.default_rng(0).random((4, 2))
    t = np.linspace(0, 1, 17)[:, None]
    curve = sum(n * t**k * (1 - t) ** (3 - k) * arch[k] for k, n in enumerate((1, 3, 3, 1)))
    found = lib("draw.beziers", arch[None], SIZE, width=WIDTHS[:, None], antialias="area")
    for image, width in zip(found, WIDTHS, strict=True):
        assert_near_the_true_area(image, shares(shapely.LineString(curve).buffer(width / 2), size=SIZE))


@each_library
def test_retracing_a_stroke_and_repeating_vertices_add_nothing(lib):
    a, b, far = np.array([[2.2, 3.1], [14.6, 13.3], [-59.8, -47.9]])  # in one line
    strokes = [[a, b, b, b], [a, a, a, b], [a, a, b, b], [far, 2 * b - far, far, 2 * b - far]]
    *repeated, retraced = lines(lib, np.array(strokes)[:, None], width=0.3)
    assert_allclose(repeated, [lines(TORCH, [[a, b]], width=0.3)] * 3, atol=1e-14)
    assert_allclose(retraced, shares(shapely.LineString(strokes[3][:2]).buffer(0.15), size=SIZE), atol=1e-9)


def test_coverage_does_not_jump_where_one_segment_takes_over_from_another():
    shifts = np.linspace(0, 1, 2001)[:, None, None, None] * [1, 0.37]
    images = lines(TORCH, np.array([[3, 3], [3.2, 12], [11, 4.4], [0, 5]]) + shifts, width=0.4)
    assert np.abs(np.diff(images, axis=0)).max() < 2e-3


@each_library
def test_slope_at_a_kink_is_the_right_hand_one(lib):
    """Edges on pixel borders and through corners. The ends lie off the canvas, or within their pixels."""
    points = np.array([[[3.5, -2], [3.5, 22]], [[20, 9.5], [-2, 9.5]], [[1.5, 1.5], [9.5, 9.5]]])[:, None]
    weights = normal(3, *SIZE)
    expected = right_hand_slopes(lambda at: np.sum(weights * lines(TORCH, at)), points)
    assert np.abs(expected).max((1, 2, 3)).min() > 0.1
    found = lib.gradients("draw.lines", points, SIZE, weights=weights, antialias="area")[0]
    assert_allclose(found, expected, atol=1e-5)


@each_library
def test_degenerate_strokes_are_finite(lib):
    options = {"size": SIZE, "antialias": "area", **degenerate("lines", "float32")}
    image = lib("draw.lines", **options)
    assert image.min() >= 0
    assert image.max() == pytest.approx(1)
    assert_array_equal(image[options["width"][:, 0] == 0], 0)
    gradients = lib.gradients("draw.lines", weights=normal(*SIZE), **options)
    assert all(np.isfinite(gradient).all() for gradient in gradients.values())


def test_binning_loses_nothing(monkeypatch):
    monkeypatch.setattr(search, "_CPU_DISTANCES", 1000)
    options = {"size": (37, 50), "antialias": "area", **painted("beziers", (2, 4), (37, 50))}
    options["softness"] **= 4
    options["controls"][0, 0] = np.round(options["controls"][0, 0, 0])  # a dot
    assert_allclose(TORCH("draw.beziers", **options), JAX("draw.beziers", **options), atol=1e-11)
