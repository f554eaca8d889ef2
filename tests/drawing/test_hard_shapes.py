"""Kinks, degenerate shapes and numbers that are not finite."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ref_jax import draw
from tests.drawing.scenes import KINDS, degenerate, painted
from tests.indexing.libraries import JAX, TORCH, each_library, normal, right_hand_slopes

SIZE = (18, 20)
ON_KINKS = {
    "box on whole pixels": ("rectangles", [[2, 3, 16, 8]], {}),
    "reversed box": ("rectangles", [[16, 16, 0, 4]], {}),
    "empty box": ("rectangles", [[5, 3, 5, 8], [9, 2.5, 12, 2.5]], {}),
    "soft box": ("rectangles", [[2.5, 3.5, 15.5, 8]], {"softness": 1.0}),
    "square polygon": ("polygons", [[[2, 3], [2, 16], [8, 16], [8, 3]]], {}),
    "through corners": ("polygons", [[[0, 0], [8, 0], [8, 0], [16, 8], [8, 8]]], {}),
    "level line": ("lines", [[[3.5, 2.5], [3.5, 11.5]]], {}),
    "upright line": ("lines", [[[12.5, 4.5], [3.5, 4.5]]], {}),
    "wide line": ("lines", [[[8, 2], [8, 12]]], {"width": 2.0}),
    "thin diagonal": ("lines", [[[1, 1], [9, 9]]], {"width": 0.75}),
    "diagonal line": ("lines", [[[9.5, 1.5], [1.5, 9.5]]], {}),
}


@each_library
@pytest.mark.parametrize(("kind", "numbers", "options"), ON_KINKS.values(), ids=ON_KINKS)
def test_slope_at_a_kink_is_the_right_hand_one(lib, kind, numbers, options):
    numbers, weights = np.array(numbers, float), normal(*SIZE)
    expected = right_hand_slopes(
        lambda at: np.sum(weights * TORCH(f"draw.{kind}", at, SIZE, **options)), numbers
    )
    assert np.abs(expected).max() > 0.1
    found = lib.gradients(f"draw.{kind}", numbers, SIZE, weights=weights, **options)[0]
    assert_allclose(found, expected, atol=1e-5)


@each_library
def test_ink_of_a_box_on_whole_pixels_grows_by_its_sides(lib):
    assert_array_equal(
        lib.gradients("draw.rectangles", np.array([[2.0, 3, 6, 10]]), SIZE)[0], [[-7, -4, 7, 4]]
    )


def test_the_oracle_keeps_a_slope_set_by_hand_in_second_derivatives():
    """Moving the top of an empty box by `h` covers 5 pixels by `h` each, so the loss is `5 * h ** 2`."""

    def loss(top):
        return (draw.rectangles(jax.numpy.array([[top, 3, 5, 8]]), SIZE) ** 2).sum()

    assert jax.jit(jax.hessian(loss))(5.0) == 10


@each_library
def test_coincident_vertices_draw_a_dot(lib):
    dot = lib("draw.lines", np.full((1, 3, 2), 8.5), SIZE, width=6.0)
    assert_allclose(dot, np.clip(3.5 - np.hypot(*np.indices(SIZE) - 8), 0, 1), atol=1e-14)


@each_library
@pytest.mark.parametrize("kind", KINDS)
def test_degenerate_shapes_are_finite(lib, kind):
    scene = degenerate(kind, "float32")
    image = lib(f"draw.{kind}", size=SIZE, **scene)
    assert image.min() >= 0
    assert image.max() == pytest.approx(1)
    gradients = lib.gradients(f"draw.{kind}", size=SIZE, weights=normal(*SIZE), **scene)
    assert all(np.isfinite(gradient).all() for gradient in gradients.values())


@pytest.mark.parametrize("kind", KINDS)
def test_degenerate_shapes_match_the_oracle(kind):
    scene = {name: array[18:] for name, array in degenerate(kind, "float64").items()}
    assert_allclose(*(lib(f"draw.{kind}", size=SIZE, **scene) for lib in (TORCH, JAX)), atol=1e-12)


@each_library
@pytest.mark.parametrize("kind", KINDS)
def test_shape_with_a_nan_is_left_out(lib, kind):
    scene = painted(kind, (6, 2), (6, 7))
    per_shape = [name for name in scene if name != "canvas"]
    spoiled = {name: array.copy() for name, array in scene.items()}
    for item, name in enumerate(per_shape):
        spoiled[name].reshape(6, 2, -1)[item, 0, -1] = np.nan
    scene["colors"][: len(per_shape), 0, 3] = 0

    options = {"size": (6, 7), "weights": normal(6, 3, 6, 7)}
    found, expected = (
        lib.gradients(f"draw.{kind}", **options, **spoiled),
        TORCH.gradients(f"draw.{kind}", **options, **scene),
    )
    expected["colors"][: len(per_shape), 0] = 0
    for name in scene:
        assert_allclose(found[name], expected[name], atol=1e-11, err_msg=name)
    assert_allclose(
        lib(f"draw.{kind}", size=(6, 7), **spoiled), TORCH(f"draw.{kind}", size=(6, 7), **scene), atol=1e-12
    )
