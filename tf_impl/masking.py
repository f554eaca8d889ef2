"""Sampling that leaves masked pixels out: `sum(w * m * v) / sum(w * m)`. A mask is planes of one channel."""

import tensorflow as tf
from tensorflow import Tensor

from tf_impl.primitives import Points, blend, or_fill, read, slope
from tf_impl.stencil import keep


def masked_pull(image: Tensor, points: Points, fill: Tensor | None, mask: Tensor, dtype: str) -> Tensor:
    if points.stencil.mode == "nearest":
        covered = tf.squeeze(read(mask, points, "bool"), 0) & points.spread(points.stencil.live())
        return or_fill(tf.squeeze(read(image, points, dtype), 0), covered, points, fill)
    values, _, covered = _normalized(*_read(image, points, mask, dtype), points)
    return or_fill(values, covered, points, fill)


def masked_slopes(image: Tensor, points: Points, mask: Tensor, dtype: str) -> list[Tensor]:
    """Per axis, the derivative of `masked_pull` by the points' own positions: the quotient rule."""
    weighted, shares = _read(image, points, mask, dtype)
    values, divisor, covered = _normalized(weighted, shares, points)
    differences = weighted - values * shares
    return [
        keep(covered, slope(differences, points, axis) / divisor) for axis in range(len(points.stencil.axes))
    ]


def _read(image: Tensor, points: Points, mask: Tensor, dtype: str) -> tuple[Tensor, Tensor]:
    """`m * v` and `m` at each tap. Where `m` is 0 or the tap is on the fill, neither has a gradient."""
    stencil, shares = points.stencil, read(mask, points, dtype)
    on_fill = stencil.on_fill()
    counted = (shares != 0) & points.spread(
        stencil.defined if on_fill is None else stencil.defined & ~on_fill
    )
    shares = keep(counted, shares)
    return keep(counted, read(image, points, dtype)) * shares, shares


def _normalized(weighted: Tensor, shares: Tensor, points: Points) -> tuple[Tensor, Tensor, Tensor]:
    """The quotient, its divisor, and where that is not 0. Elsewhere the divisor is replaced by 1."""
    weights = points.spread(points.stencil.weights())
    divisor = blend(shares, weights)
    covered = divisor != 0
    divisor = tf.where(covered, divisor, tf.ones((), divisor.dtype))
    return blend(weighted, weights) / divisor, divisor, covered
