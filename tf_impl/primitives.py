"""Reading and writing planes at a stencil's taps: `pull`, its slopes, and its adjoint `push`.

Planes are `(N, C, S, 1)` or `(N, 1, S, C)`, with space flattened to `S`. Results have the points there, and
the stencil's tensors are `(N or 1, 1, P, 1)`, so that they broadcast against either.

TensorFlow differentiates all of it, so every order and both modes follow, and a SavedModel needs no Python.
"""

import math
from collections.abc import Sequence
from functools import reduce

import tensorflow as tf
from tensorflow import Tensor

from gridtruth.options import FAR_CELLS
from tf_impl.elementwise import keep, select, weigh
from tf_impl.lengths import Length, as_number, require_below, reshape, shape_of, values_of
from tf_impl.stencil import Stencil


def _rows(stencil: Stencil, batch: Length, planes: Length, pixels: Length) -> list[Tensor]:
    """Per tap, `(N, C or 1, P)`: its row in one table of all the planes' pixels."""
    starts = reshape(tf.range(as_number(batch * planes, tf.int64)) * pixels, (batch, planes, 1))
    return [starts + tf.squeeze(offset, -1) for offset in stencil.offsets()]


def read(image: Tensor, stencil: Stencil, dtype: str) -> list[Tensor]:
    """What lies at each tap, as `dtype`."""
    if image.dtype.is_floating:
        image = tf.cast(image, dtype)  # before the gather, so that the gradient's sums are wide too
    batch, planes, pixels, channels = values_of(shape_of(image))
    # The gradient of this reshape makes the gathers' `IndexedSlices` dense, all in one pass.
    table = reshape(image, (batch * planes * pixels, channels))
    return [tf.cast(tf.gather(table, rows), dtype) for rows in _rows(stencil, batch, planes, pixels)]


def blend(pixels: Sequence[Tensor], weights: Sequence[Tensor], stencil: Stencil) -> Tensor:
    """Sums the taps. One of weight 0 reaches the derivative with respect to position, but not the value."""
    if stencil.stacked:
        return stencil.total(map(weigh, pixels, weights))
    # Such a tap gives +0.0, and subtracting that changes no bit, not even of a pixel of -0.0.
    first, *others = map(weigh, pixels, map(tf.negative, weights))
    return reduce(tf.subtract, others, -first)


def extrapolate(pixels: Sequence[Tensor], stencil: Stencil) -> Tensor:
    """Blends linearly, one axis after another, so that a huge weight need not overflow."""

    def along(t: Tensor, first: Tensor, second: Tensor) -> Tensor:
        step = second - first
        steps = (tf.abs(t) > FAR_CELLS) & tf.math.is_finite(step)
        return select(steps, first + t * keep(steps, step), blend([first, second], [1 - t, t], stencil))

    for axis in stencil.axes:
        half = len(pixels) // 2
        pixels = [along(axis.t, *pair) for pair in zip(pixels[:half], pixels[half:], strict=True)]
    return pixels[0]


def or_fill(values: Tensor, live: Tensor, stencil: Stencil, fill: Tensor | None) -> Tensor:
    """`values` where they are `live`. Elsewhere the fill, or NaN if the point is undefined."""
    other = tf.zeros((), values.dtype) if fill is None else fill
    if values.dtype.is_floating:
        other = tf.where(stencil.defined, other, tf.constant(math.nan, values.dtype))
        if stencil.mode == "nearest":
            # The only path from the positions to the result, which makes their gradient 0 and not None.
            other -= keep(~stencil.defined, stencil.axes[0].t)
    return select(live, values, other)


def pull(image: Tensor, stencil: Stencil, fill: Tensor | None, dtype: str) -> Tensor:
    """The image's values at the points, in the type `dtype`, which is that of `fill` too."""
    pixels = read(image, stencil, dtype)
    if stencil.mode == "nearest":
        (values,) = pixels
    elif stencil.extrapolates:
        values = extrapolate(
            _with_fill(pixels, stencil, tf.zeros((), dtype) if fill is None else fill), stencil
        )
    elif not stencil.has_fill:
        values = blend(pixels, stencil.weights(), stencil)
    elif fill is None:
        values = blend(pixels, stencil.pixel_weights(), stencil)  # less work than replacing the pixels
    else:
        values = blend(_with_fill(pixels, stencil, fill), stencil.weights(), stencil)
    return or_fill(values, stencil.live(), stencil, fill)


def _with_fill(pixels: Sequence[Tensor], stencil: Stencil, fill: Tensor) -> list[Tensor]:
    return [
        select(on_pixel, pixel, fill) for on_pixel, pixel in zip(stencil.on_pixels(), pixels, strict=True)
    ]


def slope(pixels: Sequence[Tensor], stencil: Stencil, axis: int) -> Tensor:
    """The derivative along `axis` of the blend of `pixels`. It reads every tap, whatever its weight."""
    total = stencil.total(map(tf.multiply, pixels, stencil.weights(along=axis)))
    if stencil.mode == "nearest":
        return keep(tf.constant(False), total)  # 0 on a NaN pixel too
    level = stencil.axes[axis].level
    return total if level is None else keep(~level, total)


def pull_slopes(image: Tensor, stencil: Stencil, fill: Tensor | None, dtype: str) -> list[Tensor]:
    """Per axis, the derivative of `pull` with respect to the points' own positions."""
    live = stencil.live()
    # A point that is all fill has slope 0, and so has that slope, even if the fill is NaN.
    pixels = _with_fill(
        read(image, stencil, dtype), stencil, tf.zeros((), dtype) if fill is None else keep(live, fill)
    )
    return [keep(live, slope(pixels, stencil, axis)) for axis in range(len(stencil.axes))]


def push(values: Tensor, stencil: Stencil, pixels: Length) -> Tensor:
    """The adjoint of `pull`, for a stacked stencil: planes of that many `pixels`, as one table."""
    batch, planes, _, channels = values_of(shape_of(values))
    (weights,), (rows,) = stencil.pixel_weights(), _rows(stencil, batch, planes, pixels)
    shares, count = weigh(values, weights), batch * planes * pixels
    # TFLite and tf2onnx take only one axis of segments, and TFLite only in 32 bits.
    shares, rows = reshape(shares, (tf.size(rows, tf.int64), channels)), tf.reshape(rows, [-1])
    if not tf.executing_eagerly() and (tf.is_tensor(count) or count < 2**31):
        rule = "splat needs a shape that is known while tracing, for an image of 2**31 pixels or more"
        rows = require_below(tf.cast(rows, tf.int32), count, 2**31, rule)
    return tf.math.unsorted_segment_sum(shares, rows, as_number(count, rows.dtype))
