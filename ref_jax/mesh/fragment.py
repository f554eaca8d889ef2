"""One pixel and one face."""

from collections.abc import Sequence
from math import isqrt, log, log1p, sqrt
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from gridtruth import meshes
from gridtruth.meshes import Numbers, Rules

# Points and weights are tuples of scalars, which XLA vectorises far better than arrays of two or three.
Point = tuple[Array, Array]


class Fragment(NamedTuple):
    live: Array
    eligible: Array
    covers: Array
    logit: Array  # of the probability D
    depth: Array
    color: tuple[Array, ...]


def _minus(u: Point, v: Point) -> Point:
    return u[0] - v[0], u[1] - v[1]


def _products(u: Point, v: Point) -> tuple[Array, Array]:
    """The two terms of the cross product."""
    return u[0] * v[1], u[1] * v[0]


def _dot(u: Sequence[Array], v: Sequence[Array]) -> Array:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


def _clamp(x: Array, most: Array | float) -> Array:
    """To `[0, most]`, with the derivative of `x` at both ends."""
    return jnp.where(x < 0, 0, jnp.where(x > most, most, x))


def _least(values: Sequence[Array]) -> Array:
    """On a tie, the first has the derivative."""
    least = values[0]
    for value in values[1:]:
        least = jnp.where(value < least, value, least)
    return least


def _corners(face: Array) -> list[Point]:
    return [(face[k, 0], face[k, 1]) for k in range(3)]


def _area_terms(face: Array) -> tuple[Array, Array]:
    q = _corners(face)
    return _products(_minus(q[1], q[0]), _minus(q[2], q[0]))


def is_drawn(face: Array) -> Array:
    first, second = _area_terms(face)
    area, rounding = abs(first - second), 2 * jnp.finfo(face.dtype).eps * (abs(first) + abs(second))
    return (abs(face) <= meshes.FARTHEST).all() & (area >= meshes.LEAST_AREA) & (area >= rounding)


def _squared_distance(p: Point, start: Point, end: Point) -> Array:
    edge, offset = _minus(end, start), _minus(p, start)
    length = jnp.sqrt(jnp.maximum(edge[0] ** 2 + edge[1] ** 2, meshes.LEAST_LENGTH**2))
    ux, uy = edge[0] / length, edge[1] / length
    along = _clamp(offset[0] * ux + offset[1] * uy, length)
    return (offset[0] - along * ux) ** 2 + (offset[1] - along * uy) ** 2


def _texel(c: Sequence[Array], side: int) -> Array:
    a, b = (jnp.minimum(jnp.floor(side * c[k]), side - 1) for k in range(2))
    lower = (side * (c[0] + c[1]) - a - b <= 1) | (a + b >= side - 1)
    return jnp.where(lower, b * side + a, (side - 1 - b) * side + (side - 1 - a)).astype(int)


def fragment(p: Point, face: Array, drawn: Array, texture: Array, rules: Rules, numbers: Numbers) -> Fragment:
    """`face` is `(3, 3)`, finite and not degenerate; `drawn` is false if it stands in for one that is not."""
    q = _corners(face)
    area = jnp.subtract(*_area_terms(face))
    terms = [_products(_minus(q[(k + 1) % 3], p), _minus(q[(k + 2) % 3], p)) for k in range(3)]
    w = [(first - second) / area for first, second in terms]
    # Compared, not subtracted: a fused multiply-add could leave a shared edge to neither of its faces.
    inner = [jnp.where(area > 0, first >= second, first <= second) for first, second in terms]
    covers = inner[0] & inner[1] & inner[2]

    tau = numbers.sigma * (log1p(-numbers.dist_eps) - log(numbers.dist_eps))
    low, high = face.min(axis=0) - sqrt(tau), face.max(axis=0) + sqrt(tau)
    live = drawn & (low[0] <= p[0]) & (p[0] <= high[0]) & (low[1] <= p[1]) & (p[1] <= high[1])
    if rules.dist_func == "hard":
        live, logit = live & covers, jnp.full_like(area, meshes.CERTAIN)
    else:
        if rules.dist_func == "barycentric":
            m = jnp.maximum(_least(w), -2 * sqrt(tau))  # culled long before; its square might overflow
            s = m * abs(m)
        else:
            squared = _least([_squared_distance(p, q[k], q[(k + 1) % 3]) for k in range(3)])
            s = jnp.where(covers, squared, -squared)
        live = live & (covers | (s > -tau))
        logit = jnp.minimum(jnp.where(live, s, 0) / numbers.sigma, meshes.CERTAIN)

    clipped = [_clamp(weight, 1) for weight in w]
    total = clipped[0] + clipped[1] + clipped[2]
    has_depth = (abs(face[:, 2]) >= meshes.LEAST_DEPTH).all() & (total >= meshes.LEAST_SUM)
    c = [weight / jnp.where(has_depth, total, 1) for weight in clipped]
    z = [jnp.where(has_depth, face[k, 2], 1) for k in range(3)]
    closeness = c[0] / z[0] + c[1] / z[1] + c[2] / z[2]
    # A level face has its depth to the bit, or rounding would speckle it against `near` or its like.
    level = (z[0] == z[1]) & (z[1] == z[2])
    value = stop_gradient(jnp.where(level, z[0], 1 / closeness))
    eligible = (
        live & has_depth & (numbers.near <= value) & (value <= numbers.far) & ((area < 0) | rules.fill_back)
    )
    depth = 1 / jnp.where(eligible, closeness, 1)
    depth = jnp.where(level, value + (depth - stop_gradient(depth)), depth)

    if rules.texture_type == "vertex":
        color = [_dot(c, [jnp.where(eligible, texture[k, i], 0) for k in range(3)]) for i in range(3)]
    else:
        texel = _texel(c, isqrt(len(texture))) if len(texture) > 1 else 0
        color = [jnp.where(eligible, texture[texel, i], 0) for i in range(3)]
    return Fragment(live, eligible, covers, logit, depth, tuple(color))
