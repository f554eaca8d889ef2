"""Reading and writing planes at a stencil's taps: `pull`, its slopes, and its adjoint `push`.

Planes are `(N, C, S, 1)` or `(N, 1, S, C)`, with space flattened to `S`; results have the points there.
TensorFlow differentiates all of it, so every order and both modes follow, and a SavedModel needs no Python.
"""

import math
from functools import reduce
from typing import NamedTuple

import tensorflow as tf
from tensorflow import Tensor

from tf_impl.lengths import Length, as_number, reshape, shape_of, values_of
from tf_impl.stencil import Stencil, keep


class Points(NamedTuple):
    """A stencil, and how its points divide among the batch."""

    stencil: Stencil
    batch: Length  # N or 1
    per_item: Length

    def spread(self, tensor: Tensor) -> Tensor:
        """Something per point `(M)` or per tap `(T, M)`, shaped to broadcast against results."""
        return reshape(tensor, (*tensor.shape[:-1], self.batch, 1, self.per_item, 1))

    def rows(self, batch: Length, planes: Length, pixels: Length) -> Tensor:
        """`(T, N, C or 1, P)`: each tap's row in a table of all the planes' pixels."""
        offsets = self.stencil.offsets()
        starts = tf.range(as_number(batch * planes, tf.int64)) * pixels
        return reshape(offsets, (offsets.shape[0], self.batch, 1, self.per_item)) + reshape(
            starts, (batch, planes, 1)
        )


def read(image: Tensor, points: Points, dtype: str) -> Tensor:
    """What lies at each tap, as `dtype`, along a new first axis."""
    if image.dtype.is_floating:
        image = tf.cast(image, dtype)  # before the gather, so that the gradient's sums are wide too
    batch, planes, pixels, channels = values_of(shape_of(image))
    # The gradient of this reshape makes the gather's `IndexedSlices` dense.
    table = reshape(image, (batch * planes * pixels, channels))
    return tf.cast(tf.gather(table, points.rows(batch, planes, pixels)), dtype)


def blend(pixels: Tensor, weights: Tensor) -> Tensor:
    """The sum over taps, where one of weight 0 reaches the derivative by position but not the value."""
    # A tap that is left out gives +0.0, and subtracting that changes no bit, not even of a pixel of -0.0.
    first, *others = tf.unstack(tf.math.multiply_no_nan(pixels, -weights))
    return reduce(tf.subtract, others, -first)


def or_fill(values: Tensor, live: Tensor, points: Points, fill: Tensor | None) -> Tensor:
    """`values` where they are `live`. Elsewhere the fill, or NaN if the point is undefined."""
    other = tf.zeros((), values.dtype) if fill is None else fill
    if values.dtype.is_floating:
        nan = tf.constant(math.nan, values.dtype)
        if points.stencil.mode == "nearest":
            # The only path from the positions to the result, which makes their gradient 0 and not None.
            nan += points.spread(points.stencil.axes[0].t)
        other = tf.where(points.spread(points.stencil.defined), other, nan)
    return tf.where(live, values, other)


def pull(image: Tensor, points: Points, fill: Tensor | None, dtype: str) -> Tensor:
    """The image's values at the points, in the type `dtype`, which is that of `fill` too."""
    stencil, pixels = points.stencil, read(image, points, dtype)
    if stencil.mode == "nearest":
        values = tf.squeeze(pixels, 0)
    elif fill is None:
        # Dropping weights is less work than replacing each channel's pixels.
        values = blend(pixels, points.spread(stencil.pixel_weights()))
    else:
        values = blend(_with_fill(pixels, points, fill), points.spread(stencil.weights()))
    return or_fill(values, points.spread(stencil.live()), points, fill)


def _with_fill(pixels: Tensor, points: Points, fill: Tensor | None) -> Tensor:
    on_fill = points.stencil.on_fill()
    if on_fill is None:
        return pixels
    return tf.where(points.spread(on_fill), tf.zeros((), pixels.dtype) if fill is None else fill, pixels)


def slope(pixels: Tensor, points: Points, axis: int) -> Tensor:
    """The derivative along `axis` of the blend of `pixels`. It reads every tap, whatever its weight."""
    stencil = points.stencil
    total = tf.reduce_sum(pixels * points.spread(stencil.weights(by=axis)), axis=0)
    if stencil.mode == "nearest":
        return keep(tf.constant(False), total)  # 0 on a NaN pixel too
    level = stencil.axes[axis].level
    return total if level is None else keep(points.spread(~level), total)


def pull_slopes(image: Tensor, points: Points, fill: Tensor | None, dtype: str) -> list[Tensor]:
    """Per axis, the derivative of `pull` by the points' own positions."""
    pixels = _with_fill(read(image, points, dtype), points, fill)
    live = points.spread(points.stencil.live())
    pixels = keep(live, pixels)
    return [keep(live, slope(pixels, points, axis)) for axis in range(len(points.stencil.axes))]


def push(values: Tensor, points: Points, pixels: Length) -> Tensor:
    """The adjoint of `pull`: planes of that many `pixels`, as one table with a row for each."""
    batch, planes, _, _ = values_of(shape_of(values))
    shares = tf.math.multiply_no_nan(values, points.spread(points.stencil.pixel_weights()))
    count = as_number(batch * planes * pixels, tf.int64)
    return tf.math.unsorted_segment_sum(shares, points.rows(batch, planes, pixels), count)
