"""Each implementation behind one NumPy interface, so that a test is written once."""

from contextlib import nullcontext
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch

import ref_jax
import torch_impl


def to_torch(value):
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype == jnp.bfloat16:
        return torch.from_numpy(value.astype(np.float32)).bfloat16()
    return torch.from_numpy(value.copy())


def to_numpy(value):
    if isinstance(value, tuple):
        return tuple(map(to_numpy, value))
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    value = value.detach()
    return value.float().numpy().astype(jnp.bfloat16) if value.dtype == torch.bfloat16 else value.numpy()


class Subject:
    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return partial(self.call, name)


class Jax(Subject):
    def call(self, name, *args, **options):
        with jax.enable_x64(True):
            return to_numpy(getattr(ref_jax, name)(*args, **options))

    def gradients(self, function, *arrays, cotangent=None):
        """Of `function(library, *arrays)`, by each array."""
        with jax.enable_x64(True):
            result, pullback = jax.vjp(partial(function, ref_jax), *arrays)
            cotangent = np.ones(result.shape) if cotangent is None else cotangent
            return to_numpy(pullback(jnp.asarray(cotangent, result.dtype)))


class Torch(Subject):
    def __init__(self, backend):
        # Unforced, the cpu backend hands over what it cannot serve.
        self._context = partial(torch_impl.use_backend, backend) if backend == "portable" else nullcontext

    def call(self, name, *args, **options):
        options = {key: to_torch(value) for key, value in options.items()}
        with self._context():
            return to_numpy(getattr(torch_impl, name)(*map(to_torch, args), **options))

    def gradients(self, function, *arrays, cotangent=None):
        tensors = [to_torch(array).requires_grad_() for array in arrays]
        with self._context():
            result = function(torch_impl, *tensors)
        cotangent = torch.ones_like(result) if cotangent is None else to_torch(cotangent).to(result.dtype)
        return to_numpy(torch.autograd.grad(result, tensors, cotangent))


SUBJECTS = {"jax": Jax(), "portable": Torch("portable"), "cpu": Torch("cpu")}
