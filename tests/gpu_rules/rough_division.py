"""Runs each implementation with a GPU's approximate division, modelled as `a * (1 / b)`.

The reciprocal is rounded to the nearest number, which can leave `a / a` below 1, or `outwards`, which can put
it above. A function here takes `function(library, *arrays)`, and returns its result and its gradients.
"""

from contextlib import nullcontext
from functools import partial
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir
from torch.utils._python_dispatch import TorchDispatchMode

import ref_jax
import torch_impl


def _weights(result):
    return np.random.default_rng(0).uniform(0.5, 1, result.shape).astype(np.float32)


def _outwards(reciprocal, b, library):
    inexact = (abs(library.frexp(b)[0]) != 0.5) & library.isfinite(reciprocal) & (reciprocal != 0)
    return library.where(inexact, library.nextafter(reciprocal, 2 * reciprocal), reciprocal)


def on_xla(function, *arrays, outwards=False):
    def multiply(a, b, reciprocal):
        # The barriers keep XLA from folding the product back into a quotient, or into a sum.
        reciprocal = jax.lax.optimization_barrier(_outwards(reciprocal, b, jnp) if outwards else reciprocal)
        return jax.lax.optimization_barrier(a * reciprocal)

    def lower(context, a, b):
        divisor = context.avals_in[1]
        assert divisor.dtype == jnp.float32
        reciprocal = stablehlo.divide(mlir.ir_constant(np.ones(divisor.shape, np.float32)), b)
        context = context.replace(avals_in=[*context.avals_in, divisor])
        return mlir.lower_fun(multiply, multiple_results=False)(context, a, b, reciprocal)

    def both(*arrays):
        result, pull_back = jax.vjp(partial(function, ref_jax), *arrays)
        return result, *pull_back(_weights(result))

    rough = mlir.LoweringParameters(override_lowering_rules=((jax.lax.div_p, lower),))
    program = jax.jit(both).trace(*arrays).lower(_private_parameters=rough).compile()
    return [np.asarray(part) for part in program(*arrays)]


class _RoughDivision(TorchDispatchMode):
    """CUDA divides roughly by Python numbers. Compiled code does by tensors too, but for our operators'."""

    def __init__(self, compiled, outwards):
        super().__init__()
        self.compiled, self.outwards = compiled, outwards

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "gridtruth":
            with _RoughDivision(compiled=False, outwards=False):
                return op._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs or {})
        if op in (torch.ops.aten.div.Tensor, torch.ops.aten.div.Scalar) and args[0].is_floating_point():
            a, b = args
            if self.compiled or not isinstance(b, torch.Tensor):
                b = torch.as_tensor(b, dtype=a.dtype)
                return a * (_outwards(b.reciprocal(), b, torch) if self.outwards else b.reciprocal())
        return op(*args, **kwargs or {})


def on_pytorch(function, *arrays, mode=None):
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    with mode or nullcontext(), torch_impl.use_backend("portable"):
        result = function(torch_impl, *tensors)
        gradients = torch.autograd.grad(result, tensors, torch.from_numpy(_weights(result)))
    return [part.detach().numpy() for part in (result, *gradients)]


def on_cuda(function, *arrays):
    return on_pytorch(function, *arrays, mode=_RoughDivision(compiled=False, outwards=False))


def on_inductor(function, *arrays, outwards=False):
    with mock.patch("torch.compiler.is_compiling", return_value=True):
        return on_pytorch(function, *arrays, mode=_RoughDivision(compiled=True, outwards=outwards))


def on_tensorflow(function, *arrays):
    import tensorflow as tf
    from tensorflow.python.ops import gen_math_ops

    import tf_impl

    @tf.function(autograph=False)
    def both(*tensors):
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            result = function(tf_impl, *tensors)
        return result, *tape.gradient(result, tensors, tf.constant(_weights(result)))

    with mock.patch.object(gen_math_ops, "real_div", lambda a, b, name=None: a * tf.math.reciprocal(b)):
        return [part.numpy() for part in both(*map(tf.constant, arrays))]
