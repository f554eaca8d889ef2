"""Derivatives of every kind, batching and compilation."""

from functools import partial

import jax
import numpy as np
import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import ref_jax
import torch_impl
from tests.meshes.scenes import RULES, SOFT, soup
from torch_impl import soft_rasterize


def leaves(texels=3, count=3, batch=1):
    return tuple(torch.tensor(part, requires_grad=True) for part in soup(count, texels, batch, seed=2))


def rgba(faces, textures):
    return soft_rasterize(faces, textures, 6, texture_type="vertex", **SOFT).rgba


@pytest.mark.parametrize("rules", RULES)
def test_gradcheck(port, rules):
    texels, options = RULES[rules]
    with port.forced():
        function = lambda *inputs: soft_rasterize(*inputs, 4, **SOFT, **options).rgba  # noqa: E731
        assert gradcheck(function, leaves(texels), atol=1e-7, rtol=1e-6, check_batched_grad=True)


def test_forward_mode_and_second_order_work_with_no_backend_forced():
    assert gradcheck(rgba, leaves(), check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(rgba, leaves(), check_fwd_over_rev=True, fast_mode=True)


def test_jacobians_agree_in_both_modes():
    inputs = leaves()
    expected = torch.autograd.functional.jacobian(rgba, inputs)
    assert all(part.abs().max() > 0.1 for part in expected)
    for transform in (torch.func.jacrev, torch.func.jacfwd):
        assert_close(transform(rgba, (0, 1))(*inputs), expected)


def test_the_hessian_is_the_slope_of_the_gradient():
    (faces, textures), step = leaves(), 1e-6
    loss, direction = lambda faces: rgba(faces, textures).square().sum(), torch.rand_like(faces)
    ahead, behind = (torch.func.grad(loss)(faces + sign * step * direction) for sign in (1, -1))
    product = torch.tensordot(torch.func.hessian(loss)(faces), direction, 4)
    assert_close(product, (ahead - behind) / (2 * step), rtol=1e-5, atol=1e-5)


@pytest.mark.skipif("cpu" not in torch_impl.backends(), reason="the cpu backend is not built")
def test_a_forced_kernel_says_where_higher_derivatives_are():
    faces, textures = leaves()
    with torch_impl.use_backend("cpu"):
        (gradient,) = torch.autograd.grad(rgba(faces, textures).sum(), faces, create_graph=True)
        with pytest.raises(torch_impl.BackendError, match="Force 'portable'"):
            torch.func.jvp(rgba, (faces, textures), (faces, textures))
    with pytest.raises(NotImplementedError, match="Force 'portable'"):
        gradient.sum().backward()


def test_vmap_equals_a_loop(port):
    faces, textures = leaves(batch=4)
    render = partial(soft_rasterize, textures=textures[:1], image_size=6, texture_type="vertex", **SOFT)
    stack = faces.unflatten(0, (2, 2))
    with port.forced():
        for part, each in zip(torch.vmap(render)(stack), zip(*map(render, stack), strict=True), strict=True):
            assert_close(part, torch.stack(each))
        loss = torch.func.grad(lambda faces: render(faces).rgba.square().sum())
        assert_close(torch.vmap(loss)(stack), torch.stack([loss(item) for item in stack]))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiles_whole_and_once_for_any_mesh(backend):
    def view(vertices, faces, colors, sigma=3e-3):
        seen = torch_impl.mesh.perspective(torch_impl.mesh.look_at(vertices, (0.5, 1, 3)), 50)
        return soft_rasterize(
            torch_impl.mesh.face_vertices(seen, faces), colors, 12, sigma_val=sigma, gamma_val=0.01
        )

    torch._dynamo.reset()
    compiled = torch.compile(view, backend=backend, fullgraph=True, dynamic=True)
    for turn, count in enumerate((5, 7)):
        torch.manual_seed(count)
        inputs = torch.randn(2, count + 6, 3).requires_grad_(), torch.rand(2, count, 4, 3).requires_grad_()
        faces = torch.randint(count + 6, (count, 3))
        with torch._dynamo.config.patch(error_on_recompile=turn > 0):
            results = [function(inputs[0], faces, inputs[1]) for function in (compiled, view)]
        assert [part.requires_grad for part in results[0]] == [True, False, False]
        assert_close(*results, atol=1e-4, rtol=1e-4)
        assert_close(
            *(torch.autograd.grad(r.rgba.square().sum(), inputs) for r in results), atol=1e-2, rtol=1e-3
        )


@pytest.mark.parametrize(("name", "extent"), [("rasterize", (5,)), ("rasterize_rectangle", (3, 5))])
def test_the_operators_pass_opcheck(name, extent):
    jets = torch.cat([part.detach().flatten(2) for part in leaves()], dim=2)[:, None].requires_grad_()
    numbers = [1, 5, 0.1, 0.01, 1e-4, 0.1, 5, 0, 0, 0]
    arguments = (jets, "euclidean", "softmax", "prod", "vertex", True, numbers, *extent)
    assert set(torch.library.opcheck(getattr(torch.ops.gridtruth, name), arguments).values()) == {"SUCCESS"}


def test_the_maps_have_no_gradient_and_are_given_none(port):
    class Shapes(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            made.append(tuple(getattr(result, "shape", ())))
            return result

    made, (faces, textures) = [], leaves()
    normals = torch.ones(1, 3, 3, requires_grad=True)
    with port.forced():
        result = soft_rasterize(faces, textures, 7, texture_type="vertex", face_normals=normals)
    assert [part.requires_grad for part in result] == [True, False, False]
    weights = torch.ones_like(result.rgba)
    with Shapes():
        result.rgba.backward(weights)
    assert faces.shape in made and [shape for shape in made if shape[-2:] == (7, 7)] == []
    with forward_ad.dual_level():
        duals = soft_rasterize(forward_ad.make_dual(faces, faces), textures, 7, texture_type="vertex")
        assert [forward_ad.unpack_dual(part).tangent is None for part in duals] == [False, True, True]


def test_the_oracles_maps_stop_the_gradient():
    faces, textures = (part.astype(np.float32) for part in soup(9, 1, 1))
    values, tangents = jax.jvp(
        lambda faces: ref_jax.soft_rasterize(faces, textures, 6, **SOFT), (faces,), (faces,)
    )
    assert values.normals.any() and [bool(part.any()) for part in tangents] == [True, False, False]


def test_half_types_and_autocast_compute_in_float32():
    faces, textures = (part.detach().bfloat16() for part in leaves())
    expected = rgba(faces.float(), textures.float())
    assert torch.equal(rgba(faces, textures), expected.bfloat16())
    with torch.autocast("cpu", torch.float16):
        assert torch.equal(rgba(faces.float(), textures), expected)
    with torch.inference_mode(), torch_impl.use_backend("portable"):
        assert_close(rgba(faces.float(), textures), expected)


def test_meta_tensors_give_the_shapes():
    result = soft_rasterize(*(part.to("meta") for part in leaves(1, batch=2)), 5)
    assert [tuple(part.shape) for part in result] == [(2, 4, 5, 5), (2, 1, 5, 5), (2, 3, 5, 5)]


def test_an_exported_program_is_saved_with_its_named_results(tmp_path):
    class Program(torch.nn.Module):
        def forward(self, faces, textures):
            return soft_rasterize(faces, textures, 6, **SOFT), torch_impl.taps((4, 4), faces[..., :2])

    inputs = tuple(part.detach() for part in leaves(1))
    torch.export.save(torch.export.export(Program(), inputs), tmp_path / "program.pt2")
    rendering, taps = torch.export.load(tmp_path / "program.pt2").module()(*inputs)
    assert_close((rendering.rgba, taps.weights), (Program()(*inputs)[0].rgba, Program()(*inputs)[1].weights))


def test_a_pixel_centre_on_an_edge_has_the_slope_from_inside(port):
    """The face's blue vertex is at x = 1 and its far edge on x = 0, so blue is x's share of the way."""
    faces = np.array([[[[0.0, -1, 2], [0, 1, 2], [1, 0, 2]]]])
    faces = torch.tensor(faces, requires_grad=True)
    with port.forced():
        result = soft_rasterize(
            faces, torch.eye(3)[None, None], 1, aggr_func_rgb="hard", texture_type="vertex"
        )
    result.rgba[0, 2].sum().backward()
    assert faces.grad[0, 0, :, 0].tolist() == [-0.5, -0.5, 0]
