"""From positions to taps. Every index is clipped or folded as an integer, so none can leave the image."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import tensorflow as tf
from tensorflow import Tensor

from gridtruth.options import PERIODIC
from tf_impl.elementwise import clip_index, fmod, keep
from tf_impl.kernels import KERNELS
from tf_impl.lengths import Length, as_number, at_least, reshape, shape_of, values_of

_FAR = 2.0**62  # beyond every axis, and within int64
_PERIODS_THAT_FIT = 2.0**27  # in int64, for an axis of up to 2**35 pixels


class AxisTaps(NamedTuple):
    """The taps along one axis. Each tensor has the shape of the points."""

    length: Length
    indices: list[Tensor]  # always legal
    t: Tensor  # the position within the cell
    in_image: list[Tensor] | None  # false for a tap on the fill; None if the padding has no fill
    level: Tensor | None  # true where the image no longer changes along this axis


class Stencil(NamedTuple):
    """Every combination of one tap per axis, in row-major order.

    A narrow kernel's taps are separate tensors in a list, which XLA fuses into one loop. A wide one has too
    many to compile like that, so they are `stacked`: the list holds one tensor, with the taps as first axis.
    """

    mode: str
    axes: list[AxisTaps]
    stacked: bool
    defined: Tensor  # false where the value is NaN
    outside: Tensor | None  # true where the value is the fill itself
    extrapolates: bool

    @property
    def has_fill(self) -> bool:
        return any(axis.in_image is not None for axis in self.axes)

    def live(self) -> Tensor:
        """True where the value comes from the taps."""
        return self.defined if self.outside is None else self.defined & ~self.outside

    def combine(self, join: Callable[..., Tensor], per_axis: Sequence[list[Tensor]]) -> list[Tensor]:
        """Joins each tap of each axis with each of the others'."""
        if not self.stacked:
            return reduce(lambda joined, along: [join(a, b) for a in joined for b in along], per_axis)
        joined, *others = map(tf.stack, per_axis)
        for along in others:
            count, *points = values_of(shape_of(along))
            joined = reshape(join(tf.expand_dims(joined, 1), along), (joined.shape[0] * count, *points))
        return [joined]

    def total(self, terms: Iterable[Tensor]) -> Tensor:
        """The sum over the taps."""
        total = reduce(tf.add, terms)
        return tf.reduce_sum(total, axis=0) if self.stacked else total

    def offsets(self) -> list[Tensor]:
        """Each tap's index into the flattened image."""
        steps, stride = [self.axes[-1].indices], self.axes[-1].length
        for axis in self.axes[-2::-1]:
            steps.insert(0, [index * stride for index in axis.indices])
            stride = stride * axis.length
        return self.combine(tf.add, steps)

    def indices(self, axis: int) -> list[Tensor]:
        """Each tap's index along one axis."""
        zeros = [tf.zeros_like(self.axes[axis].indices[0])] * KERNELS[self.mode].width
        return self.combine(tf.add, [a.indices if i == axis else zeros for i, a in enumerate(self.axes)])

    def weights(self, along: int | None = None) -> list[Tensor]:
        """The weights, or their slopes along one axis."""
        kernel = KERNELS[self.mode]
        factors = [
            (kernel.slopes if i == along else kernel.weights)(axis.t) for i, axis in enumerate(self.axes)
        ]
        return self.combine(tf.multiply, factors)

    def on_pixels(self) -> list[Tensor]:
        """False for a tap on the fill, and for every tap of an undefined point."""
        first, *others = [axis.in_image or [self.defined] * len(axis.indices) for axis in self.axes]
        return self.combine(tf.logical_and, [[flag & self.defined for flag in first], *others])

    def pixel_weights(self) -> list[Tensor]:
        """The derivative with respect to the pixels."""
        # Weights are finite, so a plain select is safe in any converter, and it is quicker than `keep`.
        pairs = zip(self.on_pixels(), self.weights(), strict=True)
        return [tf.where(on_pixel, weight, tf.zeros((), weight.dtype)) for on_pixel, weight in pairs]


def period(padding: str, length: Length) -> Length:
    return (
        length if padding == "wrap" else 2 * length if padding == "reflect" else at_least(2 * length - 2, 1)
    )


def fold_index(index: Tensor, length: Length, padding: str) -> Tensor:
    """Under a periodic padding `index` must not be negative, as tf2onnx's remainder would be too."""
    if padding not in PERIODIC:
        return clip_index(index, length - 1)
    repeat = period(padding, length)
    index = index % repeat
    return index if padding == "wrap" else tf.minimum(index, (repeat - int(padding == "reflect")) - index)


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
    before, level, origin = (width - 1) // 2, None, 0
    if padding in PERIODIC:
        # The first remainder only makes a huge position fit an integer: TFLite has no float64 for a period.
        repeat = period(padding, length)
        cell = tf.cast(fmod(whole, as_number(repeat, p.dtype) * _PERIODS_THAT_FIT), tf.int64) % repeat
        t, origin = p - whole, 2 * repeat
    else:
        cell = tf.cast(tf.maximum(tf.minimum(whole, _FAR), -_FAR), tf.int64)
        if padding == "extrapolate":
            cell = clip_index(cell, length - 2)
            whole, level = tf.cast(cell, p.dtype), tf.fill(tf.shape(p), as_number(length, tf.int64) < 2)
        elif padding == "zeros":
            level = (cell < before + 1 - width) | (cell >= length + before)  # every tap is on the fill
        else:
            level = (cell < -width) | (cell >= length + width)
        t = keep(~level, p - whole)
    indices = [
        cell + (origin + k - before) if k != before or padding in PERIODIC else cell for k in range(width)
    ]
    folded = [fold_index(index, length, padding) for index in indices]
    in_image = list(map(tf.equal, folded, indices)) if padding == "zeros" else None
    return AxisTaps(length=length, indices=folded, t=tf.cast(t, dtype), in_image=in_image, level=level)


def stencil(
    size: Sequence[Length],
    points: Sequence[Tensor],
    mode: str,
    paddings: Sequence[str],
    dtype: str,
    *,
    ties_to_even: bool = False,
    stacked: bool = False,
) -> Stencil:
    """`points` holds the positions along each axis, in pixels. Weights are of type `dtype`."""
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
    beyond = [axis.level for axis in axes if axis.in_image is not None]
    return Stencil(
        mode=mode,
        axes=axes,
        stacked=stacked or KERNELS[mode].width > 2,
        defined=defined,
        outside=reduce(tf.logical_or, beyond) if beyond else None,
        extrapolates="extrapolate" in paddings,
    )
