"""The distance from a pixel's centre, which is the origin here, to a segment and to a polyline."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from gridtruth.drawing import SHORTEST
from ref_jax.division import exact_quotient
from ref_jax.draw.derivatives import with_derivative_of
from ref_jax.draw.piecewise import divide, moves_away, norm


class Distance(NamedTuple):
    length: Array
    increasing: Array  # whether it grows as the segment moves forward, which decides the slope at a kink


@jax.jit
def distance_to_segment(start: Array, end: Array) -> Distance:
    """Returns the distance to the segment's line if the origin is beside it, and else to the nearer end."""
    run = end - start
    t = _nearest_parameter(start, end)
    beside, nearer_end = (t > 0) & (t < 1), jnp.where(t == 1, end, start)
    length = norm(run)
    # The cross product keeps its sign and its digits even where the nearest point is all rounding error.
    across = exact_quotient(start[0] * run[1] - start[1] * run[0], jnp.where(beside, length, 1))
    distance = jnp.where(beside, jnp.abs(across), norm(nearer_end))

    normal = stop_gradient(divide(jnp.stack([run[1], -run[0]]), length, where=length > 0))
    touching = distance <= SHORTEST
    one_sided = jnp.where(touching, _distance_after_step(start, end, t, normal), distance)
    return Distance(
        length=with_derivative_of(jnp.where(touching, 0, distance), one_sided),
        increasing=touching | moves_away(jnp.where(beside, across * normal, nearer_end)),
    )


def distance_to_polyline(points: Array) -> Distance:
    """Returns the least distance to any segment. On a tie, the earlier segment has the derivative."""
    starts, ends = stop_gradient((points[:-1], points[1:]))
    t = jax.vmap(_nearest_parameter)(starts, ends)
    nearest = jnp.where(t[:, None] == 1, ends, starts + t[:, None] * (ends - starts))
    squared = jnp.where(_passes_through_origin(starts, ends, t), 0, jnp.sum(nearest**2, axis=-1))
    k = jnp.argmin(jnp.where(_neighbour_is_nearer(t), jnp.inf, squared))
    return distance_to_segment(points[k], points[k + 1])


@jax.jit
def _nearest_parameter(start: Array, end: Array) -> Array:
    """Returns the `t` in [0, 1] for which `start + t * (end - start)` is nearest to the origin.

    It only selects among cases, so it has no derivative. A segment with no length gives 0.
    """
    start, run = stop_gradient((start, end - start))
    along, squared = -jnp.sum(start * run), jnp.sum(run**2)
    long = squared > SHORTEST**2
    # A comparison finds the far end, since a GPU's `a / a` need not be 1.
    return jnp.where(long & (along >= squared), 1, jnp.clip(divide(along, squared, where=long), 0, 1))


# What the contract adds: the slope on the segment itself, and a choice that rounding must not make.


def _distance_after_step(start: Array, end: Array, t: Array, normal: Array) -> Array:
    """Returns a linear formula with the right-hand slopes of the distance to a segment through the origin.

    The distance has a kink there, and no step can shorten it. A step of the touching point along an axis adds
    its component along the normal. It adds its whole length if the segment is a point, or if the touching
    point is an end and the step retracts it.
    """
    run = end - start
    retracts = (norm(run) == 0) | ((t == 0) & (run > 0)) | ((t == 1) & (run < 0))
    return jnp.sum(jnp.where(retracts, 1, jnp.abs(normal)) * ((1 - t) * start + t * end))


def _passes_through_origin(starts: Array, ends: Array, t: Array) -> Array:
    """Marks each segment that has the origin between its ends. These tie, however `t` was rounded."""
    return (t > 0) & (t < 1) & (starts[:, 0] * ends[:, 1] == starts[:, 1] * ends[:, 0])


def _neighbour_is_nearer(t: Array) -> Array:
    """Marks each segment whose nearest point is a joint, from which the next or the last one leads nearer.

    The two distances can differ by less than float32 resolves, while their derivatives go to different
    vertices. The parameters `t` tell them apart exactly.
    """
    following = (t[:-1] == 1) & (t[1:] > 0)
    preceding = (t[1:] == 0) & (t[:-1] < 1)
    return jnp.pad(following, (0, 1)) | jnp.pad(preceding, (1, 0))
