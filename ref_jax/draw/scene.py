"""Checks a drawing's arguments, and broadcasts them to a batch of canvases with `K` shapes each."""

from collections.abc import Sequence
from math import prod
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gridtruth import drawing as rules
from gridtruth import dtypes, options
from gridtruth.indexing import is_numbers
from ref_jax.arguments import as_array
from ref_jax.draw.painting import Style, paint_batch
from ref_jax.operands import array_or_numbers

Operand = ArrayLike | Sequence[float]


def draw(
    kind: str,
    geometry: dict[str, Any],
    size: Sequence[int],
    *,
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
    style, items = Style(kind=kind, xy=options.check_indexing(indexing), segments=segments), prod(scene.batch)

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
    images = paint_batch(canvases.reshape(items, channels, *scene.size).astype(compute), arrays, style)
    images = images.reshape(canvases.shape).astype(result)
    return images[..., 0, :, :] if colors is None else images
