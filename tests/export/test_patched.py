"""`patched()` sends other people's calls to us."""

import pytest
import torch
import torch.nn.functional as F
from torch.nn.functional import affine_grid, grid_sample
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import torch_impl
from tests.export.calls import RUN, inputs
from tests.export.models import ENDS, B, Model, tensors


def transformer(image, theta):
    return grid_sample(
        image, affine_grid(theta, image.size(), False), padding_mode="border", align_corners=False
    )


@pytest.fixture
def arguments():
    x = inputs(RUN)
    return [tensor.requires_grad_() for tensor in tensors((x.image, x.matrix[:, :2].copy()))]


def with_gradients(function, *leaves):
    result = function(*leaves)
    return result, *torch.autograd.grad(result.sin().sum(), leaves)


def assert_rerouted(function, *leaves):
    """The function runs our kernels in the block alone, with PyTorch's values and gradients."""
    with torch_impl.record_kernels() as before:
        expected = with_gradients(function, *leaves)
    with torch_impl.patched(), torch_impl.record_kernels() as within:
        found = with_gradients(function, *leaves)
    assert within and not before
    assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_imported_names_are_rerouted(arguments):
    assert_rerouted(transformer, *arguments)


def test_affine_grid_is_rerouted():
    # Only ours keeps float32 under autocast.
    with torch.autocast("cpu"), torch_impl.patched():
        assert F.affine_grid(torch.eye(2, 3)[None], (1, 1, 2, 2), False).dtype == torch.float32


def test_blocks_nest_and_end_with_an_error():
    labels, grid = torch.tensor([[[[16777217]]]]), torch.zeros(1, 1, 1, 2)
    with pytest.raises(ValueError, match="Use 'bilinear'"), torch_impl.patched():
        with torch_impl.patched():
            assert F.grid_sample(input=labels, grid=grid, mode="nearest").item() == 16777217
        F.grid_sample(labels, grid, "linear")
    with pytest.raises(RuntimeError):
        F.grid_sample(labels, grid, "nearest", align_corners=False)


def test_forward_mode_reaches_other_peoples_code():
    image, grid = tensors((B, ENDS))
    with torch_impl.patched():
        _, tangent = torch.func.jvp(lambda image: F.grid_sample(image, grid), (image,), (2 * image,))
    assert tangent.flatten().tolist() == [4, 26]


@pytest.mark.skipif(not hasattr(torch.overrides, "redispatch_function"), reason="needs a newer PyTorch")
def test_a_checkpoint_is_recomputed_as_it_ran(arguments):
    assert_rerouted(lambda *leaves: checkpoint(transformer, *leaves, use_reentrant=False), *arguments)


def test_compiled_code_follows_the_block(arguments):
    graphs = []

    def backend(module, _):
        graphs.append(module.code)
        return module

    compiled = torch.compile(transformer, backend=backend, fullgraph=True)
    assert_rerouted(compiled, *arguments)
    with torch_impl.record_kernels() as after:
        compiled(*arguments)
    assert ["gridtruth" in code for code in graphs] == [False, True] and not after


@pytest.mark.parametrize("backend", ["eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_the_block_may_stand_in_compiled_code(arguments, backend):
    @torch.compile(backend=backend, fullgraph=True)
    def compiled(*leaves):
        with torch_impl.patched():
            return transformer(*leaves)

    with torch_impl.record_kernels() as ran:
        assert_close(compiled(*arguments), transformer(*arguments))
    assert ran


def test_a_patched_model_exports():
    model, example = Model(lambda *both: grid_sample(*both)), tensors((B, ENDS))
    with torch_impl.patched():
        assert "gridtruth.pull" in str(torch.export.export(model, example).graph)
        with torch_impl.exporting():
            program = torch.export.export(model, example)
    assert "gridtruth" not in str(program.graph) and program.module()(*example).flatten().tolist() == [2, 13]


def test_kornia(arguments):
    transform = pytest.importorskip("kornia.geometry.transform")
    assert_rerouted(lambda image, matrix: transform.warp_affine(image, matrix, (6, 8)), *arguments)
    flow = torch.from_numpy(inputs(RUN).flow).requires_grad_()
    assert_rerouted(lambda image, p: transform.remap(image, p[..., 0] + 3, p[..., 1] + 3), arguments[0], flow)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_monai():
    monai = pytest.importorskip("monai")
    generator = torch.Generator().manual_seed(0)
    volume, flow = (torch.randn(2, 3, 6, 7, 8, generator=generator, requires_grad=True) for _ in range(2))
    assert_rerouted(monai.networks.blocks.Warp(), volume, flow)

    # Doubling the spacing of a label map meets ties, which the last bit of the grid decides.
    labels = monai.data.MetaTensor(torch.randint(9, (1, 28, 30, 22), generator=generator).float())
    for spacing in (2.0, (0.5, 2.0, 4.0)):
        resample = monai.transforms.Spacing(spacing, mode="nearest")
        with torch_impl.patched(), torch_impl.record_kernels() as ran:
            found = resample(labels)
        assert ran and isinstance(found, monai.data.MetaTensor)
        assert torch.equal(found, resample(labels)) and torch.equal(found.affine, resample(labels).affine)
