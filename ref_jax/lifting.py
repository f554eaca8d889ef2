"""Lifts the formula for one point over points, channels and the batch."""

from collections.abc import Callable
from functools import partial

import chex
import jax
import jax.numpy as jnp
from jax import Array

from gridtruth.options import SPLINES
from ref_jax import non_finite, splines
from ref_jax.point import Sampler, point_taps, sample_point
from ref_jax.sharding import may_be_split, over_each_axis, split_alike, unsplit


def over_points(function: Callable, coords: Array) -> Array:
    """Applies a function of one position to coords `(*P, D)`."""
    if may_be_split(coords):
        return over_each_axis(function, coords)
    # One axis is quicker to trace, and XLA's CPU reductions crash at high ranks.
    results = jax.vmap(function)(coords.reshape(-1, coords.shape[-1]))
    return jax.tree.map(lambda result: result.reshape(coords.shape[:-1] + result.shape[1:]), results)


def over_batch(function: Callable, *arrays: Array | None) -> Array:
    """`vmap` over the first axis, where an array with one item is shared rather than repeated."""
    shared = [array[0] if array is not None and array.shape[0] == 1 else None for array in arrays]
    mapped = [array if one is None else None for array, one in zip(arrays, shared, strict=True)]

    def in_item(items: list[Array | None]) -> Array:
        return function(*(item if one is None else one for item, one in zip(items, shared, strict=True)))

    if all(array is None for array in mapped):
        return in_item(mapped)[None]
    return jax.vmap(in_item)(split_alike(mapped))


@partial(jax.jit, static_argnames=["sampler", "prefilter", "gradient"])
def sample_batch(
    images: Array,
    coords: Array,
    fills: Array,
    masks: Array | None,
    sampler: Sampler,
    prefilter: bool,
    gradient: bool,
) -> Array:
    """Images `(N, C, *S)` at coords `(N, *P, D)` give `(N, C, *P)`, and `(N, C, *P, D)` with `gradient`."""
    chex.assert_rank(images, 2 + coords.shape[-1])
    chex.assert_shape(fills, images.shape[1:2])
    at_point = jax.jacrev(sample_point, argnums=1) if gradient else sample_point

    def in_channel(image: Array, fill: Array, points: Array, mask: Array | None) -> Array:
        if prefilter and sampler.mode in SPLINES:
            image = splines.coefficients(image, fill, sampler.mode, sampler.padding)
        return over_points(lambda point: at_point(image, point, fill, mask, sampler), points)

    def in_item(image: Array, points: Array, mask: Array | None) -> Array:
        return over_batch(partial(in_channel, points=points, mask=mask), image, fills)

    # Arrays are widened before the gather, so that the gradient's sums are wide too.
    if masks is not None:
        masks = masks != 0 if sampler.mode == "nearest" else masks.astype(sampler.dtype)
    return over_batch(in_item, images.astype(fills.dtype), coords, masks)


@partial(jax.jit, static_argnames=["size", "sampler"])
def taps_of_points(size: tuple[int, ...], coords: Array, sampler: Sampler) -> Array:
    return over_points(lambda point: point_taps(size, point, sampler), coords)


@partial(jax.jit, static_argnames=["size", "sampler"])
def splat_batch(values: Array, coords: Array, size: tuple[int, ...], sampler: Sampler) -> Array:
    """Values `(N, C, *P)` at coords `(N, *P, D)` give images `(N, C, *size)`."""
    chex.assert_shape(coords, (None, *values.shape[2:], len(size)))
    grown = tuple(length + 2 * margin for length, margin in zip(size, sampler.margin, strict=True))

    def in_channel(channel: Array, points: Array) -> Array:
        indices, weights = taps_of_points(grown, points, sampler)
        shares = non_finite.share(weights, channel[..., None])
        pixels = jnp.zeros(grown, sampler.dtype).at[tuple(jnp.moveaxis(indices, -1, 0))]
        image = pixels.add(shares, out_sharding=unsplit(shares))
        if sampler.mode not in SPLINES:
            return image
        no_fill = jnp.zeros((), sampler.dtype)
        prefilter = partial(splines.coefficients, fill=no_fill, mode=sampler.mode, paddings=sampler.padding)
        # Under `shard_map`, these zeros vary over the same devices as the image, as the transpose needs.
        return jax.vjp(prefilter, jnp.zeros_like(image, shape=size))[1](image)[0]

    return over_batch(jax.vmap(in_channel, in_axes=(0, None)), values.astype(sampler.dtype), coords)


@partial(jax.jit, static_argnames=["mode", "paddings"])
def filter_batch(images: Array, mode: str, paddings: tuple[str, ...]) -> Array:
    chex.assert_rank(images, 2 + len(paddings))
    no_fill = jnp.zeros((), images.dtype)
    return jax.vmap(jax.vmap(lambda image: splines.coefficients(image, no_fill, mode, paddings)))(images)
