"""Numbers and CPU scalars reach a device as kernels' arguments. A copy would break a CUDA graph's capture.

The meta device stands in for a GPU.
"""

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

import torch_impl

COPYING = {torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor, Tensor.to, Tensor.copy_}


class NoCopiesFromTheHost(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if function in COPYING and result.is_meta:
            source = args[function in (Tensor.new_tensor, Tensor.copy_)]
            assert isinstance(source, Tensor) and source.is_meta, f"{function.__name__} copies {source}"
        return result


def calls(device):
    """`tests/triton_backend/test_cuda.py` captures these in a real graph."""
    image, points = torch.rand(3, 4, 5).to(device), (3 * torch.rand(6, 2) - 1).to(device)
    labels, near, far = (9 * image).to(torch.uint16), points[0, 0], torch.tensor(2.0)
    return {
        "fill of numbers": lambda: torch_impl.sample(image, points, fill=[1, 2.5, 3]),
        "fill on the CPU": lambda: torch_impl.sample(image, points, fill=far),
        "mixed fill": lambda: torch_impl.sample(image, points, fill=[near, 0.5, far]),
        "mixed fill of labels": lambda: torch_impl.sample(labels, points, mode="nearest", fill=[far, 1, 2]),
        "paste": lambda: torch_impl.paste(image, image, (far, near), alpha=far),
        "assign": lambda: torch_impl.assign(image, points, far),
        "forward_warp": lambda: torch_impl.forward_warp(
            image, image[:2].movedim(0, -1), indexing="xy", fill=[near, 0.5, far]
        ),
        "map_coordinates": lambda: torch_impl.map_coordinates(image[0], [near, 1.5], 1, cval=far),
        "look_at": lambda: torch_impl.mesh.look_at(image[0, :, :3], (near, far, 3)),
        "perspective": lambda: torch_impl.mesh.perspective(image[0, :, :3], 30 * far),
    }


NAMES = list(calls("cpu"))


def test_a_copy_is_seen():
    with NoCopiesFromTheHost(), pytest.raises(AssertionError, match="to copies 2"):
        torch.tensor(2.0).to("meta")


@pytest.mark.parametrize("name", NAMES)
def test_nothing_is_copied(name):
    call = calls("meta")[name]
    with NoCopiesFromTheHost():
        assert call().is_meta


@pytest.mark.parametrize(
    ("dtype", "number"), [(torch.float64, 0.1), (torch.int64, 2**62 + 1), (torch.uint64, 2**64 - 1)], ids=str
)
def test_a_mixed_fill_keeps_every_bit_of_its_numbers(dtype, number):
    image, outside = torch.zeros(2, 3, dtype=dtype), torch.tensor([9.0])
    assert torch_impl.sample(image, outside, mode="nearest", fill=[torch.tensor(1.0), number]).tolist() == [
        1,
        number,
    ]


@pytest.mark.parametrize(
    ("item", "error", "words"),
    [
        (256, ValueError, "fill must be a whole number from 0 to 255"),
        (torch.tensor(0.5), ValueError, "fill must be a whole number from 0 to 255"),
        ("red", TypeError, "fill must be a number"),
    ],
)
def test_each_item_of_a_mixed_fill_is_checked(item, error, words):
    with pytest.raises(error, match=words):
        torch_impl.sample(
            torch.zeros(2, 3).byte(), torch.ones(1), mode="nearest", fill=[torch.tensor(1), item]
        )
