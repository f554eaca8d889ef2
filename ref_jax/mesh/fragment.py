"""One face at one pixel: its probability, depth and colour. The symbols are those of docs/meshes.md."""

from collections.abc import Sequence
from math import isqrt, log, log1p, sqrt
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from gridtruth import meshes
from gridtruth.meshes import Numbers, RenderModes
from ref_jax.draw.derivatives import with_derivative_of
from ref_jax.mesh import triangle
from ref_jax.mesh.triangle import Point


class Fragment(NamedTuple):
    covers: Array  # whether the pixel's centre is in the face or on its edge
    live: Array  # whether it is not culled, and so counts for alpha
    eligible: Array  # whether it gives colour too
    logit: Array  # the probability D is the sigmoid of this; it has a meaning only if `live`
    depth: Array  # this has a meaning only if `eligible`
    c: Sequence[Array]  # the clipped barycentrics


def fragment(p: Point, face: Array, valid: Array, modes: RenderModes, numbers: Numbers) -> Fragment:
    """Evaluates a face `(3, 3)` at the pixel whose centre is `p`.

    The face must be finite and have an area. `valid` is false if it is a placeholder for one that is not so.
    """
    q = triangle.corners(face)
    area = triangle.signed_area(*q)
    w = triangle.barycentrics(p, q, area)
    covers = triangle.covers(p, q, area)

    # D = sigmoid(s / sigma), for a signed squared distance s. It falls to `dist_eps` at s = -tau.
    tau = numbers.sigma * (log1p(-numbers.dist_eps) - log(numbers.dist_eps))
    live = valid & _in_bounding_box(p, face, margin=sqrt(tau))
    if modes.dist_func == "hard":
        live, logit = live & covers, jnp.full_like(area, meshes.CERTAIN)
    else:
        if modes.dist_func == "barycentric":
            s = _signed_square(triangle.least(w), culled_below=-sqrt(tau))
        else:
            squared = triangle.squared_distance_to_edges(p, q)
            s = jnp.where(covers, squared, -squared)
        live &= covers | (s > -tau)
        logit = _bounded_logit(s, numbers.sigma, live)

    # The depth is perspective-correct: 1 / sum(c_k / z_k), for the clipped barycentrics c.
    clipped = [triangle.clamp(weight, 1) for weight in w]
    has_depth, total, z = _divisors(total=clipped[0] + clipped[1] + clipped[2], depths=face[:, 2])
    c = [weight / total for weight in clipped]
    inverse_depth = c[0] / z[0] + c[1] / z[1] + c[2] / z[2]
    depth = _exact_if_level(1 / inverse_depth, z)

    in_range = has_depth & (numbers.near <= depth) & (depth <= numbers.far)
    eligible = live & in_range & ((area < 0) | modes.fill_back)
    return Fragment(
        covers=covers,
        live=live,
        eligible=eligible,
        logit=logit,
        depth=_with_depth_derivative(depth, inverse_depth, eligible),
        c=c,
    )


def covered_depth(p: Point, face: Array) -> Array:
    """Returns the depth at a pixel that the face covers.

    No barycentric needs clipping there. On an edge, rounding could clip one, which would end its slope.
    """
    q = triangle.corners(face)
    w = triangle.barycentrics(p, q, triangle.signed_area(*q))
    return 1 / (w[0] / face[0, 2] + w[1] / face[1, 2] + w[2] / face[2, 2])


def _in_bounding_box(p: Point, face: Array, margin: float) -> Array:
    low, high = face.min(axis=0) - margin, face.max(axis=0) + margin
    return (low[0] <= p[0]) & (p[0] <= high[0]) & (low[1] <= p[1]) & (p[1] <= high[1])


def color(fragment: Fragment, texture: Array, texture_type: str) -> Array:
    """Interpolates the vertices' values in one channel, or reads the one texel at the fragment."""

    def read(index: Array | int) -> Array:
        # A face that gives no colour may hold NaN, which a weight of 0 would not remove.
        return jnp.where(fragment.eligible, texture[index], 0)

    c = fragment.c
    if texture_type == "vertex":
        return c[0] * read(0) + c[1] * read(1) + c[2] * read(2)
    return read(_texel(c, side=isqrt(len(texture))) if len(texture) > 1 else 0)


def _texel(c: Sequence[Array], side: int) -> Array:
    """Returns the index of the texel at `c`, in a face that is cut into `side ** 2` small triangles."""
    a, b = (jnp.minimum(jnp.floor(side * c[k]), side - 1) for k in range(2))
    # The second test follows from the first, except beyond one edge, where rounding would decide the first.
    upright = (side * (c[0] + c[1]) - a - b <= 1) | (a + b >= side - 1)
    return jnp.where(upright, b * side + a, (side - 1 - b) * side + (side - 1 - a)).astype(int)


# What the contract adds: no overflow and no division by 0, and depths that rounding does not disturb.


def _signed_square(m: Array, culled_below: float) -> Array:
    """Returns `m * |m|`, with `m` clipped well beyond where it is culled, since a sliver's would overflow."""
    m = jnp.maximum(m, 2 * culled_below)
    return m * abs(m)


def _bounded_logit(s: Array, sigma: float, live: Array) -> Array:
    """Returns `s / sigma`, kept finite: 0 if the fragment is culled, and capped where D is exactly 1."""
    return jnp.minimum(jnp.where(live, s, 0) / sigma, meshes.CERTAIN)


def _divisors(total: Array, depths: Array) -> tuple[Array, Array, list[Array]]:
    """Returns whether the fragment has a depth, then `total` and `depths`, or ones in their place if not.

    It has none if a vertex lies in the camera's plane, or if rounding on a sliver has left the clipped
    barycentrics, which should total 1 or more, near 0.
    """
    has_depth = (abs(depths) >= meshes.LEAST_DEPTH).all() & (total >= meshes.LEAST_SUM)
    return has_depth, jnp.where(has_depth, total, 1), [jnp.where(has_depth, depths[k], 1) for k in range(3)]


def _exact_if_level(depth: Array, z: Sequence[Array]) -> Array:
    """Gives a face whose vertices share one depth exactly that depth.

    Rounding would otherwise speckle it where it lies on `near`, on `far` or on another such face.
    """
    return jnp.where((z[0] == z[1]) & (z[1] == z[2]), z[0], depth)


def _with_depth_derivative(depth: Array, inverse_depth: Array, eligible: Array) -> Array:
    """Gives `depth` the derivatives of `1 / inverse_depth` if the fragment is eligible, and none otherwise.

    A level face's exact depth would send all its derivative to the first vertex. A face that crosses the
    camera's plane has an infinite depth somewhere, whose derivative would turn a gradient of 0 into NaN.
    """
    return with_derivative_of(depth, 1 / jnp.where(eligible, inverse_depth, 1))
