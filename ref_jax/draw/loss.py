"""A loss between pictures whose gradient reaches across the canvas."""

import chex
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gridtruth import drawing as rules
from gridtruth import dtypes
from ref_jax.arguments import as_array
from ref_jax.draw.piecewise import right_handed_abs, symmetric_abs


def plane_loss(image: Array, target: Array) -> Array:
    """Adds an earth mover's distance along each axis to a weighted L1 distance, relative to the total ink."""
    chex.assert_shape([image, target], (None, None))
    # Ink that enters an empty pixel must count, while equal planes must have a gradient of 0.
    first, second = right_handed_abs(image), right_handed_abs(target)
    distance = symmetric_abs(image - target).sum()
    loss = rules.PIXEL_WEIGHT * distance / (first.sum() + second.sum() + rules.SPREAD_INK)
    for axis in range(2):
        loss += _smooth_abs(_cumulative_gap(first, second, axis)).mean()
    return loss


def _cumulative_gap(first: Array, second: Array, axis: int) -> Array:
    """Returns the first plane's share of its ink up to each row (`axis` 0) or column, less the second's.

    A share is `cumsum(ink + spread) / (sum(ink) + SPREAD_INK)`. The difference of two is rearranged to start
    from `first - second`, because a fused multiply-add would not leave exactly 0 between two equal shares.
    """
    spread = rules.SPREAD_INK / first.shape[axis]
    share = jnp.cumsum(second.sum(1 - axis) + spread) / (second.sum() + rules.SPREAD_INK)
    surplus = jnp.cumsum((first - second).sum(1 - axis))
    return (surplus - share * surplus[-1]) / (first.sum() + rules.SPREAD_INK)


def _smooth_abs(x: Array) -> Array:
    """Returns `sqrt(x^2 + b^2) - b`, with `b = SMOOTH_BELOW`, in a form that does not cancel near 0."""
    return x**2 / (jnp.sqrt(x**2 + rules.SMOOTH_BELOW**2) + rules.SMOOTH_BELOW)


def match_loss(image: ArrayLike, target: ArrayLike) -> Array:
    """Measures how unlike two pictures are, with a gradient that pulls shapes together from afar.

    It adds the mean gaps between the planes' cumulative shares of ink, by rows and by columns, to a quarter
    of their L1 distance over their total ink. Ink is a pixel's absolute value, so the background should be 0.

    Args:
        image: `(..., H, W)`: floats, integers or bools.
        target: `(..., H, W)`, likewise. The leading axes of the two broadcast.

    Returns:
        `(...)`, one loss per plane, in float32 or wider. It is 0 only for equal planes.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> dots = jnp.eye(8)[:, None]  # eight pictures of one row, with a dot ever further right
        >>> loss = ref_jax.draw.match_loss(dots, dots[0]).tolist()
        >>> 0 == loss[0] < loss[1] < loss[7]
        True
    """
    image, target = as_array("image", image, dtypes.PIXELS), as_array("target", target, dtypes.PIXELS)
    rules.check_planes(image.shape, target.shape)
    compute = dtypes.compute_dtype(image.dtype.name, target.dtype.name)
    return jnp.vectorize(plane_loss, signature="(h,w),(h,w)->()")(
        image.astype(compute), target.astype(compute)
    )
