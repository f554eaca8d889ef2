"""Pictures that are not square, and any number of channels."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.autograd import gradcheck, gradgradcheck

from tests.meshes.checks import EVERYWHERE, is_made_of_square_rgb_pictures
from tests.meshes.renderers import PORTS, RENDERERS
from tests.meshes.scenes import RULES, SOFT, centres, soup
from torch_impl import soft_rasterize
from torch_impl._backends.portable.mesh import bands

# The size and the channels for each set of rules. Sides end within a tile, and some span several.
SHAPES = {
    "defaults": ((7, 37), 17),
    "vertex": ((35, 17), 5),
    "hard rgb": ((1, 19), 1),
    "hard edges": ((18, 40), 4),
}


@pytest.mark.parametrize("rules", SHAPES)
def test_a_picture_is_made_of_square_rgb_ones(port, rules, monkeypatch):
    monkeypatch.setattr(bands, "_CPU_PAIRS", 3000)
    texels, options = RULES[rules]
    is_made_of_square_rgb_pictures(port, *SHAPES[rules], texels, **options)


@pytest.mark.parametrize(
    "rules", [pytest.param(r, marks=[pytest.mark.slow] * (r != "hard rgb")) for r in SHAPES]
)
def test_so_is_the_oracles(rules):
    texels, options = RULES[rules]
    is_made_of_square_rgb_pictures(RENDERERS["jax"], *SHAPES[rules], texels, **options)


@pytest.mark.parametrize("size", [(2, 5), (5, 2), (1, 4)])
def test_pixels_are_square_and_the_shorter_side_spans_two(port, size):
    """Each vertex has its own x and y for a colour, so a pixel shows where its centre is."""
    face = EVERYWHERE[None, None] * (3, 3, 1)
    rgba = port(face, face[..., :2], size, aggr_func_rgb="hard", texture_type="vertex").rgba[0]
    assert_allclose(rgba[:2], centres(size), atol=1e-13)
    assert min(np.ptp(rgba[0]), np.ptp(rgba[1])) == pytest.approx(2 - 2 / min(size))


@pytest.mark.parametrize(
    ("rules", "size", "channels"),
    [("defaults", (3, 19), 5), ("vertex", (19, 3), 4), ("barycentric", (4, 5), 2), ("hard rgb", (5, 4), 1)],
)
def test_gradients_match_finite_differences(port, rules, size, channels):
    texels, options = RULES[rules]
    options = {**SOFT, **options, "background_color": tuple(range(channels))}
    faces, textures = soup(3, texels, seed=2, channels=channels)
    faces[..., :2] *= np.flip(size) / min(size)
    weights = torch.rand(3, 2, channels + 1, *size, dtype=torch.float64, generator=torch.manual_seed(0))

    def sums(*inputs):
        return (soft_rasterize(*inputs, size, **options).rgba * weights).flatten(1).sum(1)

    inputs = [torch.tensor(part, requires_grad=True) for part in (faces, textures)]
    with port.forced():
        assert gradcheck(sums, inputs, atol=1e-7, rtol=1e-6, fast_mode=True)


def test_forward_mode_and_second_order():
    def rgba(*inputs):
        options = {**SOFT, "background_color": (1, 2), "texture_type": "vertex"}
        return soft_rasterize(*inputs, (4, 7), **options).rgba

    inputs = [torch.tensor(part, requires_grad=True) for part in soup(3, 3, 1, seed=2, channels=2)]
    assert gradcheck(rgba, inputs, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(rgba, inputs, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("name", [*PORTS, pytest.param("jax", marks=pytest.mark.slow)])
def test_no_channels_give_alpha_alone(name):
    faces, colors = soup(5, 4)
    options = {"sigma_val": 0.01, "gamma_val": 0.1}
    alpha, gradient, _ = RENDERERS[name].gradients(faces, colors[..., :0], (3, 4), **options)
    assert_allclose(alpha, RENDERERS["portable"](faces, colors, (3, 4), **options).rgba[:, 3:], atol=1e-13)
    assert gradient[..., :2].any() and not gradient[..., 2].any()


@pytest.mark.parametrize("background", [{}, {"background_color": (0,)}, {"background_color": np.zeros(9)}])
def test_a_background_of_zeros_fits_any_channels(background):
    nothing = torch.zeros(1, 1, 3, 3), torch.ones(1, 1, 1, 5)
    assert_array_equal(soft_rasterize(*nothing, (2, 3), **background).rgba, np.zeros((1, 6, 2, 3)))


@pytest.mark.parametrize("size", [[2, 3], torch.Size([2, 3]), np.array([2, 3]), torch.tensor([2, 3])])
def test_a_size_is_any_pair_of_integers(size):
    result = soft_rasterize(torch.zeros(1, 1, 3, 3), torch.ones(1, 1, 1, 1), size)
    assert [part.shape for part in result] == [(1, 2, 2, 3), (1, 1, 2, 3), (1, 3, 2, 3)]
