"""What the contract adds to the one rule, for NaN, infinite and huge numbers and for signed zero.

None of it changes a value or a derivative on ordinary input, beyond rounding. `tests/oracle/` shows that.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

import jax
import jax.numpy as jnp
from jax import Array

from gridtruth.options import FAR_CELLS
from ref_jax.derivatives import with_derivative_of
from ref_jax.division import exact_quotient
from ref_jax.padding import Axis


def bounded(coordinate: Array, axis: Axis, width: int) -> tuple[Array, Array]:
    """A finite coordinate that has the same value, and whether the point has a value at all.

    NaN has none. Nor has infinity, unless the image is constant far away. The formula sees 0 in their place,
    since a NaN inside it would reach the gradients even if its result were discarded.
    """
    saturates = axis.padding in ("zeros", "border")
    defined = ~jnp.isnan(coordinate) if saturates else jnp.isfinite(coordinate)
    p = jnp.where(defined, coordinate, 0)
    if axis.period is not None:
        return p, defined
    # Past the kernel's reach nothing changes any more. The last term outlasts float32's rounding of the rest.
    low, high = -axis.margin - width, axis.length + width + axis.length // 2**22
    near = jnp.where(p > high, high, jnp.where(p >= low, p, low))
    return (near if saturates else jnp.where(axis.length > 1, p, near)), defined


def as_index(whole: Array, axis: Axis) -> Array:
    """A whole number as an integer. Whole periods are taken off first, so that a huge one fits."""
    return (whole if axis.period is None else jnp.fmod(whole, axis.period)).astype(int)


def times(weight: Array, pixel: Array) -> Array:
    """`weight * pixel`, where a weight of 0 silences a NaN or infinite pixel in the value, not in the slope.

    A whole coordinate must return its pixel bit for bit, whatever lies beside it, and -0.0 is the one number
    whose addition changes no bit. The slope there does depend on the neighbour, so it stays the product's.
    """
    product = weight * pixel
    return with_derivative_of(jnp.where(weight == 0, -0.0, product), product)


def extrapolated(taps: Array, fractions: Sequence[Array]) -> Array:
    """Blends taps `(2, ..., 2)` linearly, one axis after another, so that a huge weight need not overflow."""
    for t in fractions:
        first, second = taps
        steps = (abs(t) > FAR_CELLS) & jnp.isfinite(second - first)
        taps = jnp.where(steps, first + t * (second - first), times(1 - t, first) + times(t, second))
    return taps


def share(weight: Array, value: Array) -> Array:
    """`weight * value` in a splat, where a non-finite value reaches no pixel through a weight of 0."""
    return weight * jnp.where((weight == 0) & ~jnp.isfinite(value), 0, value)


def masked(mask: Array, pixel: Array | int) -> Array:
    """`mask * pixel`, where a pixel that is masked out reaches no value and no derivative, even as NaN."""
    return jnp.where(mask != 0, mask, 0) * jnp.where(mask != 0, pixel, 0)


def settle(value: Array, fill: Array, *, beyond: Array, undefined: Array) -> Array:
    """The value of a point that lies `beyond` the image or is `undefined`, in place of the formula's.

    Beyond the image it is the fill itself: the weights sum to 1 only up to rounding, and a negative one would
    turn an infinite fill into NaN. An undefined point gives NaN, or the fill in a type that has no NaN.
    """
    missing = jnp.nan if jnp.issubdtype(fill.dtype, jnp.floating) else fill
    return jnp.where(undefined, missing, jnp.where(beyond, fill, value))


def any_of(conditions: Iterable[Array | bool]) -> Array:
    return jnp.asarray(reduce(jnp.logical_or, conditions))


@jax.custom_jvp
def quotient(x: Array, divisor: Array) -> Array:
    """`x / divisor`, with no derivative where that is not finite, so that a horizon spoils no gradient."""
    return exact_quotient(x, divisor)


@quotient.defjvp
def _quotient_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """JAX's own rule squares the divisor, which overflows long before the quotient does."""
    (x, divisor), (dx, d_divisor) = primals, tangents
    value = quotient(x, divisor)
    finite = jnp.isfinite(value)
    tangent = (dx - jnp.where(finite, value, 0) * d_divisor) / jnp.where(finite, divisor, 1)
    return value, jnp.where(finite, tangent, 0)
