"""The banded matrix that resizes one axis, in ops, since the lengths may be unknown while tracing."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf
from tensorflow import Tensor

from gridtruth.resizing import FIXED_POINT_PLACES, TORCH_SMALL_RESULT, Rule, step_of
from tf_impl.elementwise import clip_index
from tf_impl.lengths import Length, as_number, at_least, quotient

_RADII = {"cubic": 2, "catmull_rom": 2, "lanczos3": 3, "lanczos4": 4, "lanczos5": 5}


class Band(NamedTuple):
    """Both are `(m, taps)`."""

    pixels: Tensor
    weights: Tensor


def band(rule: Rule, axis: int, length: Length, size: Sequence[Length], dtype: tf.DType) -> Band:
    """From `length` pixels to `size[axis]`."""
    # An empty axis is refused by an assertion, which a division by 0 here must not forestall.
    length, size = at_least(length, 1), [at_least(other, 1) for other in size]
    n, m = as_number(length, tf.int64), as_number(size[axis], tf.int64)
    index, one = tf.expand_dims(tf.range(m), 1), tf.ones((), tf.int64)
    source, target = step_of(rule.scale[axis]) if rule.scale else (length, size[axis])
    if rule.align == "torch_corners":
        source, target = source - 1, at_least(target - 1, 1)
    reach = _RADII.get(rule.mode, 1)
    if rule.mode in ("area", "mean"):
        reach = quotient(source, 2 * target) + 2
    elif rule.antialias:
        reach = at_least(quotient(reach * source + target - 1, target), reach)

    # The result has `target` pixels for every `source` pixels of the image.
    source, target = as_number(source, tf.int64), as_number(target, tf.int64)
    if rule.align == "torch_corners":
        source *= tf.minimum(m - 1, 1)
    if rule.keeps_equal and rule.scale:
        source, target = tf.where(n == m, one, source), tf.where(n == m, one, target)
    if rule.align == "corners":
        numerator, denominator = index * (n - 1), tf.maximum(m - 1, 1)
    elif rule.align == "asymmetric":
        numerator, denominator = index * source, target
    else:
        numerator, denominator = (2 * index + 1) * source - target, 2 * target
    # No position is below -1, so this divides no negative number.
    cell = quotient(numerator + denominator, denominator) - 1
    remainder = numerator - cell * denominator

    padding = rule.padding[axis]
    if rule.mode == "nearest":
        if rule.rounding.startswith("torch"):
            cell = _torch_nearest(rule, axis, index, n, size)
        elif rule.rounding != "floor":
            cell += tf.cast(2 * remainder + int(rule.rounding == "half_up") > denominator, tf.int64)
        weights = (
            tf.cast((cell >= 0) & (cell < n), dtype) if padding == "zeros" else tf.ones_like(cell, dtype)
        )
        return Band(_fold(cell, n, padding), weights)

    offsets = tf.range(as_number(1 - reach, tf.int64), as_number(reach + 1, tf.int64))
    taps, distance = cell + offsets, tf.abs(tf.cast(offsets * denominator - remainder, dtype))
    pixel, source, target = (tf.cast(term, dtype) for term in (denominator, source, target))
    if rule.mode in ("area", "mean"):
        window = pixel * source
        overlap = tf.minimum((2 * distance + pixel) * target, window) - tf.maximum(
            (2 * distance - pixel) * target, -window
        )
        weights = tf.maximum(overlap, 0) if rule.mode == "area" else tf.cast(overlap > 0, dtype)
    elif rule.antialias:
        weights = _kernel(rule.mode, distance * target / (pixel * tf.maximum(source, target)))
    else:
        weights = _kernel(rule.mode, distance / pixel)

    kept = (
        weights * tf.cast((taps >= 0) & (taps < n), dtype) if padding in ("zeros", "renormalize") else weights
    )
    total = tf.reduce_sum(weights if padding == "zeros" else kept, 1, keepdims=True)
    matrix = Band(_fold(taps, n, padding), kept / tf.where(total == 0, tf.ones_like(total), total))
    return _fixed_point(matrix, rule) if rule.fixed_point else matrix


def _kernel(mode: str, distance: Tensor) -> Tensor:
    if mode == "linear":
        return tf.maximum(1 - distance, 0)
    radius = _RADII[mode]
    d = tf.minimum(distance, radius)
    if mode.startswith("lanczos"):
        angle = math.pi * tf.maximum(d, 1e-10)
        lobes = radius * tf.sin(angle) * tf.sin(angle / radius) / (angle * angle)
        return tf.where(d == tf.floor(d), tf.cast(d == 0, d.dtype), lobes)
    a = -0.75 if mode == "cubic" else -0.5
    return (d - 1) * tf.where(d < 1, ((a + 2) * d - 1) * d - 1, a * (d - 2) * (d - 2))


def _fold(taps: Tensor, n: Tensor, padding: str) -> Tensor:
    if padding == "wrap":
        return tf.where(taps < 0, n - 1 - (-1 - taps) % n, tf.maximum(taps, 0) % n)
    if padding == "reflect":
        turned = tf.maximum(taps, -1 - taps) % (2 * n)
        return tf.minimum(turned, 2 * n - 1 - turned)
    if padding == "mirror":
        period = tf.maximum(2 * n - 2, 1)
        turned = tf.maximum(taps, -taps) % period
        return tf.minimum(turned, period - turned)
    return clip_index(taps, n - 1)


def _torch_nearest(rule: Rule, axis: int, index: Tensor, n: Tensor, size: Sequence[Length]) -> Tensor:
    """The pixel that PyTorch picks on a CPU, where each of its kernels rounds in its own way."""
    m, is_centred = as_number(size[axis], tf.int64), rule.align == "half_pixel"

    def factors(dtype: tf.DType) -> tuple[Tensor, Tensor]:
        step = (
            tf.constant(1 / rule.scale[axis], dtype) if rule.scale else tf.cast(n, dtype) / tf.cast(m, dtype)
        )
        return tf.cast(index, dtype) + (0.5 if is_centred else 0), step

    centre, step = factors(tf.float32)
    general = product = centre * step
    if rule.rounding == "torch_float64":
        general = tf.cast(tf.multiply(*factors(tf.float64)), tf.float32)
    elif is_centred:
        # PyTorch takes 0.5 off in a fused multiply-add, and adds it again. That matters only for a product
        # just
        # below 1, which is exact in two parts once the step is split.
        high = tf.floor(step * 2**16) / 2**16
        general = tf.where(product < 1, ((centre * high - 0.5) + centre * (step - high)) + 0.5, product)
    general, small = tf.cast(general, tf.int64), tf.cast(product, tf.int64)
    if len(size) != 2:
        return general
    if not is_centred:
        small = tf.where(m == n, index, tf.where(m == 2 * n, quotient(index, 2), small))
    return tf.where(as_number(size[0] + size[1], tf.int64) <= TORCH_SMALL_RESULT, small, general)


def _fixed_point(band: Band, rule: Rule) -> Band:
    """Rounds the weights as PyTorch does for uint8: to as many binary places as leave the largest 15 bits."""
    pixels, weights = band
    if not rule.antialias and rule.mode != "mean":
        # The taps that read the same edge pixel count as one.
        shared = tf.reduce_sum(
            tf.cast(tf.expand_dims(pixels, 1) == tf.expand_dims(pixels, 2), weights.dtype)
            * tf.expand_dims(weights, 1),
            2,
        )
        weights = shared * tf.cast(pixels != tf.concat([pixels[:, :1] - 1, pixels[:, :-1]], 1), weights.dtype)
    ones = tf.constant([2.0**places for places in range(FIXED_POINT_PLACES + 1)], weights.dtype)
    one = tf.reduce_max(ones * tf.cast(tf.reduce_max(weights) * ones + 0.5 < 2**15, weights.dtype))
    return Band(pixels, tf.sign(weights) * tf.floor(tf.abs(weights) * one + 0.5) / one)
