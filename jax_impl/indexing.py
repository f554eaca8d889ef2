"""Slicing and assignment at real-valued positions, built on the fast `sample` and `splat`."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

import ref_jax
from gridtruth import dtypes, options, shapes
from gridtruth import indexing as rules
from jax_impl._backends import in_place_of
from jax_impl.sampling import sample, splat
from ref_jax.arguments import Fill, as_array, from_batch, to_batch
from ref_jax.grids import pixel_grid
from ref_jax.indexing import blank, cell_point
from ref_jax.lifting import over_batch, over_points
from ref_jax.operands import array_or_numbers


@in_place_of(ref_jax.crop)
def crop(
    image: ArrayLike,
    boxes: ArrayLike,
    size: Sequence[int],
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    samples: int | Sequence[int] = 1,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Array:
    image, boxes = as_array("image", image, dtypes.IMAGES), as_array("boxes", boxes, dtypes.POSITIONS)
    channels_last = options.check_flag("channels_last", channels_last)
    layout, size = rules.crop_layout(image.shape, boxes.shape, size, channels_last)
    ndim, samples = len(size), rules.check_samples(samples, layout, boxes.shape, size)
    options.check_rule(mode, padding, ndim)
    if options.check_indexing(indexing):
        boxes = jnp.concatenate([corner[..., ::-1] for corner in jnp.split(boxes, 2, axis=-1)], axis=-1)
    compute, result = rules.blend_dtypes(image.dtype.name, boxes.dtype.name)

    counts = tuple(length * count for length, count in zip(size, samples, strict=True))
    cells = pixel_grid(counts, dtype=compute)
    coords = over_points(
        lambda box: over_points(lambda index: cell_point(box, index, counts), cells),
        boxes.astype(compute)[(None,) * (3 - boxes.ndim)],
    )
    images = (image if max(samples) == 1 else image.astype(compute))[(None,) * (layout.leading < 2)]
    images = images if layout.leading else images[..., None] if channels_last else images[None]

    def in_box(coords: Array) -> Array:
        values = sample(images, coords, mode=mode, padding=padding, fill=fill, channels_last=channels_last)
        if max(samples) > 1:
            for axis, cell in enumerate(zip(size, samples, strict=True), start=1 if channels_last else 2):
                cut = (*values.shape[:axis], *cell, *values.shape[axis + 1 :])
                values = values.reshape(cut).mean(axis + 1)
            values = values.astype(result)
        return values if layout.leading else values.squeeze(-1 if channels_last else 1)

    # The boxes are a batch that shares the image, so the kernel writes the crops in their final order.
    crops = jax.vmap(in_box, 1, 1)(coords)
    crops = crops if layout.leading == 2 else crops[0]
    return crops[0] if boxes.ndim == 1 else crops


@in_place_of(ref_jax.paste)
def paste(
    canvas: ArrayLike,
    patch: ArrayLike,
    position: ArrayLike | Sequence[float],
    *,
    alpha: ArrayLike | None = None,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Array:
    canvas, patch = as_array("canvas", canvas, dtypes.IMAGES), as_array("patch", patch, dtypes.PIXELS)
    place, position = array_or_numbers("position", position, dtypes.POSITIONS)
    opacity, alpha = array_or_numbers("alpha", 1.0 if alpha is None else alpha, dtypes.PIXELS)
    channels_last = options.check_flag("channels_last", channels_last)
    onto, piece = rules.paste_layouts(canvas.shape, patch.shape, position.shape, channels_last)
    if alpha.ndim:
        rules.check_map_shape("alpha", alpha.shape, "patch", piece.size, onto)
    compute, result = rules.blend_dtypes(*(array.dtype.name for array in (canvas, patch, position, alpha)))
    grid = pixel_grid(piece.size, indexing=indexing, dtype=compute)

    def in_item(canvas: Array, patch: Array, position: Array, alpha: Array) -> Array:
        hidden = splat(alpha, grid + position, onto.size, indexing=indexing)
        ink = splat(
            alpha * blank(patch, alpha == 0), grid + position, (patch.shape[0], *onto.size), indexing=indexing
        )
        return blank(canvas, hidden == 1) * (1 - hidden) + ink

    pasted = over_batch(
        in_item,
        to_batch(canvas, onto).astype(compute),
        to_batch(patch, piece).astype(compute),
        jnp.atleast_2d(jnp.asarray(place, compute)),
        jnp.broadcast_to(jnp.asarray(opacity, compute), (onto.batch, *piece.size)),
    )
    return from_batch(pasted, onto).astype(result)


@in_place_of(ref_jax.assign)
def assign(
    canvas: ArrayLike,
    coords: ArrayLike,
    values: ArrayLike,
    *,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Array:
    canvas, coords = as_array("canvas", canvas, dtypes.IMAGES), as_array("coords", coords, dtypes.POSITIONS)
    numbers, values = array_or_numbers("values", values, dtypes.PIXELS)
    channels_last = options.check_flag("channels_last", channels_last)
    layout = shapes.sample_layout(canvas.shape, coords.shape, channels_last, "canvas")
    rules.check_values_shape(values.shape, layout)
    compute, result = rules.blend_dtypes(canvas.dtype.name, coords.dtype.name, values.dtype.name)
    values = jnp.broadcast_to(jnp.asarray(numbers, compute), layout.result_shape)

    # Every channel has the same weights, so they are found for one.
    shape, ones = list(canvas.shape), jnp.ones_like(values)
    if layout.leading and layout.channels:
        axis = -1 if channels_last else layout.leading - 1
        shape[axis], ones = 1, jax.lax.index_in_dim(ones, 0, axis % ones.ndim)
    weight = splat(ones, coords, shape, indexing=indexing, channels_last=channels_last)
    total = splat(values, coords, canvas.shape, indexing=indexing, channels_last=channels_last)
    full = weight >= rules.FULL_WEIGHT
    blended = jnp.where(full, 0, canvas.astype(compute)) * (1 - weight) + total
    return jnp.where(full, total / jnp.where(full, weight, 1), blended).astype(result)
