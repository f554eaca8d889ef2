"""The derivatives of the depth and normal maps, with `differentiable_maps=True`."""

import jax
import jax.test_util
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import ref_jax
import torch_impl
from tests.meshes.checks import EVERYWHERE, bad_faces
from tests.meshes.scenes import SOFT, centres, soup

OPTIONS = {**SOFT, "image_size": (5, 7), "background_color": (0, 1), "differentiable_maps": True}
FACES, COLORS = soup(6, 1, seed=3, channels=2)
FACES[0, 0, :, 2] = 1.6  # A level face has its depth set by hand.
NORMALS = np.random.default_rng(0).normal(size=(1, 6, 3))


def render(faces, normals=None, **options):
    colors = torch.tensor(COLORS[:1, :1], dtype=faces.dtype).expand(-1, faces.shape[1], -1, -1)
    return torch_impl.soft_rasterize(faces, colors, face_normals=normals, **OPTIONS | options)


def maps(faces, normals=None, **options):
    return render(faces, normals, **options)[1:]


def oracles_maps(faces, normals=None, **options):
    colors = np.zeros((1, faces.shape[1], 1, 2), faces.dtype)
    return ref_jax.soft_rasterize(faces, colors, face_normals=normals, **OPTIONS | options)[1:]


def leaf(array):
    return torch.tensor(array, requires_grad=True)


def gradients(name, faces, **options):
    """Those of each map's sum over the pixels that show a face."""
    if name == "jax":
        with jax.enable_x64(faces.dtype == np.float64):
            sums = lambda faces: [part.sum() for part in oracles_maps(faces, **options)]  # noqa: E731
            return [np.asarray(part) for part in jax.jit(jax.jacrev(sums))(faces)]
    faces = leaf(faces)
    return [
        torch.autograd.grad(part.sum(), faces, retain_graph=True)[0].numpy()
        for part in maps(faces, **options)
    ]


@pytest.mark.parametrize("arrays", [(FACES,), (FACES, NORMALS)], ids=["own normals", "given normals"])
def test_derivatives_match_finite_differences(port, arrays):
    with port.forced():
        assert gradcheck(maps, [*map(leaf, arrays)], atol=1e-7, rtol=1e-6, fast_mode=True)


def test_so_do_forward_mode_and_the_second_order():
    assert gradcheck(maps, [leaf(FACES)], check_forward_ad=True, check_batched_grad=True, fast_mode=True)
    assert gradgradcheck(maps, [leaf(FACES)], check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.slow
def test_so_does_the_third_order():
    def slope(faces):
        return torch.autograd.grad(sum(part.square().sum() for part in maps(faces)), faces, create_graph=True)

    assert gradgradcheck(slope, [leaf(FACES)], fast_mode=True)


@pytest.mark.parametrize(
    ("arrays", "order"),
    [((FACES,), 1), *(pytest.param(a, 2, marks=pytest.mark.slow) for a in [(FACES,), (FACES, NORMALS)])],
)
def test_so_do_the_oracles(arrays, order):
    with jax.enable_x64():
        jax.test_util.check_grads(jax.jit(oracles_maps), arrays, order, ["rev"], 1e-6, 1e-6, eps=1e-6)


def test_the_values_keep_their_bits(port):
    faces, options = leaf(FACES.astype(np.float32)), {"depth_background": np.inf}
    with port.forced():
        asked, usual = (render(faces, differentiable_maps=flag, **options) for flag in (True, False))
    assert [part.requires_grad for part in (*asked, *usual)] == [True] * 4 + [False] * 2
    assert all(map(torch.equal, asked, usual)) and asked.depth.isinf().any() and asked.depth.isfinite().any()


@pytest.mark.parametrize("name", ["torch", pytest.param("jax", marks=pytest.mark.slow)])
def test_a_centre_on_an_edge_has_the_slope_of_the_faces_plane(name):
    """The centre is halfway along the first edge, and 1 / z rises by 1/4 from there to the third."""
    face = np.array([[[[0.0, -1, 2], [0, 1, 2], [1, 0, 4 / 3]]]])
    of_depth, _ = gradients(name, face, image_size=1)
    assert_allclose(of_depth[0, 0], [[0.5, 0, 0.5], [0.5, 0, 0.5], [0, 0, 0]], atol=1e-14)


@pytest.mark.parametrize("name", ["torch", pytest.param("jax", marks=pytest.mark.slow)])
def test_faces_that_no_pixel_shows_get_zero_and_awkward_ones_stay_finite(name):
    face, left_out, awkward = bad_faces()
    faces = np.concatenate([face[None], left_out, face[None] + (0, 0, 0.1), awkward])[None].astype(np.float32)
    for gradient in gradients(name, faces, depth_background=np.inf):
        assert np.isfinite(gradient).all()
        assert_array_equal(gradient[0, 1 : len(left_out) + 2], 0)
    for gradient in gradients(name, faces[:, : len(left_out) + 2]):
        assert gradient[0, 0].any() and not gradient[0, 1:].any()


def test_no_faces_have_an_empty_gradient():
    assert [part.shape for part in gradients("torch", FACES[:, :0])] == [(2, 0, 3, 3)] * 2


def test_a_face_of_many_pixels_keeps_float32s_digits():
    """Lifting a level face lifts every pixel as far, and each vertex has its barycentric's share in that."""
    size = (300, 500)
    of_depth, _ = gradients("torch", EVERYWHERE[None, None].astype(np.float32), image_size=size)
    assert_allclose(of_depth[0, 0, :, 2], np.array([0.25, 0.5, 0.25]) * centres(size)[0].size, rtol=1e-6)


def test_vmap_and_jacobians():
    faces = torch.tensor(FACES)
    loss = torch.func.grad(lambda faces: sum(part.square().sum() for part in maps(faces[None])))
    assert_close(torch.vmap(loss)(faces), torch.stack([loss(item) for item in faces]))
    assert_close(torch.func.jacfwd(maps)(faces[:1, :2]), torch.func.jacrev(maps)(faces[:1, :2]))


class Program(torch.nn.Module):
    def forward(self, faces, colors):
        return torch_impl.soft_rasterize(faces, colors, **OPTIONS)


def _saved_and_loaded(program, inputs, folder):
    torch.export.save(torch.export.export(program, inputs), folder / "program.pt2")
    return torch.export.load(folder / "program.pt2").module()


def _compiled(program, inputs, folder):
    torch._dynamo.reset()
    return torch.compile(program, fullgraph=True, dynamic=True)


@pytest.mark.parametrize("convert", [_saved_and_loaded, pytest.param(_compiled, marks=pytest.mark.slow)])
def test_a_program_keeps_the_derivatives(convert, tmp_path):
    inputs = leaf(FACES), leaf(COLORS)
    results = [program(*inputs) for program in (convert(Program(), inputs, tmp_path), Program())]
    assert_close(*results)
    losses = [sum(part.square().sum() for part in result) for result in results]
    assert_close(*(torch.autograd.grad(loss, inputs) for loss in losses))
