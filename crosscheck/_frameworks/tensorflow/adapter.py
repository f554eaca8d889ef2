"""TensorFlow, run eagerly."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from crosscheck._core.call import Call
from crosscheck._core.errors import UsageError
from crosscheck._core.process import heartbeat
from crosscheck._frameworks.base import (
    Adapter,
    Arrays,
    Cotangents,
    Pullback,
    Started,
    Unaffordable,
    count_rows,
    reject_result,
    split_device,
)

_MOST_EAGER_ROWS = 30  # of a Jacobian; tracing the backward pass takes about as long as that many do


class TensorFlowAdapter(Adapter):
    can_start = True

    def __init__(self, device: str) -> None:
        super().__init__(device)
        kind, index = split_device(device)
        found = tf.config.list_logical_devices("GPU" if kind == "cuda" else kind.upper())
        if index >= len(found):
            raise UsageError(f"TensorFlow {tf.__version__} has no device {device!r}")
        self._device = found[index].name

    @property
    def precision(self) -> str:
        return f"TensorFloat-32 is {'on' if self.read_settings()['tf32'] else 'off'} where the device has it"

    @classmethod
    def read_settings(cls) -> dict[str, Any]:
        return {
            "tf32": tf.config.experimental.tensor_float_32_execution_enabled(),
            "eager": tf.config.functions_run_eagerly(),
        }

    @classmethod
    def apply_settings(cls, settings: Mapping[str, Any]) -> None:
        tf.config.experimental.enable_tensor_float_32_execution(settings["tf32"])
        tf.config.run_functions_eagerly(settings["eager"])

    def start(self, function: Callable, call: Call, arguments: dict[str, Any] | None = None) -> Started:
        with tf.device(self._device):
            tensors = _tensors(call)
            leaves = {name: tensors[name] for name in call.differentiable}
            with tf.GradientTape() as tape:
                tape.watch(leaves)
                parts = _apply(function, call, tensors)

        def backward(cotangents: Cotangents) -> dict[str, Any]:
            with tf.device(self._device):
                return _gradients(tape, parts, leaves, cotangents) if leaves else {}

        return Started(tensors, parts, backward)

    def other_modes(self, function: Callable, call: Call) -> Mapping[str, Callable[[], Pullback]]:
        def in_graph() -> Pullback:
            with tf.device(self._device):
                tensors = _tensors(call)
                try:
                    traced = tf.function(
                        partial(_apply, function, call), autograph=False
                    ).get_concrete_function(tensors)
                except Exception as error:
                    raise Unaffordable("the function in tf.function, where it raises") from error
                return Pullback([np.asarray(part) for part in traced(tensors)], {})

        return {"in tf.function": in_graph}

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

            gradients = _for_each_row(backward, stacks, count_rows(cotangents), leaves)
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


def _for_each_row(backward: Callable, stacks: dict, count: int, leaves: dict) -> dict[str, np.ndarray]:
    """The plain backward of each row of `stacks`. Many rows go through one loop in a graph."""
    if count > _MOST_EAGER_ROWS:
        types = {name: leaf.dtype for name, leaf in leaves.items()}
        loop = tf.function(lambda: tf.map_fn(backward, stacks, fn_output_signature=types), autograph=False)
        # A custom gradient need not be traceable. If it is at fault itself, it will raise again below.
        with suppress(Exception):
            found = loop.get_concrete_function()()  # a plain call would warn of retracing
            return {name: np.asarray(stack) for name, stack in found.items()}
    each = [backward({part: stack[row] for part, stack in stacks.items()}) for row in range(count)]
    return {name: np.stack([np.asarray(row[name]) for row in each]) for name in leaves}


def _tensors(call: Call) -> dict[str, tf.Tensor]:
    return {name: tf.identity(array) for name, array in call.whole_arrays.items()}


def _apply(function: Callable, call: Call, tensors: dict[str, tf.Tensor]) -> list[tf.Tensor]:
    parts = call.apply(function, tensors)
    for part in parts:
        if not tf.is_tensor(part):
            reject_result(part, "TensorFlow")
    return parts


def _gradients(tape: Any, parts: list, leaves: dict[str, Any], cotangents: Cotangents) -> dict[str, Any]:
    heartbeat()
    live = [(part, c) for part, c in zip(parts, cotangents, strict=True) if c is not None]
    found = tape.gradient([part for part, _ in live], leaves, [tf.cast(c, part.dtype) for part, c in live])
    return {name: _or_zeros(found[name], leaf) for name, leaf in leaves.items()}


def _or_zeros(derivative: Any, like: tf.Tensor) -> tf.Tensor:
    # The gradient of a gather comes as slices, which this makes dense.
    return tf.zeros_like(like) if derivative is None else tf.convert_to_tensor(derivative)


ADAPTER = TensorFlowAdapter
