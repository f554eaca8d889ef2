"""Operations on elements, in forms that keep their meaning through the TFLite converter and tf2onnx."""

import math
from collections.abc import Callable

import tensorflow as tf
from tensorflow import Tensor

from tf_impl.lengths import Length


def select(condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """Works as `tf.where` does.

    tf2onnx turns a select into two products and a sum, which lets through a NaN or an infinity that was not
    chosen. It leaves one alone if it has a constant NaN, or if its condition is a test for NaN.
    """
    if chosen.dtype.is_floating and not tf.executing_eagerly():
        condition = tf.math.is_nan(tf.where(condition, math.nan, 0.0))
    return tf.where(condition, chosen, other)


def keep(condition: Tensor, tensor: Tensor) -> Tensor:
    """`tensor`, and 0 where `condition` is false. Unlike a product, this also stops a NaN, in both passes."""
    return select(condition, tensor, tf.zeros((), tensor.dtype))


def weigh(pixels: Tensor, weights: Tensor) -> Tensor:
    """Works as `tf.math.multiply_no_nan` does, which ONNX lacks: a weight of 0 gives 0 for any pixel."""
    if tf.executing_eagerly():
        return tf.math.multiply_no_nan(pixels, weights)
    return _weigh_in_a_graph(pixels, weights)


@tf.custom_gradient
def _weigh_in_a_graph(pixels: Tensor, weights: Tensor) -> tuple[Tensor, Callable]:
    """The select's own derivative would be 0 at a weight of 0, where the slope must read the pixel."""

    def gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
        of_pixels = tf.math.multiply_no_nan(upstream, weights)
        return _sum_to(of_pixels, pixels), _sum_to(tf.math.multiply_no_nan(pixels, upstream), weights)

    return keep(tf.not_equal(weights, 0), pixels * weights), gradients


def _sum_to(gradient: Tensor, operand: Tensor) -> Tensor:
    """Undoes broadcasting."""
    if operand.shape.is_fully_defined() and operand.shape == gradient.shape:
        return gradient
    axes, _ = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(operand), s1=tf.shape(gradient))
    return tf.ensure_shape(tf.reshape(tf.reduce_sum(gradient, axes), tf.shape(operand)), operand.shape)


def sign(positive: Tensor, dtype: tf.DType) -> Tensor:
    return 2 * tf.cast(positive, dtype) - 1


def fmod(x: Tensor, divisor: Tensor | float) -> Tensor:
    """The remainder with the sign of `x`, which unlike TensorFlow's own is exact for negative `x`."""
    signs = sign(x >= 0, x.dtype)
    return signs * (signs * x % divisor)


def clip_index(index: Tensor, last: Length) -> Tensor:
    """Clips to `[0, last]`. TFLite takes the bounds 0 and 1 or 6 for a ReLU, and has none for integers."""
    if tf.is_tensor(last) or last in (1, 6):
        return tf.maximum(tf.minimum(index + 1, last + 1), 1) - 1
    return tf.maximum(tf.minimum(index, last), 0)
