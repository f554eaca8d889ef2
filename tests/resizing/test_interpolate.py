"""`interpolate` against PyTorch's own."""

from itertools import product

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal
from torch.testing import assert_close

import torch_impl
from gridtruth.resizing import check_interpolate
from ref_jax.bands import band
from tests.resizing.libraries import (
    SHAPES,
    each_library,
    each_library_and_shapes,
    in_tensorflow,
    in_torch,
    noise,
)

IMAGE_OPTIONS = [
    *({"mode": mode} for mode in ("nearest", "nearest-exact", "area")),
    *(
        {"mode": mode, "align_corners": corners, "antialias": antialias}
        for mode, corners, antialias in product(("bilinear", "bicubic"), (False, True), (False, True))
    ),
    {"mode": "lanczos", "antialias": True},
]
each_option = pytest.mark.parametrize("options", IMAGE_OPTIONS, ids=str)
# PyTorch's results rest on its vector kernels: for a fused multiply-add, and for uint8's fixed point.
needs_avx = pytest.mark.skipif(
    not torch.backends.cpu.get_cpu_capability().startswith("AVX"),
    reason="PyTorch rounds otherwise without AVX2",
)


def theirs(image, *args, **options):
    result = F.interpolate(torch.tensor(image), *args, **options).numpy()
    if options.get("antialias") and result.shape[-1] == 1 and image.dtype != np.uint8:
        # PyTorch 2.13 gives every row of a single column the first row's weights, but is right about a single
        # row.
        turned = torch.tensor(image.swapaxes(2, 3).copy())
        return F.interpolate(turned, result.shape[:1:-1], **options).numpy().swapaxes(2, 3)
    return result


@each_library_and_shapes
@each_option
def test_images_by_size(ours, shapes, options):
    for lengths, size in shapes:
        image = noise(2, 3, *lengths)
        assert_allclose(
            ours("interpolate", image, size, **options), theirs(image, size, **options), atol=1e-12
        )


@each_library
@each_option
def test_images_by_scale_factor(ours, options):
    image = noise(1, 2, 7, 9)
    # The second factors keep and double the lengths, which some of PyTorch's kernels take for 1 and 2.
    for factors, recompute in [((1.7, 0.45), None), ((1.13, 2.1), False), ((1.7, 0.45), True)]:
        given = {"scale_factor": factors, "recompute_scale_factor": recompute, **options}
        assert_allclose(ours("interpolate", image, **given), theirs(image, **given), atol=1e-12)


@each_library
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "area", "linear"])
def test_lines_and_volumes(ours, mode):
    for shape, given in [((9,), {"size": 4}), ((3, 8, 5), {"scale_factor": (2.5, 0.4, 1.1)})]:
        image, name = noise(2, 2, *shape), "trilinear" if mode == "linear" and len(shape) == 3 else mode
        assert_allclose(
            ours("interpolate", image, mode=name, **given), theirs(image, mode=name, **given), atol=1e-12
        )


@each_option
def test_gradients(options):
    for lengths, size in SHAPES[::3]:
        image, weights = (
            torch.tensor(noise(2, 3, *lengths), requires_grad=True),
            torch.tensor(noise(2, 3, *size)),
        )
        found, expected = (
            torch.autograd.grad(function(image, size, **options), image, weights)
            for function in (torch_impl.interpolate, F.interpolate)
        )
        assert_close(found, expected, rtol=0, atol=1e-11)


def oracles_pixels(name, image, size, mode):
    """Reads the oracle's table, which spares compiling a program for each pair of lengths."""
    absent = dict.fromkeys(["scale_factor", "align_corners", "recompute_scale_factor", "scaled"])
    layout, rule, _ = check_interpolate(
        image.shape, image.dtype.name, size=size, mode=mode, antialias=False, channels_last=False, **absent
    )
    return band(rule, len(size) - 1, layout.size, size, margin=0).pixels[:, 0]


@needs_avx
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("before", [(), (1,), (100,), (1, 1)], ids=["line", "small", "large", "volume"])
@pytest.mark.parametrize("every", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_ties_for_every_pair_of_lengths_to_64(mode, dtype, before, every):
    """The quick form takes the pairs at which PyTorch departs from exact arithmetic."""
    for n, m in product(range(1, 65), repeat=2):
        if not every and (n % 2 or m not in (22, 23, 41, 46, 47, 55)):
            continue
        image, size = np.arange(n, dtype=dtype).reshape(1, 1, *[1] * len(before), n), (*before, m)
        expected = theirs(image, size, mode=mode).reshape(-1, m)[0]
        departs = (expected != (2 * np.arange(m) + (mode != "nearest")) * n // (2 * m)).any()
        others = [in_torch, in_tensorflow] if every or departs or n == 2 else []
        for ours in [oracles_pixels, *others]:
            found = ours("interpolate", image, size, mode=mode).reshape(-1, m)[0]
            assert_array_equal(found, expected, err_msg=f"{ours.__name__}: {n} to {m}")


@needs_avx
@each_library_and_shapes
@pytest.mark.parametrize("options", [o for o in IMAGE_OPTIONS if o["mode"] != "area"], ids=str)
def test_uint8_has_pytorchs_bits(ours, shapes, options):
    # The large image has sums that float32 does not hold.
    for lengths, size in [*shapes, *[((600, 900), (110, 190))] * (shapes is SHAPES)]:
        image = noise(1, 3, *lengths, dtype=np.uint8)
        assert_array_equal(
            ours("interpolate", image, size, **options), theirs(image, size, **options), strict=True
        )


@each_library
def test_channels_last(ours):
    image = noise(2, 3, 5, 9)
    found = ours("interpolate", np.moveaxis(image, 1, -1), (8, 4), mode="bicubic", channels_last=True)
    assert_allclose(np.moveaxis(found, -1, 1), theirs(image, (8, 4), mode="bicubic"), atol=1e-12)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8])
def test_the_result_lies_in_memory_as_pytorchs_does(layout, dtype):
    image = torch.ones(2, 3, 5, 9, dtype=dtype).contiguous(memory_format=layout)
    found, expected = (f(image, (8, 4), mode="bilinear") for f in (torch_impl.interpolate, F.interpolate))
    assert (found.stride(), found.dtype) == (expected.stride(), expected.dtype)
