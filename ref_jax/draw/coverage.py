"""How much of one pixel one shape covers. `pixel` is its centre, and `side` is `1 + softness`."""

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from gridtruth.drawing import AREA_SLACK, BOX_SLACK, LEAST_RADIUS, SHORTEST


def change(x: Array) -> Array:
    """0, with the derivative of `x`."""
    return x - stop_gradient(x)


def ramp(t: Array, side: Array, falling: Array | bool = False) -> Array:
    """`clamp(t / side + 0.5, 0, 1)`. A kink has the slope that a rising `t` meets, or a `falling` one."""
    half = side / 2
    sloped = jnp.where(falling, (-half < t) & (t <= half), (-half <= t) & (t < half))
    return jnp.where(sloped, t / side + 0.5, t > 0)


def recedes(offset: Array) -> Array:
    """Whether a point at this offset from a pixel gets farther by a step down, or failing that, right."""
    return jnp.where(offset[0] != 0, offset[0], offset[1]) > 0


def rectangle(pixel: Array, side: Array, boxes: Array) -> Array:
    chex.assert_shape([pixel, side, boxes], [(2,), (), (2, 2)])
    first, second = ramp(boxes - pixel, side)
    # Either edge of an empty box opens it by moving on.
    overlap = jnp.where(
        boxes[0] == boxes[1],
        change(first + second),
        jnp.where(boxes[0] < boxes[1], second - first, first - second),
    )
    return overlap[0] * overlap[1]


def area_above_edge(start: Array, end: Array, side: Array) -> Array:
    """The share of the square around the origin between its top and an edge; negative if that runs left."""
    ends = jnp.stack([start, end])
    cols = ramp(ends[:, 1], side)
    run = end - start
    # The rows at which the edge enters and leaves the square's columns.
    cut = (jnp.abs(ends[:, 1]) > side / 2) | (ends[:, 1] == side / 2)
    zones = jnp.where(cut, jnp.sign(ends[:, 1]), 0)
    moved = cut & (zones[0] != zones[1]) & (jnp.abs(run[1]) > SHORTEST)
    rows = (
        ends[:, 0]
        + jnp.where(moved, (zones * side / 2 - ends[:, 1]) / jnp.where(moved, run[1], 1), 0) * run[0]
    )
    heights = ramp(rows, side)
    # The height is constant before the edge reaches the square's rows, linear within them, constant after.
    beyond = rows / side + 0.5 - heights
    rise = (rows[1] - rows[0]) / side
    steep = jnp.abs(rise) > SHORTEST
    within = jnp.where(steep, (heights[1] - heights[0]) / jnp.where(steep, rise, 1), 0)
    return (cols[1] - cols[0]) * (heights.mean() + within * beyond.mean())


def polygon(pixel: Array, side: Array, vertices: Array) -> Array:
    """Green's theorem: the areas above the edges add up to the area within."""
    chex.assert_shape([pixel, side, vertices], [(2,), (), (None, 2)])
    following = jnp.roll(vertices, -1, axis=0)
    area = jax.vmap(area_above_edge, (0, 0, None))(vertices - pixel, following - pixel, side).sum()
    whole = jnp.sum((following - vertices)[:, 1] * (following + vertices - 2 * vertices[0])[:, 0])
    # The polygon's winding gives the sign, which `abs` would lose at 0; unless the polygon crosses itself.
    sign = jnp.where(jnp.where(jnp.abs(area) > AREA_SLACK, area, whole) < 0, -1, 1)
    slope = jnp.where(jnp.abs(area) > 1 + AREA_SLACK, 0, sign)
    return stop_gradient(jnp.minimum(jnp.abs(area), 1)) + slope * change(area)


def ellipse(pixel: Array, side: Array, centers: Array, radii: Array, angles: Array) -> Array:
    """The distance is taken to the tangent where the ray from the centre leaves, or to the bounding box."""
    chex.assert_shape([pixel, side, centers, radii, angles], [(2,), (), (2,), (2,), ()])
    radii = jnp.where(jnp.abs(radii) < LEAST_RADIUS, LEAST_RADIUS, jnp.abs(radii))
    (row, col), cos, sin = pixel - centers, jnp.cos(angles), jnp.sin(angles)
    point = jnp.stack([cos * row + sin * col, cos * col - sin * row])
    central = jnp.sum((point / radii) ** 2) < SHORTEST**2
    scaled = jnp.where(central, 1, point / radii)
    level = jnp.linalg.norm(scaled)
    to_tangent = jnp.where(central, radii.min(), (1 - level) / jnp.linalg.norm(scaled / level / radii))
    to_box = jnp.min(radii - point * jnp.sign(point)) + BOX_SLACK
    return ramp(jnp.minimum(to_tangent, to_box), side, recedes(centers - pixel))


def nearest_on_segment(start: Array, end: Array) -> tuple[Array, Array]:
    """How far along the segment, from 0 to 1, its point nearest to the origin lies, and that point."""
    run = end - start
    long = jnp.sum(run**2) > SHORTEST**2
    t = jnp.where(long, jnp.clip(-jnp.sum(start * run) / jnp.where(long, jnp.sum(run**2), 1), 0, 1), 0)
    return t, jnp.where(t == 1, end, start + t * run)


def distance_to_segment(start: Array, end: Array) -> tuple[Array, Array]:
    """The distance from the origin, and whether it grows as the segment moves on."""
    t, _ = nearest_on_segment(stop_gradient(start), stop_gradient(end))
    run, nearest, beside = end - start, (1 - t) * start + t * end, (t > 0) & (t < 1)
    long = jnp.sum(run**2) > SHORTEST**2
    normal = jnp.stack([run[1], -run[0]]) / jnp.linalg.norm(jnp.where(long, run, 1))
    # Through the normal, whose direction is sound even where `nearest` is all rounding error.
    across = (start[0] * run[1] - start[1] * run[0]) / jnp.linalg.norm(jnp.where(long, run, 1))
    offset = jnp.where(beside, across * normal, nearest)
    apart = jnp.sum(offset**2) > SHORTEST**2
    distance = jnp.where(beside, jnp.abs(across), jnp.linalg.norm(jnp.where(apart, nearest, 1)))
    # On the segment, every step leads away: in full where an end draws back, else by its part across.
    draws_back = ~long | ((t == 0) & (run > 0)) | ((t == 1) & (run < 0))
    leaving = jnp.sum(jnp.where(draws_back, 1, stop_gradient(jnp.abs(normal))) * change(nearest))
    return jnp.where(apart, distance, leaving), ~apart | recedes(offset)


def stroke(pixel: Array, side: Array, points: Array, width: Array) -> Array:
    chex.assert_shape([pixel, side, points, width], [(2,), (), (None, 2), ()])
    points = points - pixel
    t, candidates = jax.vmap(nearest_on_segment)(points[:-1], points[1:])
    # A joint is beaten where the other segment leads nearer, by a margin that float32 would not see.
    beaten = jnp.pad((t[:-1] == 1) & (t[1:] > 0), (0, 1)) | jnp.pad((t[1:] == 0) & (t[:-1] < 1), (1, 0))
    first = jnp.argmin(jnp.where(beaten, jnp.inf, jnp.sum(candidates**2, axis=-1)))
    distance, grows = distance_to_segment(points[first], points[first + 1])
    return ramp(width / 2 - distance, side, grows) - ramp(-width / 2 - distance, side, grows)


def bezier_point(controls: Array, t: Array) -> Array:
    """De Casteljau's construction."""
    chex.assert_shape([controls, t], [(None, 2), ()])
    while len(controls) > 1:
        controls = controls[:-1] + t * (controls[1:] - controls[:-1])
    return controls[0]
