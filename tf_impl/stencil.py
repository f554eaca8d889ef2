"""From positions to taps. Every index is clipped or folded as an integer, so none can leave the image."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import tensorflow as tf
from tensorflow import Tensor

from gridtruth.options import PERIODIC
from tf_impl.kernels import KERNELS
from tf_impl.lengths import Length, as_number, at_least

_FAR = 2.0**62  # beyond every axis, and within int64


class AxisTaps(NamedTuple):
    """The `K` taps of `M` points along one axis."""

    length: Length
    indices: Tensor  # (K, M), always legal
    t: Tensor  # (M): the position within the cell
    on_fill: Tensor | None  # (K, M); None if the padding has no fill
    level: Tensor | None  # (M): true where the image no longer changes along this axis


class Stencil(NamedTuple):
    """The `T` taps of `M` points: every combination of one per axis, in row-major order."""

    mode: str
    axes: list[AxisTaps]
    defined: Tensor  # (M): false where the value is NaN
    outside: Tensor | None  # (M): true where the value is the fill itself

    def offsets(self) -> Tensor:
        """`(T, M)`: each tap's index into the flattened image."""
        offsets = self.axes[0].indices
        for axis in self.axes[1:]:
            offsets = _combine(tf.add, offsets * axis.length, axis.indices)
        return offsets

    def indices(self) -> list[Tensor]:
        """Per axis, each tap's index `(T, M)` along it."""
        return [
            _outer(
                tf.add, [axis.indices if axis is own else tf.zeros_like(axis.indices) for axis in self.axes]
            )
            for own in self.axes
        ]

    def weights(self, by: int | None = None) -> Tensor:
        """`(T, M)`: the weights, or their slopes along the axis `by`."""
        kernel = KERNELS[self.mode]
        factors = [(kernel.slopes if i == by else kernel.weights)(axis.t) for i, axis in enumerate(self.axes)]
        return _outer(tf.multiply, [tf.stack(factor) for factor in factors])

    def on_fill(self) -> Tensor | None:
        """`(T, M)`, or None if no axis has a fill."""
        if all(axis.on_fill is None for axis in self.axes):
            return None
        flags = [tf.zeros_like(a.indices, tf.bool) if a.on_fill is None else a.on_fill for a in self.axes]
        return _outer(tf.logical_or, flags)

    def pixel_weights(self) -> Tensor:
        """`(T, M)`: the derivative by the pixels, which is 0 on the fill and for an undefined point."""
        on_fill = self.on_fill()
        return keep(self.defined if on_fill is None else self.defined & ~on_fill, self.weights())

    def live(self) -> Tensor:
        """`(M)`: true where the value comes from the taps."""
        return self.defined if self.outside is None else self.defined & ~self.outside


def keep(condition: Tensor, tensor: Tensor) -> Tensor:
    """`tensor`, and 0 where `condition` is false. Unlike a product, this also stops a NaN, in both passes."""
    return tf.where(condition, tensor, tf.zeros((), tensor.dtype))


def _combine(join: Callable, first: Tensor, second: Tensor) -> Tensor:
    return tf.reshape(join(first[:, None], second), (first.shape[0] * second.shape[0], -1))


def _outer(join: Callable, per_axis: Sequence[Tensor]) -> Tensor:
    return reduce(lambda first, second: _combine(join, first, second), per_axis)


def period(padding: str, length: Length) -> Length:
    return (
        length if padding == "wrap" else 2 * length if padding == "reflect" else at_least(2 * length - 2, 1)
    )


def fold_index(index: Tensor, length: Length, padding: str) -> Tensor:
    if padding not in PERIODIC:
        return _clip(index, length - 1)
    repeat = period(padding, length)
    index = index % repeat
    return index if padding == "wrap" else tf.minimum(index, (repeat - int(padding == "reflect")) - index)


def _clip(index: Tensor, last: Length) -> Tensor:
    return tf.maximum(tf.minimum(index, last), 0)


def _whole(p: Tensor, mode: str, ties_to_even: bool) -> Tensor:
    """The pixel at which the cell of `p` starts, or under `nearest` the one around which it lies."""
    p = tf.stop_gradient(p)
    if mode == "nearest" and ties_to_even:
        return tf.math.rint(p)
    whole = tf.floor(p)
    # floor(p + 0.5), without the rounding of that sum.
    return whole + tf.cast(p - whole >= 0.5, p.dtype) if mode == "nearest" else whole


def axis_taps(p: Tensor, length: Length, mode: str, padding: str, ties_to_even: bool, dtype: str) -> AxisTaps:
    width, whole = KERNELS[mode].width, _whole(p, mode, ties_to_even)
    before, level = (width - 1) // 2, None
    if padding in PERIODIC:
        # The remainder is exact, and float64 holds any period.
        repeat = as_number(period(padding, length), tf.float64)
        cell, t = tf.cast(tf.cast(whole, tf.float64) % repeat, tf.int64), p - whole
    else:
        cell = tf.cast(tf.maximum(tf.minimum(whole, _FAR), -_FAR), tf.int64)
        if padding == "extrapolate":
            cell = _clip(cell, length - 2)
            whole, level = tf.cast(cell, p.dtype), tf.fill(tf.shape(p), as_number(length, tf.int64) < 2)
        elif padding == "zeros":
            level = (cell < before + 1 - width) | (cell >= length + before)  # every tap is on the fill
        else:
            level = (cell < -width) | (cell >= length + width)
        t = keep(~level, p - whole)
    indices = cell + tf.constant([[k - before] for k in range(width)], tf.int64)
    folded = fold_index(indices, length, padding)
    return AxisTaps(
        length, folded, tf.cast(t, dtype), folded != indices if padding == "zeros" else None, level
    )


def stencil(
    size: Sequence[Length],
    points: Sequence[Tensor],
    mode: str,
    paddings: Sequence[str],
    dtype: str,
    ties_to_even: bool = False,
) -> Stencil:
    """`points` holds one vector `(M)` of pixel positions per axis. Weights are of type `dtype`."""
    defined = reduce(
        tf.logical_and,
        [
            ~tf.math.is_nan(p) if padding in ("zeros", "border") else tf.math.is_finite(p)
            for p, padding in zip(points, paddings, strict=True)
        ],
    )
    axes = [
        axis_taps(keep(defined, p), length, mode, padding, ties_to_even, dtype)
        for p, length, padding in zip(points, size, paddings, strict=True)
    ]
    beyond = [axis.level for axis in axes if axis.on_fill is not None]
    return Stencil(mode, axes, defined, reduce(tf.logical_or, beyond) if beyond else None)
