"""A loss between pictures whose gradient reaches across the canvas."""

import chex
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gridtruth import drawing as rules
from gridtruth import dtypes
from ref_jax.arguments import as_array


def share_gap(first: Array, second: Array, axis: int) -> Array:
    """The first plane's share of its ink up to each row (`axis` 0) or column, less the second's."""
    spread = rules.SPREAD_INK / first.shape[axis]
    share = jnp.cumsum(second.sum(1 - axis) + spread) / (second.sum() + rules.SPREAD_INK)
    # From the difference of the planes: two equal shares, subtracted in a fused step, would not give 0.
    surplus = jnp.cumsum((first - second).sum(1 - axis))
    return (surplus - share * surplus[-1]) / (first.sum() + rules.SPREAD_INK)


def plane_loss(image: Array, target: Array) -> Array:
    chex.assert_shape([image, target], (None, None))
    first, second = (jnp.where(plane < 0, -plane, plane) for plane in (image, target))
    distance = jnp.sum(jnp.sign(image - target) * (image - target))
    loss = rules.PIXEL_WEIGHT * distance / (first.sum() + second.sum() + rules.SPREAD_INK)
    for axis in range(2):
        gap = share_gap(first, second, axis)
        # sqrt(gap^2 + b^2) - b, without the cancellation.
        loss += jnp.mean(gap**2 / (jnp.sqrt(gap**2 + rules.SMOOTH_BELOW**2) + rules.SMOOTH_BELOW))
    return loss


def match_loss(image: ArrayLike, target: ArrayLike) -> Array:
    """How unlike two planes are: 0 only if equal, and less as their shapes near each other.

    It adds the mean gaps between the planes' cumulative shares of ink, by rows and by columns, to a quarter
    of their L1 distance over their total ink. Ink is a pixel's absolute value: the background should be 0.

    Args:
        image, target: `(..., H, W)`; the leading axes broadcast.

    Returns:
        `(...)`, one loss per plane, in float32 or wider.
    """
    image, target = as_array("image", image, dtypes.PIXELS), as_array("target", target, dtypes.PIXELS)
    rules.check_planes(image.shape, target.shape)
    compute = dtypes.compute_dtype(image.dtype.name, target.dtype.name)
    return jnp.vectorize(plane_loss, signature="(h,w),(h,w)->()")(
        image.astype(compute), target.astype(compute)
    )
