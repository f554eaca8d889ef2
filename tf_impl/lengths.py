"""Axis lengths that a traced function learns only as it runs, and the checks that must wait for them."""

import re
from collections.abc import Sequence
from math import prod
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow import Tensor

Length: TypeAlias = int | Tensor  # an int64 scalar, if it is a tensor
Shape = tuple[Any, ...]  # of ints and `RuntimeLength`s


class RuntimeLength:
    """It passes the shared shape rules wherever some length would, so they refuse only what must be wrong."""

    def __init__(self, value: Tensor | None) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RuntimeLength) or other != 0

    def __lt__(self, other: int) -> bool:
        return False

    def __repr__(self) -> str:
        return "None"


def shape_of(tensor: Tensor) -> Shape:
    if tensor.shape.is_fully_defined():
        return tuple(tensor.shape)
    # The maximum changes nothing. It hides the lengths from tf2onnx, which would write them as "keep this
    # axis" in a reshape, and then join that with the reshape before it, whose axes are others.
    return _mixed(tensor.shape, tf.maximum(tf.shape(tensor, tf.int64), 0))


def _mixed(known: tf.TensorShape, running: Tensor) -> Shape:
    """The known lengths, and the others out of an int64 vector, which TFLite can slice but not unstack."""
    return tuple(RuntimeLength(running[axis]) if n is None else n for axis, n in enumerate(known))


def as_size(name: str, size: Any, unused: Sequence[int] = ()) -> Any:
    """A size that may be or hold tensors, as the shared rules take it. The `unused` lengths may be None."""
    if isinstance(size, tf.TensorShape) and size.rank is not None:
        size = size.as_list()
    if tf.is_tensor(size) and size.dtype.is_integer and size.shape.rank == 1 and size.shape[0] is not None:
        return _as_lengths(tf.convert_to_tensor(size))
    if not isinstance(size, (tuple, list)):
        return size
    lengths = []
    for axis, length in enumerate(size):
        if length is None and axis not in unused and axis - len(size) not in unused:
            raise TypeError(
                f"{name} must be a tuple of integers; got {tuple(size)}. "
                "For lengths that are not known while tracing, pass tf.shape(...)"
            )
        if tf.is_tensor(length) and length.dtype.is_integer and length.shape.rank == 0:
            (length,) = _as_lengths(tf.stack([length]))
        lengths.append(RuntimeLength(None) if length is None else length)
    return type(size)(lengths) if type(size) in (tuple, list) else tuple(lengths)


def _as_lengths(vector: Tensor) -> Shape:
    if (known := tf.get_static_value(vector)) is not None:
        return tuple(known.tolist())
    vector = vector if vector.dtype == tf.int32 else tf.cast(vector, tf.int64)
    # Shape inference sees through `tf.shape` of a tensor that is partly known. The fill itself never runs.
    return _mixed(tf.fill(vector, False).shape, tf.cast(vector, tf.int64))


def value_of(length: Any) -> Length:
    return length.value if isinstance(length, RuntimeLength) else length


def values_of(shape: Shape) -> list[Length]:
    return [value_of(length) for length in shape]


def count_of(shape: Shape) -> Length:
    return prod(values_of(shape))


def as_vector(lengths: Sequence[Length]) -> Tensor:
    return tf.convert_to_tensor(list(lengths), tf.int64)


def reshape(tensor: Tensor, lengths: Sequence[Length]) -> Tensor:
    return tf.reshape(tensor, as_vector(lengths))


def as_number(length: Length, dtype: tf.DType) -> Tensor:
    return tf.cast(length, dtype) if tf.is_tensor(length) else tf.constant(length, dtype)


def at_least(length: Length, least: int) -> Length:
    return tf.maximum(length, least) if tf.is_tensor(length) else max(length, least)


def quotient(dividend: Length, divisor: Length) -> Length:
    """`dividend // divisor`, for no negative numbers. TFLite has a remainder in int64, but no division."""
    if tf.executing_eagerly() or not (tf.is_tensor(dividend) or tf.is_tensor(divisor)):
        return dividend // divisor
    multiple = dividend - dividend % divisor

    def estimate(number: Tensor) -> Tensor:
        return tf.cast(tf.floor(tf.cast(number, tf.float32) / as_number(divisor, tf.float32) + 0.5), tf.int64)

    # Float32 gives the leading bits, and then the rest, of any quotient below 2**42.
    first = estimate(multiple)
    return first + estimate(multiple - first * divisor)


def require_shape(tensor: Tensor, got: Shape, accepted: Sequence[Shape], rule: str) -> Tensor:
    """`tensor`, once the running function has seen that `got` is one of the `accepted` shapes."""
    candidates = [shape for shape in accepted if shape == got]
    if any(all(_known_equal(a, b) for a, b in zip(got, shape, strict=True)) for shape in candidates):
        return tensor
    lengths = as_vector(values_of(got))
    matches = [tf.reduce_all(lengths == as_vector(values_of(shape))) for shape in candidates]
    return _require(tensor, tf.reduce_any(matches), rule, lengths)


def require_pixels(tensor: Tensor, name: str, size: Shape) -> Tensor:
    """`tensor`, once the running function has seen that no axis of `size` is empty."""
    if not any(isinstance(length, RuntimeLength) for length in size):
        return tensor
    lengths = as_vector(values_of(size))
    rule = f"{name} must have at least one pixel on each spatial axis"
    return _require(tensor, tf.reduce_all(lengths > 0), rule, lengths)


def require_below(tensor: Tensor, length: Length, bound: int, rule: str) -> Tensor:
    """`tensor`, once the running function has seen that an unknown `length` is below the bound."""
    return _require(tensor, length < bound, rule, length) if tf.is_tensor(length) else tensor


def _known_equal(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, int) and isinstance(b, int) and a == b)


def _require(tensor: Tensor, holds: Tensor, rule: str, got: Tensor) -> Tensor:
    assertion = tf.raw_ops.Assert(condition=holds, data=[f"{rule}; got", got], summarize=9)
    # XLA ignores assertions, but not a wrong shape, and its error quotes the op's name.
    with tf.control_dependencies([assertion]):
        empty = tf.zeros(tf.cast(~holds, tf.int32)[None])
        empty = tf.ensure_shape(empty, (0,), name=re.sub(r"\W+", "_", rule))
    with tf.control_dependencies([empty]):
        return tf.identity(tensor)
