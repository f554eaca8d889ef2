"""How much of one pixel a stroke covers. `pixel` is its centre, and `side` is `1 + softness`."""

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from gridtruth.drawing import LEAST_RUN, NEARER_WINS, SHORTEST
from ref_jax.draw.coverage import change, ramp, recedes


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


def share_behind(t: Array, side: Array, slant: Array, falling: Array) -> Array:
    """The share of a square behind a line `t` past its centre. `slant` is the normal's lesser component."""
    long, short = side * jnp.sqrt(1 - slant**2), side * slant
    # The line either crosses two opposite sides, or cuts a triangle off a corner.
    margin = long / 2 - jnp.abs(t)
    corner = (jnp.abs(margin) < short / 2) & (slant > SHORTEST)
    triangle = jnp.where(corner, margin + short / 2, 0) ** 2 / jnp.where(corner, 2 * long * short, 1)
    return jnp.where(corner, jnp.where(t > 0, 1 - triangle, triangle), ramp(t, long, falling))


def area_stroke(pixel: Array, side: Array, points: Array, width: Array) -> Array:
    """The most that any segment covers: its band's share of the square, times the share between the ends."""
    chex.assert_shape([pixel, side, points, width], [(2,), (), (None, 2), ()])
    runs, points = points[1:] - points[:-1], points - pixel
    long = jnp.sum(runs**2, axis=-1) > SHORTEST**2
    lengths = jnp.where(long, jnp.linalg.norm(jnp.where(long[:, None], runs, 1), axis=-1), 0)
    # How far the stroke goes on beyond each segment. A wide cap is left to the band, which rounds it.
    cap = width / 2 + width**2 / (8 * side)
    before = cap + jnp.pad(jnp.cumsum(lengths[:-1]), (1, 0))
    after = cap + jnp.pad(jax.lax.cumsum(lengths[1:], reverse=True), (0, 1))

    def by_segment(k: Array) -> tuple[Array, Array]:
        direction = runs[k] / jnp.maximum(lengths[k], LEAST_RUN)
        slant = jnp.abs(direction).min()

        def between(low: Array, high: Array, falling: Array) -> Array:
            return share_behind(high, side, slant, falling) - share_behind(low, side, slant, falling)

        distance, grows = distance_to_segment(points[k], points[k + 1])
        first, last = (jnp.sum(points[end] * direction) for end in (k, k + 1))
        across = between(-width / 2 - distance, width / 2 - distance, grows)
        return across * between(first - before[k], last + after[k], recedes(-direction)), distance

    shares, distances = jax.vmap(by_segment)(jnp.arange(len(runs)))
    # A repeated vertex counts only where the stroke has nothing else.
    best = jnp.argmax(jnp.where(long, shares - NEARER_WINS * distances / side, -jnp.inf))
    return by_segment(best)[0]


def bezier_point(controls: Array, t: Array) -> Array:
    """De Casteljau's construction."""
    chex.assert_shape([controls, t], [(None, 2), ()])
    while len(controls) > 1:
        controls = controls[:-1] + t * (controls[1:] - controls[:-1])
    return controls[0]
