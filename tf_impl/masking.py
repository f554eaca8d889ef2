"""Sampling that leaves masked pixels out: `sum(w * m * v) / sum(w * m)`. A mask is planes of one channel."""

import tensorflow as tf
from tensorflow import Tensor

from tf_impl.elementwise import keep
from tf_impl.primitives import blend, or_fill, read, slope
from tf_impl.stencil import Stencil


def masked_pull(image: Tensor, stencil: Stencil, fill: Tensor | None, mask: Tensor, dtype: str) -> Tensor:
    if stencil.mode == "nearest":
        (values,), (covered,) = read(image, stencil, dtype), read(mask, stencil, "bool")
        return or_fill(values, covered & stencil.live(), stencil, fill)
    values, _, covered = _normalized(*_read(image, stencil, mask, dtype), stencil)
    return or_fill(values, covered, stencil, fill)


def masked_slopes(image: Tensor, stencil: Stencil, mask: Tensor, dtype: str) -> list[Tensor]:
    """Per axis, the derivative of `masked_pull` with respect to position, by the quotient rule."""
    weighted, shares = _read(image, stencil, mask, dtype)
    values, divisor, covered = _normalized(weighted, shares, stencil)
    differences = [pixel - values * share for pixel, share in zip(weighted, shares, strict=True)]
    return [keep(covered, slope(differences, stencil, axis) / divisor) for axis in range(len(stencil.axes))]


def _read(image: Tensor, stencil: Stencil, mask: Tensor, dtype: str) -> tuple[list[Tensor], list[Tensor]]:
    """`m * v` and `m` at each tap. Where `m` is 0 or the tap is on the fill, neither has a gradient."""
    weighted, shares = [], []
    taps = zip(read(image, stencil, dtype), read(mask, stencil, dtype), stencil.on_pixels(), strict=True)
    for pixel, share, on_pixel in taps:
        counts = on_pixel & tf.not_equal(share, 0)
        shares.append(keep(counts, share))
        weighted.append(keep(counts, pixel) * shares[-1])
    return weighted, shares


def _normalized(weighted: list[Tensor], shares: list[Tensor], stencil: Stencil) -> tuple[Tensor, ...]:
    """The quotient, its divisor, and where that is not 0. Elsewhere the divisor is replaced by 1."""
    weights = stencil.weights()
    divisor = blend(shares, weights, stencil)
    covered = tf.not_equal(divisor, 0)
    divisor = tf.where(covered, divisor, tf.ones((), divisor.dtype))
    return blend(weighted, weights, stencil) / divisor, divisor, covered
