"""The one rule, for one point in one channel. Everything else in this package lifts it with `vmap`."""

from collections.abc import Iterable
from functools import partial, reduce
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jax.typing import DTypeLike

from ref_jax.kernels import KERNELS
from ref_jax.padding import fold, period
from ref_jax.sharding import gather


class Rule(NamedTuple):
    mode: str
    padding: tuple[str, ...]
    margin: tuple[int, ...]  # pixels that the prefilter put before coordinate 0, per axis
    dtype: DTypeLike  # of weights and sums


class Tap(NamedTuple):
    """One tap as scalars, or several as vectors."""

    indices: tuple[Array, ...]  # always legal
    weight: Array
    on_fill: Array


def axis_taps(p: Array, length: int, axis: int, rule: Rule) -> list[Tap]:
    """The taps along one axis."""
    kernel, padding, margin = KERNELS[rule.mode], rule.padding[axis], rule.margin[axis]
    repeat = period(padding, length)
    if padding == "extrapolate" and length > 1:
        whole = jnp.clip(jnp.floor(p), 0, length - 2)
    elif repeat is None:
        # Far from the image nothing changes any more, so an infinite position can stop there.
        low, high = -margin - kernel.width, length + kernel.width + length // 2**22  # even once rounded
        p = jnp.where(p > high, high, jnp.where(p >= low, p, low))
        whole = jnp.floor(p)
    else:
        whole = jnp.floor(p)
    t = (p - whole).astype(rule.dtype)
    cell = (whole if repeat is None else jnp.fmod(whole, repeat)).astype(int) + margin
    if kernel.width % 2:
        # floor(p + 0.5), without the rounding of that sum.
        cell, t = cell + (t >= 0.5), jnp.where(t >= 0.5, t - 0.5, t + 0.5)
    indices = [cell + (k - (kernel.width - 1) // 2) for k in range(kernel.width)]
    return [
        Tap((fold(i, length, padding),), weight, (padding == "zeros") & ((i < 0) | (i >= length)))
        for i, weight in zip(indices, kernel.weights(t), strict=True)
    ]


def join(a: Tap, b: Tap) -> Tap:
    """The tap that is `a` on some axes and `b` on the next."""
    return Tap(a.indices + b.indices, a.weight * b.weight, a.on_fill | b.on_fill)


def stencil(size: tuple[int, ...], point: Array, defined: Array, rule: Rule) -> list[Tap]:
    """Every combination of one tap per axis, in row-major order."""
    chex.assert_shape(point, (len(size),))
    axes = [
        axis_taps(jnp.where(defined, point[axis], 0), length, axis, rule) for axis, length in enumerate(size)
    ]

    width = KERNELS[rule.mode].width
    if width <= 2:
        return reduce(lambda taps, along: [join(a, b) for a in taps for b in along], axes)

    # Wider kernels have too many combinations to compile one by one, and take them as one vector.
    def spread(axis: int, *entries: Array) -> Array:
        return jnp.tile(jnp.repeat(jnp.stack(entries), width ** (len(size) - 1 - axis)), width**axis)

    return [reduce(join, [jax.tree.map(partial(spread, axis), *along) for axis, along in enumerate(axes)])]


def either(conditions: Iterable[Array]) -> Array:
    return reduce(jnp.logical_or, conditions)


def total(terms: Iterable[Array]) -> Array:
    return reduce(jnp.add, (term.sum() if term.ndim else term for term in terms))


def is_defined(point: Array, rule: Rule) -> Array:
    """False where the point's value is NaN."""
    return ~either(
        jnp.isnan(point[axis]) if padding in ("zeros", "border") else ~jnp.isfinite(point[axis])
        for axis, padding in enumerate(rule.padding)
    )


def blend(taps: list[Tap], values: list[Array]) -> Array:
    """The sum of weight times value, where a tap of weight 0 reaches the derivative but not the sum."""
    terms = [(tap.weight == 0, tap.weight * value) for tap, value in zip(taps, values, strict=True)]
    # Adding -0.0 changes no bit, so a whole coordinate returns its pixel whatever lies beside it.
    read = total(jnp.where(skipped, -0.0, term) for skipped, term in terms)
    unread = total(jnp.where(skipped, term, 0) for skipped, term in terms)
    # If that is not finite, nor is its slope. The root of 0 has such a slope, and a finite value.
    finite, weight = jnp.isfinite(unread), total([taps[0].weight])
    unread = jnp.where(finite, unread, jnp.sqrt(jnp.where(finite, 1, weight - stop_gradient(weight))))
    return read - (stop_gradient(unread) - unread)


def sample_point(image: Array, point: Array, fill: Array, mask: Array | None, rule: Rule) -> Array:
    """The value of a one-channel `image` at `point`, in the type of `fill`."""
    chex.assert_rank([image, fill], [len(point), 0])
    defined = is_defined(point, rule)
    taps = stencil(image.shape, point, defined, rule)

    def read(array: Array, tap: Tap, outside: Array | int) -> Array:
        return jnp.where(tap.on_fill, outside, gather(array, tap.indices))

    pixels = [read(image, tap, fill) for tap in taps]
    if rule.mode == "nearest":
        value = pixels[0] if mask is None else jnp.where(read(mask, taps[0], 0) != 0, pixels[0], fill)
    elif mask is None:
        value = jnp.where(either((~tap.on_fill).any() for tap in taps), blend(taps, pixels), fill)
    else:
        shares = [read(jnp.where(mask != 0, mask, 0).astype(rule.dtype), tap, 0) for tap in taps]
        kept = [share * jnp.where(share != 0, pixel, 0) for share, pixel in zip(shares, pixels, strict=True)]
        divisor = total(tap.weight * share for tap, share in zip(taps, shares, strict=True))
        value = jnp.where(divisor != 0, blend(taps, kept) / jnp.where(divisor != 0, divisor, 1), fill)
    undefined = jnp.nan if jnp.issubdtype(fill.dtype, jnp.floating) else fill
    return jnp.where(defined, value, undefined)


def point_taps(size: tuple[int, ...], point: Array, rule: Rule) -> tuple[Array, Array]:
    """Indices `(T, D)` and weights `(T,)`: the derivative of `sample_point` by the image."""
    defined = is_defined(point, rule)
    taps = stencil(size, point, defined, rule)
    indices = jnp.vstack([jnp.stack(tap.indices, axis=-1) for tap in taps])
    weights = jnp.hstack([jnp.where(tap.on_fill, 0, tap.weight) for tap in taps])
    return indices, jnp.where(defined, weights, 0)
