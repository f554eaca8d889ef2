"""How much of one pixel a filled shape covers. `pixel` is its centre, and `side` is `1 + softness`."""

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
