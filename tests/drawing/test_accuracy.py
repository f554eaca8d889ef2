"""Coverage against Shapely's areas and distances."""

import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from skimage.draw import ellipse

from tests.drawing.areas import SIZE, assert_near_the_true_area, shares
from tests.drawing.scenes import star
from tests.indexing.libraries import each_library


@each_library
@pytest.mark.parametrize("softness", [0.0, 2.7])
def test_rectangles_are_exact(lib, softness):
    boxes = np.random.default_rng(0).uniform(-6, 30, (8, 4))
    boxes = np.concatenate(
        [boxes, [[3.2, 4.3, 3.5, 4.4], [2, 16, 16, 17], [-1e6, -1e6, 1e6, 7.5], [50, 0, 60, 9]]]
    )
    expected = [shares(shapely.box(*box), 1 + softness) for box in boxes]
    assert_allclose(
        lib("draw.rectangles", boxes[:, None], SIZE, softness=softness), expected, atol=1e-9, rtol=0
    )


@each_library
@pytest.mark.parametrize("softness", [0.0, 2.7])
def test_polygons_are_exact(lib, softness):
    rng = np.random.default_rng(0)
    polygons = [star(rng, rng.uniform(0, SIZE), radius, 8) for radius in (0.3, 0.6, 3, 9, 9, 20, 40, 1e4)]
    cup = np.array([[1, 1], [18, 1], [18, 25], [1, 25], [1, 24], [16, 24], [16, 3], [1, 3]])
    diamond = np.repeat([[8, 0], [16, 8], [8, 16], [0, 8]], 2, axis=0)  # through pixel corners
    polygons += [cup, cup[::-1], cup + 1e-12 * rng.normal(size=(8, 2)), diamond, diamond + 0.5]
    expected = [shares(shapely.Polygon(polygon), 1 + softness) for polygon in polygons]
    found = lib("draw.polygons", np.array(polygons)[:, None], SIZE, softness=softness)
    assert_allclose(found, expected, atol=1e-9, rtol=0)


@each_library
def test_polygon_that_crosses_itself_is_filled_once(lib):
    bow_tie = np.array([[[0.0, 0], [0, 12], [12, 0], [12, 12]]])
    twice_round = np.array([[[2.0, 2], [2, 9], [9, 9], [9, 2]] * 2])
    assert lib("draw.polygons", bow_tie, SIZE).sum() == pytest.approx(72)
    assert lib("draw.polygons", twice_round, SIZE).sum() == pytest.approx(49)


@each_library
def test_ellipses_are_near_the_true_area(lib):
    rng = np.random.default_rng(0)
    radii = np.array([[2, 2], [2, 2], [2, 3], [5, 2], [2, 9], [16, 2], [2, 16], [7, 7], [14, 9.0]])
    centers, angles = 18 + rng.uniform(-1, 1, radii.shape), rng.uniform(-4, 4, len(radii))
    centers[0], angles[-3] = 18.5, 0
    found = lib("draw.ellipses", centers[:, None], radii[:, None], (36, 36), angles=angles[:, None])
    for image, centre, radius, angle in zip(found, centers, radii, angles, strict=True):
        turn = np.exp(2j * np.pi * np.arange(400) / 400)
        edge = (radius[0] * turn.real + 1j * radius[1] * turn.imag) * np.exp(1j * angle)
        outline = shapely.Polygon(centre + np.stack([edge.real, edge.imag], -1))
        assert_near_the_true_area(image, shares(outline, size=image.shape))


@each_library
def test_angles_turn_as_in_scikit_image(lib):
    found = lib("draw.ellipses", np.array([[9.5, 12.5]]), np.array([3.0, 9]), SIZE, angles=0.5)
    expected = np.zeros(SIZE, bool)
    expected[ellipse(9, 12, 3, 9, rotation=0.5)] = True
    assert_array_equal(found > 0.5, expected)


def strokes_and_their_true_areas(lib, width):
    """Straight strokes in every direction, 5 degrees apart."""
    angles = np.radians(np.arange(0, 90, 5))
    reach = 12 * np.stack([np.sin(angles), np.cos(angles)], -1)
    middles = 16 + np.random.default_rng(0).random(reach.shape)
    points = np.stack([middles - reach, middles + reach], axis=1)
    found = lib("draw.lines", points[:, None], (33, 33), width=np.array(width))
    return found, [shapely.LineString(line).buffer(width / 2) for line in points]


@each_library
@pytest.mark.parametrize("width", [1.5, 2.0, 6.0])
def test_each_wide_stroke_is_near_the_true_area(lib, width):
    for image, shape in zip(*strokes_and_their_true_areas(lib, width), strict=True):
        assert_near_the_true_area(image, shares(shape, size=image.shape))


@each_library
@pytest.mark.parametrize("width", [0.05, 0.2, 0.5, 1.0])
def test_thin_strokes_are_near_the_true_area_over_all_directions(lib, width):
    """One near a diagonal need not be: see the next test."""
    found, shapes = strokes_and_their_true_areas(lib, width)
    assert_near_the_true_area(found, np.array([shares(shape, size=(33, 33)) for shape in shapes]))


@each_library
@pytest.mark.parametrize(("offset", "ink"), [(0, 2**-0.5), (0.5, 2**0.5)])
def test_the_stroke_formula_misses_the_ink_of_a_diagonal_hairline(lib, offset, ink):
    """Pixel centres lie on diagonals 0.71 apart, of which the formula's band of width 1 holds one or two."""
    row = lib("draw.lines", np.array([[[0, offset], [20, 20 + offset]]]), SIZE, width=0.1)[9]
    assert row.sum() == pytest.approx(ink * 0.1 * 2**0.5)


def stroke_by_formula(line, width, side):
    distance = shapely.distance(shapely.points(*np.indices(SIZE) + 0.5), shapely.LineString(line))
    return np.clip((width / 2 - distance) / side + 0.5, 0, 1) - np.clip(
        (-width / 2 - distance) / side + 0.5, 0, 1
    )


@each_library
@pytest.mark.parametrize(("width", "softness"), [(0.1, 0.0), (1.0, 0.0), (4.5, 3.0)])
def test_joints_and_crossings_are_painted_once(lib, width, softness):
    line = np.array([[2, -3], [17, 22.3], [2.2, 20], [16, 3.1], [16, 3.1], [2.2, 20]])
    found = lib("draw.lines", line[None], SIZE, width=width, softness=softness)
    assert_allclose(found, stroke_by_formula(line, width, 1 + softness), atol=1e-12)


@each_library
@pytest.mark.parametrize(("count", "segments"), [(3, 16), (4, 16), (4, 1), (4, 5)])
def test_beziers_are_chords_of_the_curve(lib, count, segments):
    controls = np.array([[1, 2], [30, 9], [-8, 20], [17, 24.5]])[:count]
    t = np.linspace(0, 1, segments + 1)[:, None]
    binomials = {3: (1, 2, 1), 4: (1, 3, 3, 1)}[count]
    curve = sum(binomials[k] * t**k * (1 - t) ** (count - 1 - k) * controls[k] for k in range(count))
    found = lib("draw.beziers", controls[None], SIZE, width=1.5, segments=segments)
    assert_allclose(found, stroke_by_formula(curve, 1.5, 1), atol=1e-12)
