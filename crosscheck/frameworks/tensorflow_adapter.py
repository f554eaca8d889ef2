"""TensorFlow, run eagerly."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from crosscheck.call import Call
from crosscheck.errors import UsageError
from crosscheck.frameworks.base import Arrays, Cotangents, Framework, Pullback, reject_result, split_device

_MOST_PLAIN_ROWS = 100  # that take less time than tracing them does


class TensorFlowFramework(Framework):
    name = "tensorflow"

    def __init__(self, device: str, vectorize: bool = False) -> None:
        """With `vectorize`, the rows of a Jacobian go through `vectorized_map`, as in `tape.jacobian`."""
        super().__init__(device)
        self._vectorize = vectorize
        kind, index = split_device(device)
        found = tf.config.list_logical_devices("GPU" if kind == "cuda" else kind.upper())
        if index >= len(found):
            raise UsageError(f"TensorFlow {tf.__version__} has no device {device!r}")
        self._device = found[index].name

    def run(self, function: Callable, call: Call) -> list[np.ndarray]:
        with tf.device(self._device):
            return [np.asarray(part) for part in _apply(function, call, _tensors(call))]

    def pullback(self, function: Callable, call: Call, cotangents: Cotangents) -> Pullback:
        with tf.device(self._device):
            tensors = _tensors(call)
            leaves = {name: tensors[name] for name in call.differentiable}
            with tf.GradientTape(persistent=True) as tape:
                tape.watch(leaves)
                parts = _apply(function, call, tensors)
            stacks = {part: stack for part, stack in enumerate(cotangents) if stack is not None}

            def backward(row: Any) -> dict[str, Any]:
                return _gradients(tape, parts, leaves, [row.get(part) for part in range(len(parts))])

            count = len(next(iter(stacks.values())))
            plain = len(parts) if self._vectorize and count > _MOST_PLAIN_ROWS else count
            each = [backward({part: stack[row] for part, stack in stacks.items()}) for row in range(plain)]
            gradients = {name: np.stack([np.asarray(row[name]) for row in each]) for name in leaves}
            if plain < count:
                others = {part: stack[plain:] for part, stack in stacks.items()}
                mapped = tf.function(lambda: tf.vectorized_map(backward, others, False), autograph=False)
                rest = mapped.get_concrete_function()()  # a plain call would warn of retracing
                gradients = {name: np.concatenate([gradients[name], rest[name]]) for name in leaves}
        return Pullback([np.asarray(part) for part in parts], gradients)

    def pushforward(self, function: Callable, call: Call, tangents: Arrays) -> list[np.ndarray]:
        with tf.device(self._device):
            tensors = _tensors(call)
            primals = [tensors[name] for name in tangents]
            directions = [tf.cast(tangent, tensors[name].dtype) for name, tangent in tangents.items()]
            with tf.autodiff.ForwardAccumulator(primals, directions) as accumulator:
                parts = _apply(function, call, tensors)
            return [np.asarray(_or_zeros(accumulator.jvp(part), part)) for part in parts]

    def second(self, function: Callable, call: Call, cotangents: Cotangents, tangents: Arrays) -> Arrays:
        with tf.device(self._device):
            tensors = _tensors(call)
            leaves = {name: tensors[name] for name in tangents}
            with tf.GradientTape() as outer:
                outer.watch(leaves)
                with tf.GradientTape() as inner:
                    inner.watch(leaves)
                    parts = _apply(function, call, tensors)
                first = _gradients(inner, parts, leaves, cotangents)
            second = _gradients(outer, list(first.values()), leaves, list(tangents.values()))
        return {name: np.asarray(gradient) for name, gradient in second.items()}


def _tensors(call: Call) -> dict[str, tf.Tensor]:
    return {name: tf.identity(array) for name, array in call.arrays.items()}


def _apply(function: Callable, call: Call, tensors: dict[str, tf.Tensor]) -> list[tf.Tensor]:
    parts = call.apply(function, tensors)
    for part in parts:
        if not tf.is_tensor(part):
            reject_result(part, "TensorFlow")
    return parts


def _gradients(tape: Any, parts: list, leaves: dict[str, Any], cotangents: Cotangents) -> dict[str, Any]:
    live = [(part, c) for part, c in zip(parts, cotangents, strict=True) if c is not None]
    found = tape.gradient([part for part, _ in live], leaves, [tf.cast(c, part.dtype) for part, c in live])
    return {name: _or_zeros(found[name], leaf) for name, leaf in leaves.items()}


def _or_zeros(derivative: Any, like: tf.Tensor) -> tf.Tensor:
    # The gradient of a gather comes as slices, which this makes dense.
    return tf.zeros_like(like) if derivative is None else tf.convert_to_tensor(derivative)
