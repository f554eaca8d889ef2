"""Compares a call of the port with the same call of `ref_jax` in float64."""

from contextlib import contextmanager

import jax
import numpy as np
import torch

import ref_jax
import torch_impl

# Units of rounding, relative to the largest expected value, that sums of up to 216 taps and a prefilter of
# three axes may gather. A half type adds the one rounding of the result.
_ROUNDINGS = 64


def random(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed)).to(dtype)


def positions(points, size, dtype=torch.float32, seed=1):
    """Inside and up to a length outside. Eighths are exact in every type, and hit ties, kinks and edges."""
    generator = torch.Generator().manual_seed(seed)
    columns = []
    for length in size:
        inside = torch.randint(-4, 8 * length, points, generator=generator)
        anywhere = torch.randint(-8 * length - 16, 16 * length + 16, points, generator=generator)
        columns.append(torch.where(torch.rand(points, generator=generator) < 0.6, inside, anywhere) / 8)
    return torch.stack(columns, -1).to(dtype)


@contextmanager
def deterministic(enabled=True):
    torch.use_deterministic_algorithms(enabled)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def assert_close(actual, expected, compute, what="the value"):
    expected = np.asarray(expected, np.float64)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(
        actual.detach().cpu().double().numpy(),
        expected,
        rtol=torch.finfo(actual.dtype).eps / 2,
        atol=_ROUNDINGS * torch.finfo(compute).eps * largest,
        err_msg=what,
        strict=True,
    )


def assert_same_bits(actual, expected):
    assert actual.dtype == expected.dtype, f"{actual.dtype} is not {expected.dtype}"
    bits = [tensor.detach().cpu().contiguous().view(torch.uint8) for tensor in (actual, expected)]
    assert torch.equal(*bits), f"{actual} is not {expected}"


def to_device(tensor, device):
    """With the same strides, which `to` keeps only for dense tensors."""
    storage = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage()).to(device)
    return storage.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def check(device, call, *tensors):
    """Compares `call(library, *tensors)`, and its gradient with respect to each floating tensor."""
    compute = torch.float64 if any(tensor.dtype is torch.float64 for tensor in tensors) else torch.float32
    inputs = [to_device(tensor, device).requires_grad_(tensor.is_floating_point()) for tensor in tensors]
    result = call(torch_impl, *inputs)
    cotangent = random(*result.shape, dtype=result.dtype, seed=2)
    result.backward(cotangent.to(device))

    @jax.jit
    def oracle(cotangent, *arrays):
        value, pull_back = jax.vjp(lambda *arrays: call(ref_jax, *arrays), *arrays)
        return value, pull_back(cotangent)

    with jax.enable_x64(True):
        value, gradients = oracle(*[tensor.double().numpy() for tensor in (cotangent, *tensors)])
    assert_close(result, value, compute)
    for position, (tensor, gradient) in enumerate(zip(inputs, gradients, strict=True)):
        if tensor.requires_grad:
            assert_close(tensor.grad, gradient, compute, f"the gradient with respect to argument {position}")
