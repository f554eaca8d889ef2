"""The implementations behind one NumPy face, so that a test is written once."""

from importlib import import_module
from operator import attrgetter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import jax_impl
import ref_jax
import torch_impl


def _convert(convert, args, options):
    def one(value):
        return convert(value) if isinstance(value, np.ndarray) else value

    return [one(value) for value in args], {name: one(value) for name, value in options.items()}


def _is_float(value):
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


class Jax:
    def __init__(self, library):
        self._library = library

    def _bind(self, name, args, options):
        """The call as a function of its floating arrays, and those arrays. One `jit` compiles it all."""
        given = {**dict(enumerate(args)), **options}
        arrays = {str(key): jnp.asarray(value) for key, value in given.items() if _is_float(value)}

        def function(arrays):
            now = {key: arrays.get(str(key), value) for key, value in given.items()}
            positional = [now.pop(index) for index in range(len(args))]
            return attrgetter(name)(self._library)(*positional, **now)

        return function, arrays

    def __call__(self, name, *args, **options):
        with jax.enable_x64(True):
            function, arrays = self._bind(name, args, options)
            return np.asarray(jax.jit(function)(arrays))

    def gradients(self, name, *args, weights=1.0, **options):
        """Of `sum(weights * result)`, by each floating array, under its position or keyword."""
        with jax.enable_x64(True):
            function, arrays = self._bind(name, args, options)
            found = jax.jit(jax.grad(lambda arrays: jnp.sum(weights * function(arrays))))(arrays)
        return {int(key) if key.isdigit() else key: np.asarray(value) for key, value in found.items()}


class Torch:
    def __init__(self, device):
        self.device = device

    def _tensor(self, array):
        return torch.tensor(array.copy(), device=self.device)

    def __call__(self, name, *args, **options):
        args, options = _convert(self._tensor, args, options)
        result = attrgetter(name)(torch_impl)(*args, **options)
        assert result.device.type == self.device
        return result.cpu().numpy()

    def gradients(self, name, *args, weights=1.0, **options):
        args, options = _convert(lambda a: self._tensor(a).requires_grad_(_is_float(a)), args, options)
        given = {**dict(enumerate(args)), **options}
        leaves = {key: value for key, value in given.items() if getattr(value, "requires_grad", False)}
        loss = (self._tensor(np.asarray(weights)) * attrgetter(name)(torch_impl)(*args, **options)).sum()
        found = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
        return {key: value.cpu().numpy() for key, value in zip(leaves, found, strict=True)}


class TensorFlow:
    def __call__(self, name, *args, **options):
        pytest.importorskip("tensorflow")
        return getattr(import_module("tf_impl"), name)(*args, **options).numpy()

    def gradients(self, name, *args, weights=1.0, **options):
        tf = pytest.importorskip("tensorflow")
        args, options = _convert(tf.constant, args, options)
        given = {**dict(enumerate(args)), **options}
        leaves = {
            key: value for key, value in given.items() if tf.is_tensor(value) and value.dtype.is_floating
        }
        with tf.GradientTape() as tape:
            tape.watch(leaves)
            result = getattr(import_module("tf_impl"), name)(*args, **options) * weights
        found = tape.gradient(result, leaves, unconnected_gradients="zero")
        return {key: value.numpy() for key, value in found.items()}


JAX, JAX_IMPL, TORCH = Jax(ref_jax), Jax(jax_impl), Torch("cpu")
_CUDA = pytest.param(Torch("cuda"), id="cuda", marks=pytest.mark.cuda)
_LIBRARIES = [
    pytest.param(JAX, id="jax"),
    pytest.param(JAX_IMPL, id="jax_impl", marks=pytest.mark.slow),
    pytest.param(TORCH, id="torch"),
    _CUDA,
]
each_library = pytest.mark.parametrize("lib", _LIBRARIES)
each_library_and_tensorflow = pytest.mark.parametrize(
    "lib", [*_LIBRARIES, pytest.param(TensorFlow(), id="tensorflow")]
)
each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def right_hand_slopes(function, at, step=1e-7):
    """One-sided differences of a scalar function by each element of `at`."""
    steps = step * np.eye(at.size).reshape(-1, *at.shape)
    here = function(at)
    return np.reshape([(function(at + move) - here) / step for move in steps], at.shape)


def assert_same_error(kind, words, name, *args, **options):
    messages = []
    for lib, framework in (
        (JAX, "JAX or NumPy"),
        (JAX_IMPL, "JAX or NumPy"),
        (TORCH, "PyTorch (a torch.Tensor)"),
    ):
        with pytest.raises(kind, match=words) as caught:
            lib(name, *args, **options)
        messages.append(str(caught.value).replace(framework, "the framework"))
    assert len(set(messages)) == 1
