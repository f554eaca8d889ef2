"""No call asks for a kernel on uint16, uint32 or uint64 that PyTorch has on the CPU but lacks on CUDA."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import torch_impl

TYPES = (torch.uint16, torch.uint32, torch.uint64)
# Beside views, CUDA allocates, fills, copies, casts and joins these types.
ON_CUDA = {"empty", "empty_permuted", "new_empty", "full", "new_zeros", "zero_", "copy_", "_to_copy", "clone"}
ON_CUDA |= {"stack", "_local_scalar_dense"}


class CudaKernelsOnly(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "gridtruth":
            with self:
                return op._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs or {})
        unsigned = any(getattr(leaf, "dtype", None) in TYPES for leaf in tree_leaves((args, kwargs)))
        if unsigned and not op.is_view and op.overloadpacket.__name__ not in ON_CUDA:
            raise NotImplementedError(f"CUDA has no {op} for wide unsigned types")
        return op(*args, **kwargs or {})


def test_indexing_is_refused():
    with CudaKernelsOnly(), pytest.raises(NotImplementedError, match="index"):
        torch.tensor([1, 2], dtype=torch.uint16)[torch.tensor([0])]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_the_largest_pixel_keeps_its_value(dtype):
    top = torch.iinfo(dtype).max
    image = torch.tensor([0, top], dtype=dtype)
    coords = torch.tensor([[1.0], [0.25], [7.0]], dtype=torch.float64, requires_grad=True)
    with CudaKernelsOnly(), torch_impl.use_backend("portable"):
        blended = torch_impl.sample(image, coords, fill=3)
        (slopes,) = torch.autograd.grad(blended[1], coords)
        copied = torch_impl.sample(image, coords, mode="nearest", fill=top - 1)
        masked = torch_impl.sample(image, coords, mode="nearest", fill=top - 1, mask=image)
    assert blended.tolist() == [float(top), top / 4, 3] and slopes[1].item() == float(top)
    assert copied.tolist() == [top, 0, top - 1] and masked.tolist() == [top, top - 1, top - 1]


INPUTS = torch.tensor([[0, 40000], [7, 1]]), torch.tensor([[[0, 1], [1, 2]], [[0, 0], [1, 0]]])
CALLS = {
    "spline": lambda image, points: torch_impl.sample(image, points, mode="spline3"),
    "mask": lambda image, points: torch_impl.sample(image, points, mask=image),
    "mixed fill": lambda image, points: torch_impl.sample(image, points, mode="nearest", fill=[image[0, 1]]),
    "spatial_gradient": torch_impl.spatial_gradient,
    "splat": lambda image, points: torch_impl.splat(image, points, (3, 3)),
    "taps": lambda image, points: torch_impl.taps((3, 3), points).weights,
    "inside": lambda image, points: torch_impl.inside(points, (3, 3)),
    "to_normalized": lambda image, points: torch_impl.to_normalized(points, (3, 3), True),
    "grid_sample": lambda image, points: torch_impl.grid_sample(image[None, None], points[None]),
    "map_coordinates": lambda image, points: torch_impl.map_coordinates(image, points.unbind(-1), 1),
    "crop": lambda image, points: torch_impl.crop(image, points[0].flatten(), (2, 2), samples=2),
    "paste": lambda image, points: torch_impl.paste(image, image, points[0, 0], alpha=image),
    "assign": lambda image, points: torch_impl.assign(image, points, image),
    "warp": lambda image, points: torch_impl.warp(image, points, indexing="ij", mode="nearest"),
    "forward_warp": lambda image, points: torch_impl.forward_warp(image, points, indexing="ij"),
}


@pytest.mark.parametrize("name", CALLS)
def test_unsigned_arguments_give_what_signed_ones_do(name):
    with torch_impl.use_backend("portable"):
        expected = CALLS[name](*INPUTS)
        with CudaKernelsOnly():
            actual = CALLS[name](*[tensor.to(torch.uint32) for tensor in INPUTS])
    assert actual.tolist() == expected.tolist()
