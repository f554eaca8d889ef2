"""What every renderer must do. Each check takes one; the Triton tests run them too."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from benchmarks.meshes import sphere
from tests.meshes.scenes import SOFT, centres, golden_cases, soup

CHECKS = {}
HALF_PLANE = np.array([[0.1, -50, 2], [0.1, 50, 2], [60, 0, 2]])  # all that is right of x = 0.1; a front face
EVERYWHERE = np.array([[-9.0, -9, 2], [0, 9, 2], [9, -9, 2]])
PRIMARIES = np.eye(3)[None, :, None]


def check(function):
    CHECKS[function.__name__] = function
    return function


def golden(render, dtype):
    for case in golden_cases():
        params = case["params"]
        sharp = params.get("aggr_func_rgb", "softmax") == "softmax" and "gamma_val" not in params
        limit = 1e-10 if dtype == "float64" else 1e-3 if sharp else 2e-5
        rgba = render(
            np.array(case["face_vertices"], dtype), np.array(case["textures"], dtype), **params
        ).rgba
        assert rgba.dtype == dtype
        assert_allclose(rgba, case["expected_rgba"], rtol=0, atol=limit, err_msg=case["name"])


def is_made_of_square_rgb_pictures(render, size, channels, texels, **options):
    """A picture is the middle of a square one of a smaller scene, and each channel is rendered by itself."""
    faces, textures = soup(12, texels, channels=channels)
    faces[..., :2] *= np.flip(size) / min(size)
    side, scale, background = max(size), min(size) / max(size), np.linspace(-1, 2, channels)
    options = {**SOFT, "face_normals": faces[:, :, 0], **options}
    rgba, *maps = render(faces, textures, size, **{**options, "background_color": tuple(background)})
    assert rgba.shape == (2, channels + 1, *size)

    middle = (..., *(slice((side - n) // 2, (side + n) // 2) for n in size))
    options["sigma_val"] *= scale**2
    for first in range(0, channels, 3):
        three = np.arange(first, first + 3) % channels
        options["background_color"] = tuple(background[three])
        square = render(faces * (scale, scale, 1), textures[..., three], side, **options)
        for result, expected in zip((rgba[:, [*three, -1]], *maps), square, strict=True):
            assert_allclose(result, expected[middle], rtol=0, atol=1e-11)
    beyond_the_square = np.abs(centres(size)).max(0) > 1
    assert (maps[0][..., beyond_the_square] < SOFT["far"]).any()


@check
def an_edge_fades_as_the_logistic_of_its_squared_distance(render):
    options = {
        "sigma_val": 0.02,
        "gamma_val": 0.5,
        "eps": 0.2,
        "near": 1,
        "far": 5,
        "background_color": (0, 0, 1),
    }
    rgba = render(HALF_PLANE[None, None], PRIMARIES[:, :1], 10, **options).rgba[0]
    offset = centres(10)[0] - 0.1
    probability = expit(offset * abs(offset) / 0.02)
    probability[probability <= 1e-4] = 0
    weight, of_background = probability * np.exp((5 - 2) / (5 - 1) / 0.5), np.exp(2 * 0.2 / 0.5)
    red = weight / (weight + of_background)
    assert (probability == 0).any() and ((probability > 0) & (probability < 0.1)).any()
    assert_allclose(rgba, [red, 0 * red, 1 - red, probability], rtol=0, atol=1e-13)


@check
def the_maps_are_a_spheres(render):
    """The mesh lies within `sag` of the true sphere, and its faces tilt by less than they subtend."""
    radius, distance, (x, y) = 0.9, 30.0, centres(24)
    faces = sphere(8).double().numpy()[None] * radius + (0, 0, distance)
    _, depth, normals = render(faces, np.ones((1, 1280, 1, 3)), 24, normal_background=(0, 2, 0))
    subtended = np.linalg.norm(faces - faces.mean(2, keepdims=True), axis=-1).max() / radius * 1.1
    sag, across = radius * subtended**2, np.hypot(x, y)
    inside, outside = across < radius - sag, across > radius
    points = np.stack([x, y, depth[0, 0] - distance])[:, inside]
    assert inside.sum() > 300 and (points[2] < 0).all()
    assert_allclose(np.linalg.norm(points, axis=0), radius - sag / 2, rtol=0, atol=sag / 2 + 1e-3)
    assert_allclose(np.linalg.norm(normals[0][:, inside], axis=0), 1, atol=1e-12)
    assert np.linalg.norm(normals[0][:, inside] - points / radius, axis=0).max() < subtended < 0.12
    assert (depth[0, 0][outside] == 100).all() and (normals[0][:, outside].T == (0, 2, 0)).all()


@check
def depth_is_perspective_correct_and_normals_can_be_given(render):
    x, y = centres(5)
    faces = np.stack([EVERYWHERE, EVERYWHERE / (100, 100, 1)])[None]
    faces[0, 0, :, 2] = 1 / (0.3 + 0.02 * faces[0, 0, :, 0] - 0.01 * faces[0, 0, :, 1])
    given = np.array([[[1.0, 2, 3], [4, 5, 6]]])
    _, depth, normals = render(
        faces, PRIMARIES[:, :2], 5, face_normals=given, far=3.4, depth_background=np.inf
    )
    plane = 1 / (0.3 + 0.02 * x - 0.01 * y)
    expected, seen = np.where(plane <= 3.4, plane, np.inf), np.where(plane[..., None] <= 3.4, given[0, 0], 0)
    expected[2, 2], seen[2, 2] = 2, given[0, 1]
    assert np.isinf(expected).any()
    assert_allclose(depth[0, 0], expected, rtol=1e-13)
    assert_array_equal(normals[0].transpose(1, 2, 0), seen)


@check
def a_shared_edge_leaves_no_crack_and_ties_go_to_the_first_face(render):
    """The diagonal runs through pixel centres, and three faces lie exactly on the near plane."""
    low, high = -1.2345, 1.789
    lower, upper = [[low, low], [high, low], [high, high]], [[low, low], [high, high], [low, high]]
    faces = np.insert(np.array([lower, upper, EVERYWHERE[:, :2]]), 2, 3.3, axis=2)[None].astype(np.float32)
    options = {"near": 3.3, "dist_func": "hard", "aggr_func_rgb": "hard"}
    rgba, depth, _ = render(faces, PRIMARIES.astype(np.float32), 11, **options)
    x, y = centres(11)
    assert_array_equal(rgba[0], [x >= y, x < y, 0 * x, 1 + 0 * x])
    assert_array_equal(depth, np.float32(3.3))


@check
def no_face_is_dropped_from_a_crowded_tile(render):
    count = 3000
    faces = np.broadcast_to(EVERYWHERE, (1, count, 3, 3)) + np.linspace(1, 0, count)[:, None, None] * (
        0,
        0,
        1,
    )
    colors = np.random.default_rng(0).random((1, count, 1, 3))
    rgba, depth, _ = render(faces, colors, 3, aggr_func_alpha="sum", gamma_val=1e25)
    assert_allclose(rgba[0, :, 1, 1], [*colors.sum((0, 1, 2)) / (count + 1), 1], rtol=1e-12)
    assert_array_equal(depth, 2)


def bad_faces():
    face, largest = np.array([[-0.5, -0.4, 2], [0.1, 0.7, 2.5], [0.6, -0.3, 3]]), np.finfo(np.float32).max
    left_out = [face[[0, 0, 1]], face[[0, 1, 1]], face[[0, 0, 0]], np.zeros((3, 3))]
    left_out += [np.stack([face[0], face[1], (face[0] + face[1]) / 2]) * (1, 0, 1)]
    left_out += [face + np.array([offset, 0, 0]) for offset in (7, -1e6, 1e14, 1e30)]
    for value in (np.nan, np.inf, -np.inf, largest):
        left_out += [np.where(np.arange(9).reshape(3, 3) == place, value, face) for place in (0, 4, 8)]
    awkward = [
        face * (1, 1, -1),
        face * (1, 1, 0),
        face * (1, 1, 1e-30),
        face * (1e14, 1e14, 1),
        face * (1, 1e-9, 1),
    ]
    awkward += [face * [[1, 1, depth], [1, 1, 1], [1, 1, 1]] for depth in (0, -1, 1e-9, 1e14)]
    awkward += [
        np.array([[0, 0, 2], [size, 0, 2], [0, 1e-9 / size, 3]]) for size in (1e-14, 1e-9, 1e-4, 1e14)
    ]
    return face, np.array(left_out), np.array(awkward)


@check
def faces_that_are_left_out_change_nothing(render):
    face, left_out, _ = bad_faces()
    faces = np.concatenate([left_out, face[None]])[None].astype(np.float32)
    colors = np.full((1, len(left_out) + 1, 3, 3), np.nan, np.float32)
    colors[0, -1] = np.eye(3)
    options = {"sigma_val": 1e-2, "gamma_val": 1e-1, "texture_type": "vertex"}
    rgba, *gradients = render.gradients(faces, colors, 9, **options)
    faces[0, :-1], colors[0, :-1] = face + 100, 0  # of the same shape, to spare the oracle a compilation
    alone, *own = render.gradients(faces, colors, 9, **options)
    assert_array_equal(rgba, alone)
    for gradient, expected in zip(gradients, own, strict=True):
        assert_array_equal(gradient[0, :-1], 0)
        assert_allclose(gradient[0, -1], expected[0, -1], rtol=1e-5, equal_nan=False)
        assert (expected[0, -1] != 0).all()


def _stays_finite(render, **options):
    face, _, awkward = bad_faces()
    twins = np.stack([face, face, EVERYWHERE * (1 / 9, 1 / 9, 1)])  # equal depths, and edges on pixel centres
    faces = np.concatenate([awkward, twins, soup(5, 3, 1)[0][0]])[None].astype(np.float32)
    colors = np.random.default_rng(0).random(faces.shape, np.float32)
    rgba, *gradients = render.gradients(faces, colors, 9, texture_type="vertex", **options)
    assert rgba.min() >= -1e-6 and 0.5 < rgba.max() <= 1 + 1e-6
    assert all(np.isfinite(gradient).all() and gradient.any() for gradient in gradients)


@check
def awkward_faces_stay_finite(render):
    _stays_finite(render, dist_func="barycentric", sigma_val=1e-2)


@check
def the_least_softness_stays_finite(render):
    _stays_finite(render, sigma_val=1e-300, gamma_val=1e-300, dist_eps=1e-300)


@check
def a_lone_faces_depth_has_no_gradient_however_small_gamma(render):
    """Its colour fills the pixel, and rounding over `gamma` must not pass for a slope."""
    faces, colors = (part.astype(np.float32) for part in soup(1, 3, spread=0.5))
    gradient = render.gradients(
        faces * np.float32([0.7, 0.7, 1]), colors, 12, texture_type="vertex", gamma_val=1e-12
    )[1]
    assert gradient[..., :2].any()
    assert_array_equal(gradient[..., 2], 0)


@check
def no_faces_give_the_background(render):
    options = {"background_color": (0.25, 0.5, 1), "aggr_func_alpha": "sum"}
    faces, colors = np.zeros((2, 0, 3, 3), np.float32), np.zeros((2, 0, 4, 3), np.float32)
    rgba, depth, normals = render(faces, colors, 3, **options)
    assert_array_equal(rgba.transpose(0, 2, 3, 1), np.broadcast_to([0.25, 0.5, 1, 0], (2, 3, 3, 4)))
    assert_array_equal(depth, np.full((2, 1, 3, 3), 100))
    assert_array_equal(normals, np.zeros((2, 3, 3, 3)))
    assert [part.shape for part in render.gradients(faces, colors, 3, **options)[1:]] == [
        faces.shape,
        colors.shape,
    ]
