"""Checks that a function keeps its values and derivatives under each transform."""

import jax
import jax.numpy as jnp
import numpy as np
import torch
from numpy.testing import assert_allclose
from torch.testing import assert_close

import ref_jax
import torch_impl


def _tensors(arrays, device):
    return [torch.tensor(array, device=device) for array in arrays]


def check_jacobians_against_the_oracle(call, arrays, device):
    """`call(library, *arrays)`, with its full Jacobians in both modes."""
    every = tuple(range(len(arrays)))
    with jax.enable_x64(True):
        both = jax.jacfwd(lambda *args: (call(ref_jax, *args),) * 2, every, has_aux=True)
        expected, value = jax.jit(both)(*map(jnp.asarray, arrays))
    tensors = _tensors(arrays, device)
    assert_allclose(call(torch_impl, *tensors).cpu(), value, atol=1e-11)
    for mode in (torch.func.jacrev, torch.func.jacfwd):
        found = mode(lambda *args: call(torch_impl, *args), every)(*tensors)
        for part, right in zip(found, expected, strict=True):
            assert np.abs(right).max() > 0
            assert_allclose(part.cpu(), right, atol=1e-10)


def check_against_finite_differences(call, arrays, device):
    tensors = [tensor.requires_grad_() for tensor in _tensors(arrays, device)]
    options = {"fast_mode": True, "nondet_tol": 1e-12}

    def function(*args):
        return call(torch_impl, *args)

    assert torch.autograd.gradcheck(
        function, tensors, check_forward_ad=True, check_batched_grad=True, **options
    )
    assert torch.autograd.gradgradcheck(function, tensors, check_fwd_over_rev=True, **options)


def check_vmap(call, arrays, device):
    """Over each argument alone, against a loop."""
    tensors = _tensors(arrays, device)
    for index, tensor in enumerate(tensors):

        def function(one, index=index):
            return call(torch_impl, *tensors[:index], one, *tensors[index + 1 :])

        stack = torch.stack([tensor, 0.9 * tensor], dim=-1)
        assert_close(
            torch.vmap(function, -1)(stack), torch.stack([function(one) for one in stack.unbind(-1)])
        )


def check_jax_vmap(call, arrays):
    with jax.enable_x64(True):
        stacks = [jnp.stack([array, 0.9 * array]) for array in arrays]
        found = jax.jit(jax.vmap(lambda *args: call(ref_jax, *args)))(*stacks)
    assert_allclose(
        found[1], call(torch_impl, *_tensors([0.9 * array for array in arrays], "cpu")), atol=1e-11
    )


def check_compile(call, arrays, device, backend):
    """In one graph, forward and backward."""
    tensors = [tensor.requires_grad_() for tensor in _tensors(arrays, device)]

    def function(*args):
        return call(torch_impl, *args)

    torch.compiler.reset()
    results = [function(*tensors), torch.compile(function, fullgraph=True, backend=backend)(*tensors)]
    assert_close(*results)
    assert_close(*(torch.autograd.grad(result.square().sum(), tensors) for result in results))


def check_off_the_cpu(call, arrays):
    """A tensor made without naming its device would fail beside `meta` tensors, as it would on CUDA."""
    tensors = [tensor.requires_grad_() for tensor in _tensors(arrays, "meta")]
    result = call(torch_impl, *tensors)
    assert all(part.is_meta for part in (result, *torch.autograd.grad(result.sum(), tensors)))
