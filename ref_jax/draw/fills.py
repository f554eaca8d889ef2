"""The share of one pixel that a filled shape covers.

`pixel` is the pixel's centre, and `side` is the side of the square around it: 1 plus the softness.
"""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from gridtruth.drawing import AREA_SLACK, BOX_SLACK, LEAST_RADIUS, SHORTEST
from ref_jax.division import exact_quotient
from ref_jax.draw.derivatives import with_derivative_of
from ref_jax.draw.piecewise import divide, moves_away, ramp, symmetric_abs


def rectangle(pixel: Array, side: Array, corners: Array) -> Array:
    """Multiplies the share of the square's rows between the corners by the share of its columns."""
    chex.assert_shape([pixel, side, corners], [(2,), (), (2, 2)])
    first, second = ramp(corners - pixel, side)
    height, width = with_derivative_of(jnp.abs(second - first), _overlap_by_order(first, second, corners))
    return height * width


def polygon(pixel: Array, side: Array, vertices: Array) -> Array:
    """Applies Green's theorem: the signed areas above the edges add up to the area within."""
    chex.assert_shape([pixel, side, vertices], [(2,), (), (None, 2)])
    edges = jnp.stack([vertices, jnp.roll(vertices, -1, axis=0)], axis=1)
    area = jax.vmap(_area_above, in_axes=(0, None))(edges - pixel, side).sum()
    return with_derivative_of(jnp.minimum(jnp.abs(area), 1), _slope_of_coverage(area, edges) * area)


def _area_above(edge: Array, side: Array) -> Array:
    """Returns the share of the square around the origin that lies above an edge, negative if it runs left."""
    start, end = ramp(edge[:, 1], side)
    return (end - start) * _mean_of_ramp(_rows_within_square(edge, side), side)


def _rows_within_square(edge: Array, side: Array) -> Array:
    """Returns the rows of an edge's two ends, once it is clipped to the square's columns."""
    rows, cols = edge.T
    rise, run = edge[1] - edge[0]
    # -1 is left of the square and 1 is right of it. As in `ramp`, a border belongs to what is on its right.
    region = jnp.where((cols < -side / 2) | (cols >= side / 2), jnp.sign(cols), 0)
    clipped = (region != 0) & (region[0] != region[1]) & (jnp.abs(run) > SHORTEST)
    return rows + divide(region * side / 2 - cols, run, where=clipped) * rise


def _mean_of_ramp(ends: Array, side: Array) -> Array:
    """Returns the mean of `ramp` between two ends: a trapezoid, corrected for the parts that are clipped."""
    heights = ramp(ends, side)
    excess = ends / side + 0.5 - heights
    span = (ends[1] - ends[0]) / side
    share_on_slope = divide(heights[1] - heights[0], span, where=jnp.abs(span) > SHORTEST)
    return heights.mean() + share_on_slope * excess.mean()


def ellipse(pixel: Array, side: Array, center: Array, radii: Array, angle: Array) -> Array:
    """Applies `ramp` to the signed distance to the edge, which is positive inside.

    That distance is approximated by the lesser of two: to a tangent, and to the ellipse's own bounding box.
    """
    chex.assert_shape([pixel, side, center, radii, angle], [(2,), (), (2,), (2,), ()])
    radii = _positive_radii(radii)
    (row, col), cos, sin = pixel - center, jnp.cos(angle), jnp.sin(angle)
    point = jnp.stack([cos * row + sin * col, cos * col - sin * row])
    to_box = jnp.min(radii - symmetric_abs(point)) + BOX_SLACK
    distance = jnp.minimum(_distance_to_tangent_or_from_center(point, radii), to_box)
    return ramp(distance, side, decreasing=moves_away(center - pixel))


def _distance_to_tangent(point: Array, radii: Array) -> Array:
    """Returns the signed distance to the tangent where the ray from the centre through `point` leaves."""
    scaled = point / radii
    level = jnp.linalg.norm(scaled)
    return (1 - level) / jnp.linalg.norm(exact_quotient(scaled, level) / radii)


# What the contract adds: slopes at kinks, and shapes that are degenerate.


def _overlap_by_order(first: Array, second: Array, corners: Array) -> Array:
    """Returns a formula with the right-hand derivatives of `|second - first|`.

    The difference is 0 in a pixel that an edge is about to enter, so the order of the corners gives its sign.
    Where the corners are equal, the box opens whichever of them moves forward, so both count as positive.
    """
    ordered = jnp.where(corners[0] < corners[1], second - first, first - second)
    return jnp.where(corners[0] == corners[1], first + second, ordered)


def _slope_of_coverage(area: Array, edges: Array) -> Array:
    """Returns the slope of `min(|area|, 1)` with respect to the signed `area`.

    An edge on a pixel's border leaves an area of 0 or 1, and rounding must not choose the slope there. Near 0
    the polygon's winding gives the sign. Elsewhere the area's own sign does, which differs only if the
    polygon crosses itself. The slope ends only where the area is clearly over 1.
    """
    starts, ends = edges[:, 0], edges[:, 1]
    winding = jnp.sum((ends - starts)[:, 1] * (ends + starts - 2 * starts[0])[:, 0])
    sign = jnp.where(jnp.where(jnp.abs(area) > AREA_SLACK, area, winding) < 0, -1, 1)
    return jnp.where(jnp.abs(area) > 1 + AREA_SLACK, 0, sign)


def _positive_radii(radii: Array) -> Array:
    """Counts a radius by its size, and keeps it away from 0, since the distance divides by it."""
    return jnp.where(jnp.abs(radii) < LEAST_RADIUS, LEAST_RADIUS, jnp.abs(radii))


def _distance_to_tangent_or_from_center(point: Array, radii: Array) -> Array:
    """Gives the centre, which lies on no one ray, its true distance to the edge: the lesser radius."""
    at_center = jnp.sum((point / radii) ** 2) < SHORTEST**2
    # A point with a ray stands in for the centre, so that the branch that is not taken has no NaN.
    return jnp.where(at_center, radii.min(), _distance_to_tangent(jnp.where(at_center, radii, point), radii))
