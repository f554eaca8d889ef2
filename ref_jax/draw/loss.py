"""A loss between pictures whose gradient reaches across the canvas."""

import chex
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gridtruth import drawing as rules
from gridtruth import dtypes
from ref_jax.arguments import as_array


def cumulative_share(ink: Array, axis: int) -> Array:
    """The share of a plane's ink that lies up to each row (`axis` 0) or column."""
    profile = ink.sum(1 - axis) + rules.SPREAD_INK / ink.shape[axis]
    return jnp.cumsum(profile) / profile.sum()


def plane_loss(image: Array, target: Array) -> Array:
    chex.assert_shape([image, target], (None, None))
    inks = [jnp.where(plane < 0, -plane, plane) for plane in (image, target)]
    difference = image - target
    loss = jnp.sum(jnp.sign(difference) * difference) / (inks[0].sum() + inks[1].sum() + rules.SPREAD_INK)
    for axis in range(2):
        gap = cumulative_share(inks[0], axis) - cumulative_share(inks[1], axis)
        # sqrt(gap^2 + b^2) - b, without the cancellation.
        loss += jnp.mean(gap**2 / (jnp.sqrt(gap**2 + rules.SMOOTH_BELOW**2) + rules.SMOOTH_BELOW))
    return loss


def match_loss(image: ArrayLike, target: ArrayLike) -> Array:
    """How unlike two planes are: 0 only if equal, and less as their shapes near each other.

    It is the pixels' L1 distance over the planes' total ink, plus, for rows and for columns, the mean gap
    between their cumulative shares of ink. Ink is a pixel's absolute value, so the background should be 0.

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
