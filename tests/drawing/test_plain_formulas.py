"""On ordinary shapes, what the oracle adds for kinks and degenerate shapes changes nothing."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gridtruth.drawing import BOX_SLACK, PIXEL_WEIGHT, SMOOTH_BELOW, SPREAD_INK
from ref_jax import draw
from tests.drawing.scenes import painted
from tests.indexing.libraries import normal
from tests.plain_formulas import assert_same_to_second_order

SIZE = (9, 12)


def ramp(t, side):
    return jnp.clip(t / side + 0.5, 0, 1)


def half_square(t):
    """The antiderivative of `max(t, 0)`."""
    return jnp.maximum(t, 0) ** 2 / 2


def rectangle(pixel, side, boxes):
    height, width = abs(ramp(boxes[2:] - pixel, side) - ramp(boxes[:2] - pixel, side))
    return height * width


def polygon(pixel, side, vertices):
    """Integrates the ramp of each edge's row over the square's columns, by its antiderivative."""
    start = (vertices - pixel) / side
    end = jnp.roll(start, -1, axis=0)
    slope = (end - start)[:, 0] / (end - start)[:, 1]
    rows = start[:, 0] + slope * (jnp.clip(jnp.stack([start, end])[..., 1], -0.5, 0.5) - start[:, 1])
    first, last = half_square(rows + 0.5) - half_square(rows - 0.5)
    return abs(jnp.sum((last - first) / slope))


def ellipse(pixel, side, centers, radii, angles):
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    point = jnp.array([[cos, sin], [-sin, cos]]) @ (pixel - centers)
    on_edge = point / jnp.linalg.norm(point / radii)
    outward = on_edge / radii**2
    to_tangent = (on_edge - point) @ outward / jnp.linalg.norm(outward)
    return ramp(jnp.minimum(to_tangent, jnp.min(radii - abs(point)) + BOX_SLACK), side)


def distances(pixel, points):
    starts, runs = points[:-1] - pixel, points[1:] - points[:-1]
    t = jnp.clip(-(starts * runs).sum(1) / (runs**2).sum(1), 0, 1)
    return jnp.linalg.norm(starts + t[:, None] * runs, axis=1)


def stroke(pixel, side, points, width):
    d = distances(pixel, points).min()
    return ramp(width / 2 - d, side) - ramp(-width / 2 - d, side)


def area_stroke(pixel, side, points, width):
    runs = points[1:] - points[:-1]
    lengths = jnp.linalg.norm(runs, axis=1)
    directions = runs / lengths[:, None]
    a, b = side * abs(directions.T)

    def share(t):
        """The distribution of a sum of two uniform variables, the square's sides along the normal."""
        t = jnp.clip(t, -a - b, a + b) + (a + b) / 2
        return (half_square(t) - half_square(t - a) - half_square(t - b) + half_square(t - a - b)) / (a * b)

    d, cap = distances(pixel, points), width / 2 + width**2 / (8 * side)
    first = ((points[:-1] - pixel) * directions).sum(1) - (jnp.cumsum(lengths) - lengths)
    along = share(first + lengths.sum() + cap) - share(first - cap)
    return jnp.max((share(width / 2 - d) - share(-width / 2 - d)) * along)


def paint(coverage, colors, canvas, softness, **geometry):
    def at(pixel):
        return jax.vmap(partial(coverage, pixel))(1 + softness, **geometry)

    coverages = jax.vmap(at, out_axes=1)(np.indices(SIZE).reshape(2, -1).T + 0.5).reshape(-1, *SIZE)
    for color, covered in zip(colors, coverages, strict=True):
        canvas += color[3] * covered * (color[:3, None, None] - canvas)
    return canvas


@pytest.mark.parametrize(
    ("kind", "coverage", "options"),
    [
        pytest.param("rectangles", rectangle, {}, id="rectangles"),
        pytest.param("polygons", polygon, {}, id="polygons", marks=pytest.mark.slow),
        pytest.param("ellipses", ellipse, {}, id="ellipses"),
        pytest.param("lines", stroke, {}, id="lines", marks=pytest.mark.slow),
        pytest.param("lines", area_stroke, {"antialias": "area"}, id="lines by area", marks=pytest.mark.slow),
    ],
)
def test_shapes_are_painted_by_the_plain_formula(kind, coverage, options):
    oracle = partial(getattr(draw, kind), size=SIZE, **options)
    assert_same_to_second_order(oracle, partial(paint, coverage), painted(kind, (3,), SIZE))


def test_match_loss_is_the_plain_formula():
    def formula(image, target):
        first, second = abs(image), abs(target)
        loss = PIXEL_WEIGHT * abs(image - target).sum() / (first.sum() + second.sum() + SPREAD_INK)
        for axis in range(2):
            inks = [(plane + SPREAD_INK / plane.size).sum(axis) for plane in (first, second)]
            gap = jnp.cumsum(inks[0] / inks[0].sum() - inks[1] / inks[1].sum())
            loss += jnp.mean(jnp.hypot(gap, SMOOTH_BELOW) - SMOOTH_BELOW)
        return loss

    planes = {"image": normal(4, 5), "target": normal(4, 5, seed=1)}
    assert_same_to_second_order(draw.match_loss, formula, planes)
