"""A pixel's centre `p` and a triangle's corners `q` in the image plane: barycentrics and distance."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from gridtruth import meshes
from ref_jax.division import exact_quotient

# Points and weights are tuples of scalars, which XLA vectorises far better than arrays of two or three.
Point = tuple[Array, Array]
Triangle = Sequence[Point]


def corners(face: Array) -> Triangle:
    return [(face[k, 0], face[k, 1]) for k in range(3)]


def signed_area(a: Point, b: Point, c: Point) -> Array:
    """Returns `(b - a) x (c - a)`: twice the area, negative if the points run clockwise."""
    first, second = _cross_terms(a, b, c)
    return first - second


def barycentrics(p: Point, q: Triangle, area: Array) -> list[Array]:
    return [exact_quotient(signed_area(p, q[(k + 1) % 3], q[(k + 2) % 3]), area) for k in range(3)]


def squared_distance_to_edges(p: Point, q: Triangle) -> Array:
    return least([_squared_distance_to_segment(p, q[k], q[(k + 1) % 3]) for k in range(3)])


@jax.jit
def _squared_distance_to_segment(p: Point, start: Point, end: Point) -> Array:
    (ex, ey), (px, py) = _minus(end, start), _minus(p, start)
    # A sliver can have an area, and yet an edge whose squared length underflows.
    length = jnp.sqrt(jnp.maximum(ex**2 + ey**2, meshes.LEAST_LENGTH**2))
    ux, uy = ex / length, ey / length
    along = clamp(px * ux + py * uy, length)
    return (px - along * ux) ** 2 + (py - along * uy) ** 2


@jax.jit
def _cross_terms(a: Point, b: Point, c: Point) -> tuple[Array, Array]:
    """Returns the two products whose difference is `signed_area`."""
    u, v = _minus(b, a), _minus(c, a)
    return u[0] * v[1], u[1] * v[0]


def _minus(u: Point, v: Point) -> Point:
    return u[0] - v[0], u[1] - v[1]


# What the contract adds: tests that rounding must not decide, and the slopes at ties.


def covers(p: Point, q: Triangle, area: Array) -> Array:
    """Returns whether every barycentric is 0 or more.

    The two products are compared instead of subtracted, because a fused multiply-add could leave a pixel on a
    shared edge to neither of its faces.
    """
    terms = [_cross_terms(p, q[(k + 1) % 3], q[(k + 2) % 3]) for k in range(3)]
    inside = [jnp.where(area > 0, first >= second, first <= second) for first, second in terms]
    return inside[0] & inside[1] & inside[2]


def has_area(q: Triangle) -> Array:
    """Returns whether the area is over both a fixed limit and its own rounding error.

    A fused multiply-add leaves that error even where a vertex is repeated.
    """
    first, second = _cross_terms(*q)
    area, rounding = abs(first - second), 2 * jnp.finfo(first.dtype).eps * (abs(first) + abs(second))
    return (area >= meshes.LEAST_AREA) & (area >= rounding)


@jax.jit
def clamp(x: Array, high: Array | float) -> Array:
    """Clips `x` to `[0, high]`, with a slope of 1 at both ends, where `jnp.clip` has 1/2."""
    return jnp.where(x < 0, 0, jnp.where(x > high, high, x))


def least(values: Sequence[Array]) -> Array:
    """Returns the minimum. On a tie the first has the whole derivative, which `jnp.minimum` would share."""
    result = values[0]
    for value in values[1:]:
        result = jnp.where(value < result, value, result)
    return result
