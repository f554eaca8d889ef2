"""Checks a drawing's arguments, and paints every shape at every pixel."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gridtruth import drawing as rules
from gridtruth import dtypes, options
from gridtruth.indexing import is_numbers
from ref_jax.arguments import as_array
from ref_jax.draw import coverage, strokes
from ref_jax.grids import pixel_grid
from ref_jax.lifting import over_points
from ref_jax.operands import array_or_numbers
from ref_jax.sharding import split_alike

Operand = ArrayLike | Sequence[float]

COVERAGE: dict[str, Callable[..., Array]] = {
    "rectangles": coverage.rectangle,
    "polygons": coverage.polygon,
    "ellipses": coverage.ellipse,
    "strokes": strokes.stroke,
    "area_strokes": strokes.area_stroke,
}


def tidy(name: str, value: Array, xy: bool) -> Array:
    """One shape's entry of an argument, in array order and within the limits."""
    value = jnp.where(jnp.abs(value) > rules.FARTHEST, jnp.sign(value) * rules.FARTHEST, value)
    if name in ("width", "softness"):
        return jnp.where(value < 0, 0, value)
    if name == "boxes":
        value = value.reshape(2, 2)
    if name == "radii":
        value = jnp.broadcast_to(value, (2,))
    return value[..., ::-1] if xy and value.ndim else value


def paint_shape(image: Array, shape: dict[str, Array], kind: str, xy: bool, segments: int) -> Array:
    """Lays one shape over an image `(C, H, W)`. The last of its `colors` is the opacity."""
    chex.assert_shape(shape["colors"], (len(image) + 1,))
    sound = jnp.isfinite(shape["colors"]).all()
    for value in shape.values():
        sound &= ~jnp.isnan(value).any()
    shape = {name: jnp.where(sound, value, 0) for name, value in shape.items()}
    colors = shape.pop("colors")
    shape = {name: tidy(name, value, xy) for name, value in shape.items()}
    side = 1 + shape.pop("softness")
    if "controls" in shape:
        steps = jnp.arange(segments + 1, dtype=image.dtype) / segments
        shape["points"] = jax.vmap(strokes.bezier_point, (None, 0))(shape.pop("controls"), steps)

    centres = pixel_grid(image.shape[1:], dtype=image.dtype) + 0.5
    alpha = colors[-1] * over_points(lambda pixel: COVERAGE[kind](pixel, side, **shape), centres)
    return (1 - alpha) * image + alpha * colors[:-1, None, None]


@partial(jax.jit, static_argnames=["kind", "xy", "segments"])
def paint_batch(canvases: Array, shapes: dict[str, Array], kind: str, xy: bool, segments: int) -> Array:
    """Canvases `(N, C, H, W)`, with arguments `(N, K, ...)`."""
    chex.assert_tree_shape_prefix(shapes, (len(canvases),))

    @jax.checkpoint  # so that a gradient keeps one image per shape, not one per operation
    def step(image: Array, shape: dict[str, Array]) -> tuple[Array, None]:
        return paint_shape(image, shape, kind, xy, segments), None

    def in_item(canvas: Array, item: dict[str, Array]) -> Array:
        # Under `shard_map`, what `scan` carries must vary over the devices from the start if a shape does.
        for array in item.values():
            canvas -= jnp.zeros_like(array.sum())
        return jax.lax.scan(step, canvas, item)[0]

    return jax.vmap(in_item)(*split_alike((canvases, shapes)))


def draw(
    kind: str,
    geometry: dict[str, Any],
    size: Sequence[int],
    colors: Operand | None,
    canvas: Operand | None,
    softness: Operand,
    indexing: str,
    segments: int = 1,
) -> Array:
    optional = {name: value for name, value in (("colors", colors), ("canvas", canvas)) if value is not None}
    given, types = {**geometry, "softness": softness, **optional}, {}
    for name, value in given.items():
        rules.check_number(name, value)
        accepted = dtypes.PIXELS if name in optional else dtypes.POSITIONS
        if not rules.may_be_numbers(name):
            value = as_array(name, value, accepted)
        given[name], array = array_or_numbers(name, value, accepted)
        if not is_numbers(value):
            types[name] = array.dtype.name
    compute, result = rules.scene_dtypes(types)
    arrays = {name: jnp.asarray(value, compute) for name, value in given.items()}
    scene = rules.scene_layout({name: array.shape for name, array in arrays.items()}, size)
    xy, items = options.check_indexing(indexing), prod(scene.batch)

    # Coverage, 1 - prod(1 - c), is what painting with one channel of white on black leaves.
    channels = 1 if colors is None else 3
    paint = arrays.get("colors", jnp.ones(1, compute))
    opaque = jnp.concatenate([paint, jnp.ones_like(paint[..., :1])], axis=-1)
    arrays["colors"] = opaque[..., : channels + 1]
    canvases = jnp.broadcast_to(arrays.pop("canvas", 0), (*scene.batch, channels, *scene.size))
    for name, array in arrays.items():
        entry = array.shape[max(array.ndim - rules.PARTS[name].axes, 0) :]
        array = jnp.broadcast_to(array, (*scene.batch, scene.shapes, *entry))
        arrays[name] = array.reshape(items, scene.shapes, *entry)
    images = paint_batch(
        canvases.reshape(items, channels, *scene.size).astype(compute), arrays, kind, xy, segments
    )
    images = images.reshape(canvases.shape).astype(result)
    return images[..., 0, :, :] if colors is None else images
