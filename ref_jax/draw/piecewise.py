"""The piecewise functions that drawing is written in, each with a fixed slope where its pieces meet.

At a kink, the contract asks for the right-hand derivative with respect to a shape's position. Kinks are
common, since every edge at a whole coordinate lies on one, and `jnp.clip` would give the mean of two slopes.
"""

import jax
import jax.numpy as jnp
from jax import Array

from gridtruth.drawing import SHORTEST


@jax.jit
def ramp(t: Array, side: Array, decreasing: Array | bool = False) -> Array:
    """Returns `clip(t / side + 0.5, 0, 1)`: the share of an interval of length `side` around 0 below `t`.

    A kink belongs to the piece on its right. Where `t` is `decreasing` as the shape moves forward, it belongs
    to the piece on its left, which keeps the derivative with respect to the position right-handed.
    """
    half = side / 2
    on_slope = jnp.where(decreasing, (-half < t) & (t <= half), (-half <= t) & (t < half))
    # Measured from the nearer end, that end is exactly 0 or 1, even where division is approximate.
    return (t > 0) + jnp.where(on_slope, (t - jnp.where(t > 0, half, -half)) / side, 0)


def moves_away(offset: Array) -> Array:
    """Returns whether a point at `offset` from a pixel gets farther from it by moving forward.

    Forward is down, or to the right for a point in the pixel's own row.
    """
    return jnp.where(offset[0] != 0, offset[0], offset[1]) > 0


def right_handed_abs(x: Array) -> Array:
    """Returns `|x|`, with a slope of 1 at 0."""
    return jnp.where(x < 0, -x, x)


def symmetric_abs(x: Array) -> Array:
    """Returns `|x|`, with a slope of 0 at 0."""
    return jnp.sign(x) * x


# The next two replace the operand as well as the result. Reverse mode multiplies the derivative of a branch
# that is not taken by 0, which gives NaN if that derivative is infinite.


def divide(numerator: Array, denominator: Array, *, where: Array) -> Array:
    """Returns the quotient `where` that is true, and a constant 0 elsewhere."""
    return jnp.where(where, numerator / jnp.where(where, denominator, 1), 0)


@jax.jit
def norm(vector: Array) -> Array:
    """Returns the Euclidean length, or a constant 0 if the vector is too short to have a direction."""
    squared = jnp.sum(vector**2, axis=-1)
    long = squared > SHORTEST**2
    return jnp.where(long, jnp.sqrt(jnp.where(long, squared, 1)), 0)
