"""Bad input gets the same words in both frameworks."""

import re

import jax
import numpy as np
import pytest
import torch

import ref_jax
import torch_impl

FACES, COLORS, POINTS = np.zeros((2, 5, 3, 3)), np.zeros((2, 5, 1, 3)), np.zeros((4, 3))


def refusal(name, kind, arguments):
    messages = set()
    for library, convert in ((ref_jax, np.asarray), (torch_impl, torch.tensor)):
        given = {
            key: convert(value) if isinstance(value, np.ndarray) else value
            for key, value in arguments.items()
        }
        with pytest.raises(kind) as raised:
            getattr(library if name == "soft_rasterize" else library.mesh, name)(**given)
        # Each names its own framework there.
        messages.add(re.sub("an array of [^;]*?(, or plain|;)", r"an array\1", str(raised.value)))
    (message,) = messages
    return message


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"face_vertices": FACES[0]}, ValueError, "pass face_vertices[None]"),
        ({"face_vertices": POINTS}, ValueError, "mesh.face_vertices"),
        ({"face_vertices": FACES.tolist()}, TypeError, "got list"),
        ({"textures": COLORS.astype(np.uint8)}, TypeError, "got uint8"),
        ({"textures": COLORS[:, :4]}, ValueError, "(B, 5, R * R, C)"),
        ({"textures": FACES}, ValueError, "pass texture_type='vertex'"),
        ({"textures": COLORS, "texture_type": "vertex"}, ValueError, "(B, 5, 3, C)"),
        ({"textures": COLORS[:, :, :0]}, ValueError, "got (2, 5, 0, 3)"),
        ({"textures": COLORS[[0, 0, 0]]}, ValueError, "a batch of 1 or 2"),
        ({"face_normals": FACES}, ValueError, "(B, 5, 3)"),
        ({"image_size": (64, 48.0)}, TypeError, "one integer, or two as (H, W)"),
        ({"image_size": (3, 64, 48)}, ValueError, "two as (H, W); got 3"),
        ({"image_size": (64, -1)}, ValueError, "from 1 to"),
        ({"image_size": (4, 10**9)}, ValueError, "32768 pixels a side"),
        ({"image_size": 2**15, "textures": np.zeros((2, 5, 1, 512))}, ValueError, "at most 2**38 elements"),
        ({"textures": np.zeros((1, 5, 1, 2**16 + 1))}, ValueError, "at most 2**16 channels"),
        ({"image_size": 0}, ValueError, "from 1 to"),
        ({"background_color": (0, 1)}, ValueError, "which has 3, or be all zeros; got 2"),
        ({"background_color": 1.0}, TypeError, "one number for each channel"),
        ({"differentiable_maps": "depth"}, TypeError, "True or False"),
        ({"normal_background": "xyz"}, TypeError, "three numbers"),
        ({"far": 1}, ValueError, "greater than near"),
        ({"far": np.inf}, ValueError, "finite"),
        ({"sigma_val": 0}, ValueError, "greater than 0"),
        ({"gamma_val": np.nan}, ValueError, "finite"),
        ({"dist_eps": 0.5}, ValueError, "between 0 and 0.5"),
        ({"eps": "small"}, TypeError, "a number"),
        ({"dist_func": "Euclidean"}, ValueError, "Use 'euclidean'"),
        ({"aggr_func_rgb": "prod"}, ValueError, "'softmax', 'hard'"),
        ({"aggr_func_alpha": "softmax"}, ValueError, "'prod', 'sum', 'hard'"),
        ({"fill_back": "yes"}, TypeError, "True or False"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_soft_rasterize(arguments, kind, words):
    message = refusal("soft_rasterize", kind, {"face_vertices": FACES, "textures": COLORS, **arguments})
    assert message.startswith(next(iter(arguments))) and words in message


@pytest.mark.parametrize(
    ("name", "arguments", "kind", "words"),
    [
        ("face_vertices", {"faces": np.array([[1, 2, 4]])}, ValueError, "They count from 0"),
        ("face_vertices", {"faces": np.array([[-1, 2, 3]])}, ValueError, "from 0 to 3; got -1 to 3"),
        ("face_vertices", {"faces": np.array([[0, 1, 2, 3]])}, ValueError, "all are triangles"),
        ("face_vertices", {"faces": np.zeros((1, 3), np.float32)}, TypeError, "integers"),
        ("look_at", {"eye": (0, 1)}, ValueError, "eye must have shape (..., 3)"),
        ("look_at", {"eye": "above"}, TypeError, "plain numbers"),
        ("look_at", {"eye": np.ones((2, 3)), "at": np.ones((3, 3))}, ValueError, "at must have leading axes"),
        ("look_at", {"eye": (0, 0, 0)}, ValueError, "no direction"),
        ("look_at", {"eye": [(0, 0, 4), (4, 0)]}, ValueError, "items of one shape"),
        ("perspective", {"fov": (60, -30)}, ValueError, "got -30"),
        ("perspective", {"fov": 180}, ValueError, "degrees"),
        ("perspective", {"vertices": POINTS.T}, ValueError, "(..., V, 3)"),
    ],
)
def test_helpers(name, arguments, kind, words):
    assert words in refusal(name, kind, {"vertices": POINTS, **arguments})


def test_an_option_that_wants_a_derivative_is_refused_not_dropped():
    faces, colors = torch.tensor(FACES), torch.tensor(COLORS)
    assert torch_impl.soft_rasterize(faces, colors, np.int64(1), torch.ones(3), np.float32(2)).rgba.sum() == 6
    with pytest.raises(TypeError, match="background_color must be constant"):
        torch_impl.soft_rasterize(faces, colors, background_color=torch.ones(3, requires_grad=True))
    with pytest.raises(TypeError, match="sigma_val must be constant"):
        jax.jit(lambda sigma: ref_jax.soft_rasterize(FACES, COLORS, sigma_val=sigma))(1e-4)
    with pytest.raises(TypeError, match=r"image_size must be constant.*make them static"):
        jax.jit(ref_jax.soft_rasterize)(FACES, COLORS, 4)
