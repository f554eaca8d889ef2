"""Each implementation behind one NumPy interface, so that a test is written once."""

from contextlib import contextmanager, nullcontext
from functools import partial
from importlib.util import find_spec

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import jax_impl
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
    has_splines = True

    def array(self, value):
        """A NumPy array as this implementation takes it."""
        return value

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return partial(self.call, name)


class Jax(Subject):
    def __init__(self, library):
        self._library = library

    def call(self, name, *args, **options):
        with jax.enable_x64(True):
            return to_numpy(getattr(self._library, name)(*args, **options))

    def gradients(self, function, *arrays, cotangent=None):
        """Of `function(library, *arrays)`, by each array."""
        with jax.enable_x64(True):
            result, pullback = jax.vjp(partial(function, self._library), *arrays)
            cotangent = np.ones(result.shape) if cotangent is None else cotangent
            return to_numpy(pullback(jnp.asarray(cotangent, result.dtype)))


class Torch(Subject):
    def __init__(self, backend):
        # Unforced, the cpu backend hands over what it cannot serve.
        self._context = partial(torch_impl.use_backend, backend) if backend == "portable" else nullcontext

    array = staticmethod(to_torch)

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


class TensorFlow(Subject):
    """Imported when first called. A test that asks it for a spline is skipped."""

    has_splines = False

    def call(self, name, *args, **options):
        if name == "spline_filter":
            pytest.skip("tf_impl has no splines")
        with _tf_impl() as tf_impl:
            return to_numpy(getattr(tf_impl, name)(*args, **options))

    def gradients(self, function, *arrays, cotangent=None):
        import tensorflow as tf

        tensors = [tf.constant(array) for array in arrays]
        with _tf_impl() as tf_impl, tf.GradientTape() as tape:
            tape.watch(tensors)
            result = function(tf_impl, *tensors)
        found = tape.gradient(
            result, tensors, None if cotangent is None else tf.cast(cotangent, result.dtype)
        )
        assert all(isinstance(gradient, tf.Tensor) for gradient in found)  # neither None nor IndexedSlices
        return to_numpy(tuple(found))


@contextmanager
def _tf_impl():
    import tf_impl

    try:
        yield tf_impl
    except tf_impl.NoSplinesError:
        pytest.skip("tf_impl has no splines")


SUBJECTS = {
    "jax": Jax(ref_jax),
    "jax_impl": Jax(jax_impl),
    "portable": Torch("portable"),
    "cpu": Torch("cpu"),
}
if find_spec("tensorflow"):
    SUBJECTS["tensorflow"] = TensorFlow()
