"""The C++ kernel against tensor operations, on shapes that take each of its paths."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import torch_impl
from gridtruth import resizing

pytestmark = pytest.mark.skipif("cpu" not in torch_impl.backends(), reason="the C++ extension is not built")
each_instruction_set = pytest.mark.parametrize("instruction_set", torch_impl.instruction_sets())


def with_gradient(image, size, weights, *backend, **options):
    image = image.detach().requires_grad_()
    with torch_impl.use_backend(*backend), torch_impl.record_kernels() as ran:
        result = torch_impl.resize(image, size, **options)
        (gradient,) = torch.autograd.grad(result, image, weights)
    assert ran == {"/".join(backend)}
    return result, gradient


def random_call(seed):
    rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    ndim, channels = int(rng.integers(1, 4)), int(rng.choice([1, 2, 3, 4, 7, 8, 9, 16, 35, 64, 71]))
    choices = [1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 50, 129, 700][: (15, 14, 8)[ndim - 1]]
    lengths, size = rng.choice(choices, (2, ndim)).tolist()
    mode = str(rng.choice(["nearest", "linear", "cubic", "lanczos3", "area"]))
    options = {
        "mode": mode,
        "align": str(rng.choice(resizing.ALIGNS)),
        "padding": rng.choice(resizing.PADDINGS, ndim).tolist(),
        "antialias": mode != "nearest" and bool(rng.integers(2)),
    }
    dtype = torch.float64 if seed % 4 == 0 else torch.float32
    image, weights = (torch.randn(2, channels, *s, dtype=dtype, generator=generator) for s in (lengths, size))
    if seed % 3 == 0:
        image = image.movedim(1, -1).contiguous().movedim(-1, 1)
    if seed % 5 == 0:
        image[(-1,) * image.ndim] = weights[(0,) * image.ndim] = torch.nan
    return image, size, weights, options


@pytest.mark.parametrize("seeds", [range(90), pytest.param(range(90, 1500), marks=pytest.mark.slow)], ids=str)
def test_random_calls(seeds):
    for seed in seeds:
        image, size, weights, options = random_call(seed)
        expected = with_gradient(image.double(), size, weights.double(), "portable", **options)
        for name in torch_impl.instruction_sets():
            found = with_gradient(image, size, weights, "cpu", name, **options)
            for part, right in zip(found, expected, strict=True):
                limit = (
                    100
                    * torch.finfo(image.dtype).eps
                    * max(float(right.detach().nan_to_num().abs().max()), 1)
                )
                assert_close(
                    part.double(),
                    right,
                    rtol=0,
                    atol=limit,
                    equal_nan=True,
                    msg=f"{seed} on {name}: {{}}".format,
                )


@each_instruction_set
@pytest.mark.parametrize("size", [(97, 301), (700, 90)])
def test_threads_change_no_bit(instruction_set, size):
    generator = torch.Generator().manual_seed(0)
    image, weights = (torch.randn(1, 2, *shape, generator=generator) for shape in [(300, 400), size])
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(
                with_gradient(image, size, weights, "cpu", instruction_set, mode="cubic", antialias=True)
            )
    finally:
        torch.set_num_threads(before)
    assert_close(*results, rtol=0, atol=0)


@each_instruction_set
def test_zeros_keep_their_signs(instruction_set):
    image = torch.full((4, 70), -0.0)
    result, gradient = with_gradient(
        image, (2, 20), torch.ones(2, 20), "cpu", instruction_set, mode="nearest"
    )
    assert result.signbit().all() and not gradient.signbit().any() and gradient.sum() == 40


@pytest.mark.parametrize("backend", torch_impl.backends())
def test_tensor_operations_are_recorded_as_portable(backend):
    """Triton has no kernel that resizes, and the C++ has none for wide integers."""
    device = "cuda" if backend == "triton" and torch.cuda.is_available() else "cpu"
    for dtype in (torch.float32, torch.int64):
        with torch_impl.use_backend(backend), torch_impl.record_kernels() as ran:
            torch_impl.resize(torch.ones(3, dtype=dtype, device=device), (2,), mode="nearest")
        has_kernel = backend == "cpu" and dtype.is_floating_point
        assert [label.partition("/")[0] for label in ran] == ["cpu" if has_kernel else "portable"]
