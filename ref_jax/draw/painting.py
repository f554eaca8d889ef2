"""Paints shapes over a canvas in order, evaluating every shape at every pixel."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gridtruth.drawing import FARTHEST
from ref_jax.draw import fills, strokes
from ref_jax.grids import pixel_grid
from ref_jax.lifting import over_points
from ref_jax.sharding import split_alike

# One shape's entry of each argument, under the argument's name. The last of its `colors` is the opacity.
Shape = dict[str, Array]


class Style(NamedTuple):
    """The options that all shapes of a drawing share."""

    kind: str
    xy: bool  # whether positions hold the column first
    segments: int  # chords per Bézier curve


def paint_shape(image: Array, shape: Shape, style: Style) -> Array:
    """Composites one shape over an image `(C, H, W)`, with its opacity times its coverage as alpha."""
    chex.assert_shape(shape["colors"], (len(image) + 1,))
    shape = _within_limits(_transparent_if_invalid(shape))
    color, opacity = shape["colors"][:-1, None, None], shape["colors"][-1]
    centers = pixel_grid(image.shape[1:], dtype=image.dtype) + 0.5
    alpha = opacity * over_points(_coverage(shape, style), centers)
    return (1 - alpha) * image + alpha * color


def _coverage(shape: Shape, style: Style) -> Callable[[Array], Array]:
    """Returns the shape's coverage as a function of a pixel's centre."""
    side = 1 + shape["softness"]

    def in_array_order(positions: Array) -> Array:
        return positions[..., ::-1] if style.xy else positions

    if style.kind == "rectangles":
        return partial(fills.rectangle, side=side, corners=in_array_order(shape["boxes"].reshape(2, 2)))
    if style.kind == "polygons":
        return partial(fills.polygon, side=side, vertices=in_array_order(shape["vertices"]))
    if style.kind == "ellipses":
        center, radii = in_array_order(shape["centers"]), in_array_order(jnp.broadcast_to(shape["radii"], 2))
        return partial(fills.ellipse, side=side, center=center, radii=radii, angle=shape["angles"])
    if "controls" in shape:
        steps = jnp.asarray(np.arange(style.segments + 1) / style.segments, side.dtype)
        points = jax.vmap(partial(strokes.bezier_point, in_array_order(shape["controls"])))(steps)
    else:
        points = in_array_order(shape["points"])
    rule = {"strokes": strokes.stroke, "area_strokes": strokes.area_stroke}[style.kind]
    return partial(rule, side=side, points=points, width=shape["width"])


@partial(jax.jit, static_argnames="style")
def paint_batch(canvases: Array, shapes: Shape, style: Style) -> Array:
    """Paints `K` shapes, given as arrays `(N, K, ...)`, over each of the canvases `(N, C, H, W)`."""
    chex.assert_tree_shape_prefix(shapes, (len(canvases),))

    @jax.checkpoint  # A gradient then keeps one image per shape, not one per operation.
    def step(image: Array, shape: Shape) -> tuple[Array, None]:
        return paint_shape(image, shape, style), None

    def paint_canvas(canvas: Array, its_shapes: Shape) -> Array:
        return jax.lax.scan(step, _varying_like(canvas, its_shapes), its_shapes)[0]

    return jax.vmap(paint_canvas)(*split_alike((canvases, shapes)))


# What the contract adds: numbers that are not finite or out of range, and sharding.


def _transparent_if_invalid(shape: Shape) -> Shape:
    """Replaces a shape that holds a NaN, or an infinite colour, by zeros, which include an opacity of 0.

    Masking its coverage instead would let the NaN into the gradients.
    """
    valid = jnp.isfinite(shape["colors"]).all()
    for value in shape.values():
        valid &= ~jnp.isnan(value).any()
    return {name: jnp.where(valid, value, 0) for name, value in shape.items()}


def _within_limits(shape: Shape) -> Shape:
    """Clips the geometry so that no square of it overflows, and raises a negative width or softness to 0.

    A value on its limit keeps its full derivative, so that a width or a softness of 0 can grow.
    """

    def clip(name: str, value: Array) -> Array:
        low = 0 if name in ("width", "softness") else -FARTHEST
        return jnp.where(value < low, low, jnp.where(value > FARTHEST, FARTHEST, value))

    return {name: value if name == "colors" else clip(name, value) for name, value in shape.items()}


def _varying_like(canvas: Array, shapes: Shape) -> Array:
    """Returns the canvas unchanged, but typed as varying over every device that a shape varies over.

    Under `shard_map`, what `scan` carries must have that type from the start. Subtracting a zero of that type
    gives it, and keeps the sign of a zero pixel.
    """
    for array in shapes.values():
        canvas -= jnp.zeros_like(array.sum())
    return canvas
