"""The share of one pixel that a stroke covers.

`pixel` is the pixel's centre, and `side` is the side of the square around it: 1 plus the softness.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from gridtruth.drawing import LEAST_RUN, NEARER_WINS, SHORTEST
from ref_jax.division import exact_quotient
from ref_jax.draw.piecewise import divide, moves_away, norm, ramp
from ref_jax.draw.segments import distance_to_polyline, distance_to_segment


def stroke(pixel: Array, side: Array, points: Array, width: Array) -> Array:
    """Returns `ramp(width / 2 - d) - ramp(-width / 2 - d)`, with `d` the distance to the polyline."""
    chex.assert_shape([pixel, side, points, width], [(2,), (), (None, 2), ()])
    d, increasing = distance_to_polyline(points - pixel)
    return ramp(width / 2 - d, side, increasing) - ramp(-width / 2 - d, side, increasing)


def bezier_point(controls: Array, t: Array) -> Array:
    """Evaluates a Bézier curve by De Casteljau's construction."""
    chex.assert_shape([controls, t], [(None, 2), ()])
    while len(controls) > 1:
        controls = controls[:-1] + t * (controls[1:] - controls[:-1])
    return controls[0]


class _Band(NamedTuple):
    """One segment of a stroke, with its ends relative to the pixel's centre."""

    start: Array
    end: Array
    direction: Array
    before: Array  # how far the stroke goes on before `start`, its cap included
    after: Array  # and after `end`


def area_stroke(pixel: Array, side: Array, points: Array, width: Array) -> Array:
    """Returns the largest share of the square that any one segment covers."""
    chex.assert_shape([pixel, side, points, width], [(2,), (), (None, 2), ()])
    runs = points[1:] - points[:-1]
    lengths = norm(runs)
    # The second term moves a wide cap out of the way, since the distance to the segment rounds it already.
    cap = width / 2 + exact_quotient(width**2, 8 * side)
    bands = _Band(
        start=points[:-1] - pixel,
        end=points[1:] - pixel,
        direction=_directions(runs, lengths),
        before=cap + jnp.pad(jnp.cumsum(lengths[:-1]), (1, 0)),
        after=cap + jnp.pad(jax.lax.cumsum(lengths[1:], reverse=True), (0, 1)),
    )
    best = _most_covering(*stop_gradient((bands, lengths, side, width)))
    # A sum under a mask picks that band. Indexing would, too, but its derivative is a slow scatter per pixel.
    chosen = jnp.arange(len(runs)) == best
    band = jax.tree.map(lambda field: jnp.sum(field.T, axis=-1, where=chosen), bands)
    return _band_coverage(band, side, width)


@jax.jit
def _band_coverage(band: _Band, side: Array, width: Array) -> Array:
    """Multiplies the share of the square within the band's width by the share between the stroke's ends."""
    slant = jnp.abs(band.direction).min()

    def between(low: Array, high: Array, decreasing: Array) -> Array:
        return _half_plane(high, side, slant, decreasing) - _half_plane(low, side, slant, decreasing)

    d, increasing = distance_to_segment(band.start, band.end)
    first = jnp.sum(band.start * band.direction) - band.before
    last = jnp.sum(band.end * band.direction) + band.after
    across = between(-width / 2 - d, width / 2 - d, decreasing=increasing)
    return across * between(first, last, decreasing=moves_away(-band.direction))


@jax.jit
def _half_plane(t: Array, side: Array, slant: Array, decreasing: Array) -> Array:
    """Returns the share of the square behind a line that passes its centre at a signed distance `t`.

    `slant` is the lesser component of the line's unit normal. The line either cuts a triangle off a corner,
    or crosses two opposite sides, which gives a `ramp`.
    """
    long, short = side * jnp.sqrt(1 - slant**2), side * slant
    margin = long / 2 - jnp.abs(t)
    cuts_corner = (jnp.abs(margin) < short / 2) & (slant > SHORTEST)
    triangle = divide((margin + short / 2) ** 2, 2 * long * short, where=cuts_corner)
    return jnp.where(cuts_corner, jnp.where(t > 0, 1 - triangle, triangle), ramp(t, long, decreasing))


# What the contract adds: short segments, and ties between segments.


def _directions(runs: Array, lengths: Array) -> Array:
    """Returns unit vectors, which fade to 0 on very short segments so that their gradient stays bounded."""
    return exact_quotient(runs, jnp.maximum(lengths, LEAST_RUN)[:, None])


def _most_covering(bands: _Band, lengths: Array, side: Array, width: Array) -> Array:
    """Returns the index of the band that covers most of the square.

    Of bands that cover equally, the nearest counts, as it is the one whose edge may be on the square's
    border. A repeated vertex has no direction, so it counts only if the stroke has nothing else.
    """
    coverages = jax.vmap(_band_coverage, in_axes=(0, None, None))(bands, side, width)
    distances = jax.vmap(distance_to_segment)(bands.start, bands.end).length
    return jnp.argmax(jnp.where(lengths > 0, coverages - NEARER_WINS * distances / side, -jnp.inf))
