"""The cpu backend's ways around its general route: the linear kernels, and positions computed in a kernel.

Each is compared with `portable`, at coords that the test computes. `make sanitize` runs these too.
"""

import math

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import torch_impl
from tests.sampling.test_properties import SANITIZED

SHAPES = [
    (1, 1, 150, 301),
    (3, 2, 37, 50),
    (300, 1, 5, 7),
    (200, 3, 6, 9),
    (400, 1, 1, 21),
    (2, 1, 70, 1),
    (2, 4, 2, 2),
    (2, 11, 19, 23),
    (1, 1, 21, 30, 41),
    (40, 2, 3, 1, 5),
    (3, 2, 700),
]
SOURCES = ["coords", "flow", "splat along flow", "affine", "projective"]


def draw_positions(rng, source, shape, xy):
    """Returns what the call is given, and a function from that to coords. All is exact in float32."""
    batch, size = shape[0] if rng.integers(4) else 1, shape[2:]
    ndim, pixels = len(size), torch_impl.pixel_grid(size, indexing="xy" if xy else "ij")
    steps = int(rng.choice([1, 8, 64]))
    if source in ("affine", "projective"):
        matrix = np.eye(ndim + 1) + (rng.normal(size=(batch, ndim + 1, ndim + 1)) * steps / 4).round() / steps
        matrix[:, ndim] = np.eye(ndim + 1)[ndim] * 2 + rng.integers(3, size=(batch, ndim + 1)) / 64
        points = torch.cat([pixels, torch.ones(*size, 1)], -1)

        def to_coords(matrix):
            mapped = torch.einsum("nij,...j->n...i", matrix, points)
            return mapped if source == "affine" else mapped[..., :ndim] / mapped[..., ndim:]

        return torch.tensor(matrix[:, : ndim + (source == "projective")], dtype=torch.float32), to_coords
    flow = (rng.normal(size=(batch, *size, ndim)) * rng.choice([1, 20]) * steps).round() / steps
    given = torch.tensor(flow, dtype=torch.float32) + (pixels if source == "coords" else 0)
    if rng.integers(4) == 0:
        given.view(-1)[rng.integers(given.numel(), size=3)] = torch.tensor([math.nan, math.inf, -1e30])
    if rng.integers(3) == 0:
        given = given.movedim(-1, 1).contiguous().movedim(1, -1)
    return given, (lambda coords: coords) if source == "coords" else pixels.add


def with_gradients(function, inputs, wanted, cotangent):
    inputs = [tensor.detach().requires_grad_(wants) for tensor, wants in zip(inputs, wanted, strict=True)]
    values = function(*inputs)
    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    return values.detach(), *torch.autograd.grad(values, leaves, cotangent)


@pytest.mark.parametrize("seed", range(4 if SANITIZED else 2))
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("source", SOURCES)
def test_they_agree_with_portable_and_repeat_their_bits(set_threads, source, shape, seed):
    rng = np.random.default_rng([seed, len(source), *shape])
    xy = bool(rng.integers(2))
    image, cotangent = torch.tensor(rng.normal(size=(2, *shape)), dtype=torch.float32)
    if rng.integers(4) == 0 and source in ("coords", "flow"):
        for tensor in (image, cotangent):
            tensor.view(-1)[rng.integers(tensor.numel())] = math.inf
    elif rng.integers(3) == 0:
        cotangent = torch.tensor(0.7).expand(shape)
    given, to_coords = draw_positions(rng, source, shape, xy)
    options = {"indexing": "xy" if xy else "ij"}
    if source == "splat along flow":
        ours, plain = torch_impl.forward_warp, torch_impl.splat
        extra, plain_extra = {"reduce": "sum"}, {"shape": shape}
    else:
        ours = {"coords": torch_impl.sample, "flow": torch_impl.warp}.get(source, torch_impl.transform)
        plain = torch_impl.sample
        extra = plain_extra = {"padding": tuple(rng.choice(["zeros", "border"], len(shape) - 2).tolist())}
    wanted = [(True, True), (True, False), (False, True)][rng.choice([0, 0, 1, 2])]
    if wanted[1] and cotangent.isinf().any():
        cotangent = cotangent.nan_to_num(posinf=1)  # no rule says what infinity times a slope of 0 is
    call = (image, given), wanted, cotangent

    with torch_impl.use_backend("portable"):
        expected = with_gradients(lambda a, b: plain(a, to_coords(b), **options, **plain_extra), *call)
    for instruction_set in torch_impl.instruction_sets():
        for threads in (1, int(rng.integers(2, 6))):
            set_threads(threads)
            with torch_impl.use_backend("cpu", instruction_set):
                first, second = (
                    with_gradients(lambda a, b: ours(a, b, **options, **extra), *call) for _ in range(2)
                )
            torch.testing.assert_close(second, first, rtol=0, atol=0, equal_nan=True)
            for actual, right in zip(first, expected, strict=True):
                finite = right.isfinite()
                assert torch.equal(actual.isfinite(), finite)
                # A sum has up to 45,000 terms, which may cancel. Those of a matrix carry a pixel's index.
                term = max(shape[2:]) if ours is torch_impl.transform and right.shape == given.shape else 1
                tolerance = (
                    200 * torch.finfo(right.dtype).eps * (term + right.nan_to_num(0, 0, 0).abs().max())
                )
                torch.testing.assert_close(actual[finite], right[finite], rtol=0, atol=float(tolerance))


@pytest.mark.parametrize("shape", [(2, 3, 19, 23), (1, 2, 5, 6, 7)])
@pytest.mark.parametrize("instruction_set", torch_impl.instruction_sets())
def test_whole_positions_keep_each_pixels_bits(rng, instruction_set, shape):
    image = torch.tensor(rng.choice([-0.0, 0.0, 1.5, -2.5], shape), dtype=torch.float32)
    with torch_impl.use_backend("cpu", instruction_set):
        for given, last in ((image, False), (image.movedim(1, -1).contiguous(), True)):
            same = torch_impl.transform(given, torch.eye(len(shape) - 2, len(shape) - 1), channels_last=last)
            assert torch.equal(same.view(torch.int32), given.view(torch.int32))


@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize("shape", [(1, 3, 150, 301), (2, 4, 37, 50), (90, 3, 5, 7), (2, 3, 1, 2)])
@pytest.mark.parametrize("instruction_set", torch_impl.instruction_sets())
def test_a_photo_gives_the_same_values_in_either_layout(rng, instruction_set, shape, padding):
    image = torch.tensor(rng.normal(size=shape), dtype=torch.float32)
    image.view(-1)[-1] = math.inf
    for source, function in (("flow", torch_impl.warp), ("projective", torch_impl.transform)):
        given, options = draw_positions(rng, source, shape, True)[0], {"indexing": "xy", "padding": padding}
        with torch_impl.use_backend("cpu", instruction_set):
            last = function(image.movedim(1, -1).contiguous(), given, channels_last=True, **options)
            planes = function(image, given, **options)
        # A point that goes tap by tap in one layout rounds its weights differently at an edge.
        torch.testing.assert_close(last.movedim(-1, 1), planes, rtol=0, atol=1e-6, equal_nan=True)


def test_a_negligible_weight_leaves_a_hole():
    row, flow = torch.tensor([math.inf, 2, 3]), torch.tensor([[1e-20], [5], [0]])
    assert torch_impl.forward_warp(row, flow, indexing="ij").tolist() == [math.inf, 0, 3]


class Largest(TorchDispatchMode):
    """Records the most elements in any new tensor."""

    elements = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if not function.is_view:
            sizes = [leaf.numel() for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
            self.elements = max([self.elements, *sizes])
        return result


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_no_coords_are_stored(mode):
    image, matrix = torch.rand(20, 30, requires_grad=True), torch.eye(3, requires_grad=True)
    flow = torch.ones(20, 30, 2)
    with Largest() as largest:
        torch_impl.transform(image, matrix, mode=mode).sum().backward()
        torch_impl.warp(image, flow, indexing="xy", mode=mode).sum().backward()
        torch_impl.forward_warp(image, flow, indexing="xy").sum().backward()
    assert largest.elements == image.numel()


@pytest.mark.skipif(SANITIZED, reason="exporting is slow there, and runs no other kernel")
@pytest.mark.parametrize("rows", [2, 3])
def test_an_exported_transform_keeps_its_derivatives_on_any_backend(rng, rows):
    class Model(torch.nn.Module):
        def forward(self, image, matrix, fill):
            return torch_impl.transform(image, matrix, (3, 4), mode="cubic", fill=fill, indexing="xy")

    arrays = rng.normal(size=(2, 1, 4, 5)), (np.eye(3) + rng.normal(size=(3, 3)) / 16)[:rows], np.ones(1)
    inputs = tuple(torch.tensor(array, requires_grad=True) for array in arrays)
    exported = torch.export.export(Model(), inputs).module()
    for backend in ("cpu", "portable"):
        with torch_impl.use_backend(backend):
            torch.testing.assert_close(exported(*inputs), Model()(*inputs))
            checks = {"check_batched_grad": True, "fast_mode": True}
            assert torch.autograd.gradcheck(exported, inputs, check_forward_ad=True, **checks)
            assert torch.autograd.gradgradcheck(exported, inputs, check_fwd_over_rev=True, **checks)
    image, matrix, fill = (tensor.detach() for tensor in inputs)
    matrices = torch.stack([matrix, matrix / 2])
    mapped = torch.vmap(lambda one: exported(image, one, fill))(matrices)
    torch.testing.assert_close(mapped, torch.stack([Model()(image, one, fill) for one in matrices]))
