"""The one rule, for one point in one channel. Everything else in this package lifts it with `vmap`."""

from functools import reduce
from typing import NamedTuple

import chex
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jax.typing import DTypeLike

from ref_jax.kernels import KERNELS
from ref_jax.padding import fold, period


class Rule(NamedTuple):
    mode: str
    padding: tuple[str, ...]
    margin: tuple[int, ...]  # pixels that the prefilter put before coordinate 0, per axis
    dtype: DTypeLike  # of weights and sums


class Stencil(NamedTuple):
    """The taps of one point. Each array broadcasts to `(K,) * D`, for a kernel of width `K`."""

    indices: tuple[Array, ...]
    weights: Array
    on_fill: Array
    defined: Array  # false where the point's value is NaN


def axis_taps(p: Array, length: int, axis: int, rule: Rule) -> tuple[Array, Array]:
    """The indices, not yet folded, and the weights of the taps along one axis."""
    kernel, padding, margin = KERNELS[rule.mode], rule.padding[axis], rule.margin[axis]
    repeat = period(padding, length)
    if padding == "extrapolate" and length > 1:
        whole = jnp.clip(jnp.floor(p), 0, length - 2)
    elif repeat is None:
        # Far from the image nothing changes any more, so an infinite position can stop there.
        low, high = -margin - kernel.width, length + kernel.width
        p = jnp.where(p < low, low, jnp.where(p > high, high, p))
        whole = jnp.floor(p)
    else:
        whole = jnp.floor(p)
    t = (p - whole).astype(rule.dtype)
    cell = (whole if repeat is None else jnp.fmod(whole, repeat)).astype(int) + margin
    if kernel.width % 2:
        # floor(p + 0.5), without the rounding of that sum.
        cell, t = cell + (t >= 0.5), jnp.where(t >= 0.5, t - 0.5, t + 0.5)
    return cell - (kernel.width - 1) // 2 + jnp.arange(kernel.width), jnp.stack(kernel.weights(t))


def stencil(size: tuple[int, ...], point: Array, rule: Rule) -> Stencil:
    chex.assert_shape(point, (len(size),))
    allows_infinity = jnp.array([padding in ("zeros", "border") for padding in rule.padding])
    defined = jnp.all(jnp.isfinite(point) | (jnp.isinf(point) & allows_infinity))
    point = jnp.where(defined, point, 0)

    indices, weights, on_fill = [], [], []
    for axis, (length, padding) in enumerate(zip(size, rule.padding, strict=True)):
        index, weight = axis_taps(point[axis], length, axis, rule)
        along_axis = [-1 if other == axis else 1 for other in range(len(size))]
        index = index.reshape(along_axis)
        indices.append(fold(index, length, padding))
        weights.append(weight.reshape(along_axis))
        on_fill.append((padding == "zeros") & ((index < 0) | (index >= length)))
    return Stencil(tuple(indices), reduce(jnp.multiply, weights), reduce(jnp.logical_or, on_fill), defined)


def blend(weights: Array, values: Array) -> Array:
    """`sum(weights * values)`, where a tap of weight 0 reaches the derivative but not the value."""
    chex.assert_equal_shape([weights, values])
    idle = weights == 0
    spoiled = idle & ~jnp.isfinite(values)
    terms = weights * jnp.where(spoiled, 0, values)
    # -0.0 with the term's own derivative: the one number whose addition keeps every bit, even of -0.0.
    terms = jnp.where(idle, -(stop_gradient(terms) - terms), terms)
    for _ in range(terms.ndim):
        terms = reduce(jnp.add, terms)
    # The root of those zero weights is 0 with no finite slope, which is what a spoiled tap contributes.
    root = jnp.sqrt(jnp.where(spoiled.any(), jnp.sum(weights, where=spoiled), 1))
    return jnp.where(spoiled.any(), terms - root, terms)


def sample_point(image: Array, point: Array, fill: Array, mask: Array | None, rule: Rule) -> Array:
    """The value of a one-channel `image` at `point`, in the type of `fill`."""
    chex.assert_rank([image, fill], [len(point), 0])
    indices, weights, on_fill, defined = stencil(image.shape, point, rule)
    pixels = image[indices].astype(fill.dtype)
    shares = ~on_fill if mask is None else jnp.where(on_fill, 0, mask[indices])

    if rule.mode == "nearest":
        value = jnp.where(shares != 0, pixels, fill).reshape(())
    elif mask is None:
        value = jnp.where(on_fill.all(), fill, blend(weights, jnp.where(on_fill, fill, pixels)))
    else:
        shares = jnp.where(shares != 0, shares, 0).astype(rule.dtype)
        total = blend(weights, shares * jnp.where(shares != 0, pixels, 0))
        divisor = jnp.sum(weights * shares)
        value = jnp.where(divisor != 0, total / jnp.where(divisor != 0, divisor, 1), fill)
    return jnp.where(defined, value, jnp.nan if jnp.issubdtype(fill.dtype, jnp.floating) else fill)


def point_taps(size: tuple[int, ...], point: Array, rule: Rule) -> tuple[Array, Array]:
    """Indices `(T, D)` and weights `(T,)`: the derivative of `sample_point` by the image."""
    indices, weights, on_fill, defined = stencil(size, point, rule)
    indices_per_tap = jnp.stack(jnp.broadcast_arrays(*indices), axis=-1).reshape(-1, len(size))
    return indices_per_tap, jnp.where(defined & ~on_fill, weights, 0).ravel()
