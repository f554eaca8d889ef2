"""No kink or tie rests on a quotient that a GPU would miss by a bit."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.gpu_rules.rough_division import on_cuda, on_inductor, on_pytorch, on_tensorflow, on_xla

slow = partial(pytest.param, marks=pytest.mark.slow)

MODELS = {
    "XLA": on_xla,
    "XLA outwards": partial(on_xla, outwards=True),
    "CUDA": on_cuda,
    "Inductor": on_inductor,
    "Inductor outwards": partial(on_inductor, outwards=True),
    "TensorFlow": on_tensorflow,
}
COMPLETE = ["XLA", slow("XLA outwards"), "CUDA", "Inductor", "Inductor outwards"]  # these have every function
EVERY = [
    *COMPLETE,
    pytest.param("TensorFlow", marks=pytest.mark.skipif(not find_spec("tensorflow"), reason="no TensorFlow")),
]
LENGTHS = np.arange(1, 129, dtype=np.float32)


def _floats(*rows):
    return np.array(rows, np.float32)


def _assert_as_with_exact_division(model, function, *arrays):
    """Returns the function's result. The other side of a kink changes a gradient by about its own size."""
    parts = MODELS[model](function, *arrays)
    for actual, expected in zip(parts, on_pytorch(function, *arrays), strict=True):
        assert_allclose(actual, expected, rtol=1e-3, atol=1e-3 * abs(expected).max())
    return parts[0]


@pytest.mark.parametrize("model", EVERY)
def test_the_models_do_divide_roughly(model):
    quotients, _ = MODELS[model](lambda lib, x: x / 41, 41 * LENGTHS)
    assert_allclose(quotients, LENGTHS, rtol=3e-7)
    assert (quotients != LENGTHS).any()


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("model", EVERY)
def test_the_ends_and_quarters_of_an_axis_normalize_exactly(model, corners):
    expected, spans = _floats(-1, -0.5, 0, 0.5, 1)[:, None], _floats(41, 47, 4 * 55)
    coords = (expected + 1) / 2 * spans - np.float32(0 if corners else 0.5)
    size = [int(span) + corners for span in spans]
    grid, _ = MODELS[model](lambda lib, coords: lib.to_normalized(coords, size, corners), coords)
    assert_array_equal(grid, np.broadcast_to(expected, coords.shape))


@pytest.mark.parametrize("model", EVERY)
def test_a_scaled_homography_stays_on_the_pixels(model):
    images = np.random.default_rng(0).random((len(LENGTHS), 1, 3, 20), np.float32)
    matrices = LENGTHS[:, None, None] * np.eye(3, dtype=np.float32)
    result, *_ = MODELS[model](lambda lib, *arrays: lib.transform(*arrays), images, matrices)
    assert_array_equal(result, images)


@pytest.mark.parametrize("model", COMPLETE)
def test_a_crop_at_a_whole_step_stays_on_the_pixels(model):
    image = np.random.default_rng(0).random((41, 3 * 47), np.float32)
    result, *_ = MODELS[model](
        lambda lib, *arrays: lib.crop(*arrays, (41, 47)), image, _floats(0, 0, 41, 141)
    )
    assert_array_equal(result, image[:, 1::3])


@pytest.mark.parametrize("model", COMPLETE)
def test_a_camera_on_an_axis_keeps_depths_and_proportions(model):
    def seen(lib, points, eyes):
        return lib.mesh.perspective(lib.mesh.look_at(points, eyes), 90.0)

    eyes, points = LENGTHS[:, None] * _floats(0, 0, 1), LENGTHS[:, None, None] * _floats(1, 0.5, 0)
    result, *_ = MODELS[model](seen, points, eyes)
    assert_array_equal(result[:, 0, 2], LENGTHS)
    assert (result[:, 0, :2] == result[0, 0, :2]).all()


def _strokes(*steps):
    """Returns a polyline of each length that starts on a pixel's centre, and ends on another's."""
    return _floats(2.5, 2.5) + LENGTHS[:64, None, None, None] * _floats((0, 0), *steps)


@pytest.mark.parametrize("antialias", ["ramp", slow("area")])
@pytest.mark.parametrize("steps", [[(0, 1)], slow([(0, 1), (0, 0.5)])], ids=["level", "doubling back"])
@pytest.mark.parametrize("model", COMPLETE)
def test_lines_through_the_centres_of_pixels(model, steps, antialias):
    def draw(lib, points, width):
        return lib.draw.lines(points, (5, 70), width=width, antialias=antialias)

    _assert_as_with_exact_division(model, draw, _strokes(*steps), np.ones((64, 1), np.float32))


@pytest.mark.parametrize("model", [slow("XLA"), "CUDA"])
def test_a_segment_that_retraces_an_earlier_one_gets_no_derivative(model):
    _, gradient = MODELS[model](
        lambda lib, points: lib.draw.lines(points, (5, 70)), _strokes((0, 1), (0, 0.5))
    )
    assert gradient[:, 0, 1].any() and not gradient[:, 0, 2].any()


@pytest.mark.parametrize("model", COMPLETE)
def test_a_curve_ends_on_its_last_control(model):
    def draw(lib, controls):
        return lib.draw.beziers(controls, (5, 12), segments=41, width=1.0)

    _assert_as_with_exact_division(model, draw, _floats([(2.5, 1.5), (2.5, 1.75), (2.5, 9.5)]))


@pytest.mark.parametrize("model", COMPLETE)
def test_soft_edges_on_the_borders_of_pixels(model):
    def draw(lib, boxes, softness):
        return lib.draw.rectangles(boxes, (8, 8), softness=softness)

    sides = 1 + LENGTHS[:, None] / 32
    boxes = _floats(1.5, 1.5, 6.5, 6.5) + sides[..., None] / 2 * _floats(1, 1, -1, -1)
    images = _assert_as_with_exact_division(model, draw, boxes, sides - 1)
    assert not images[:, [1, 6]].any()  # `match_loss` has a kink at 0


@pytest.mark.slow
@pytest.mark.parametrize("model", COMPLETE)
def test_a_circle_that_touches_the_borders_of_pixels(model):
    def draw(lib, centers, softness):
        return lib.draw.ellipses(centers, 4.0, (5, 12), softness=softness)

    sides = 1 + LENGTHS[:, None] / 32
    centers = _floats(2.5, 4.5) + sides[..., None] / 2 * _floats(0, 1)
    _assert_as_with_exact_division(model, draw, centers, sides - 1)


@pytest.mark.slow
@pytest.mark.parametrize("model", COMPLETE)
def test_a_polygon_through_the_corners_of_pixels(model):
    triangles = 1 + LENGTHS[:64, None, None, None] * _floats((0, 0), (1, 1), (1, 0))
    _assert_as_with_exact_division(
        model, lambda lib, vertices: lib.draw.polygons(vertices, (66, 66)), triangles
    )


@pytest.mark.parametrize("model", COMPLETE)
def test_a_pixel_level_with_a_vertex(model):
    """Its barycentric weight is exactly 1, where the clamp ends."""

    def render(lib, faces, colors):
        return lib.soft_rasterize(faces, colors, 4, sigma_val=0.05, gamma_val=0.1, texture_type="vertex").rgba

    _assert_as_with_exact_division(model, render, *level_with_a_vertex())


def level_with_a_vertex():
    """Returns faces whose tip lies on a row of centres in an image of 4 by 4, and their vertices' colours."""
    corners = _floats((-0.125, 0.25, 2), (-0.5, -0.5, 2), (-0.5, -0.5, 2))
    faces = corners + LENGTHS[:, None, None, None] / 128 * _floats((0, 0, 0), (0, 0, 0), (1, 0, 0))
    return faces, np.broadcast_to(np.eye(3, dtype=np.float32), faces.shape).copy()
