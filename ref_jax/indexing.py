"""Slicing and assignment at real-valued positions, with gradients by those positions."""

from collections.abc import Sequence

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gridtruth import dtypes, options, shapes
from gridtruth import indexing as rules
from ref_jax.arguments import Fill, as_array, from_batch, to_batch
from ref_jax.derivatives import with_derivative_of
from ref_jax.grids import pixel_grid
from ref_jax.lifting import over_batch, over_points
from ref_jax.operands import array_or_numbers
from ref_jax.sampling import sample, splat


def cell_point(box: Array, index: Array, counts: tuple[int, ...]) -> Array:
    """The coords of the centre of cell `index`, where a box is cut into `counts` cells per axis."""
    chex.assert_shape([box, index], [(2 * len(counts),), (len(counts),)])
    low, high = jnp.split(box, 2)
    cells = jnp.array(counts, box.dtype)
    step = (high - low) / cells
    # XLA divides by multiplying with a reciprocal, which can miss a whole step by one bit.
    step = with_derivative_of(jnp.where(jnp.round(step) * cells == high - low, jnp.round(step), step), step)
    return low + (index + 0.5) * step - 0.5


def crop(
    image: ArrayLike,
    boxes: ArrayLike,
    size: Sequence[int],
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    samples: int = 1,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Array:
    """A differentiable `image[..., top:bottom, left:right]`, resampled to `size`.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`, with `D = len(size)` spatial axes.
        boxes: low corner, then high corner, where pixel `i` spans `[i, i + 1)`. `(2D,)` or `(K, 2D)`; for a
            batch `(N, K, 2D)`. A reversed box flips the crop, and an empty one repeats one value.
        size: the spatial shape of each crop.
        samples: how many evenly spread points per axis each cell averages. Raise it when shrinking.
        mode, padding, fill, indexing, channels_last: as in `sample`.

    Returns:
        `(C, *size)`, `(K, C, *size)` or `(N, K, C, *size)`.
    """
    image, boxes = as_array("image", image, dtypes.PIXELS), as_array("boxes", boxes, dtypes.POSITIONS)
    channels_last = options.check_flag("channels_last", channels_last)
    layout, size = rules.crop_layout(image.shape, boxes.shape, size, channels_last)
    ndim, samples = len(size), rules.check_count("samples", samples)
    options.check_rule(mode, padding, ndim)
    if options.check_indexing(indexing):
        boxes = jnp.concatenate([corner[..., ::-1] for corner in jnp.split(boxes, 2, axis=-1)], axis=-1)
    compute, result = rules.blend_dtypes(image.dtype.name, boxes.dtype.name)

    counts = tuple(length * samples for length in size)
    cells = pixel_grid(counts, dtype=compute)
    coords = over_points(
        lambda box: over_points(lambda index: cell_point(box, index, counts), cells),
        boxes.astype(compute)[(None,) * (3 - boxes.ndim)],
    )
    images = to_batch(image if samples == 1 else image.astype(compute), layout)
    values = sample(images, coords, mode=mode, padding=padding, fill=fill)
    if samples > 1:
        for axis, length in enumerate(size, start=3):
            cut = (*values.shape[:axis], length, samples, *values.shape[axis + 1 :])
            values = values.reshape(cut).mean(axis + 1)
        values = values.astype(result)
    chex.assert_shape(values, (layout.batch, layout.channels, None, *size))
    crops = jax.vmap(lambda one: from_batch(one, layout), 2, int(layout.leading == 2))(values)
    return crops[0] if boxes.ndim == 1 else crops


def blank(pixels: Array, unseen: Array) -> Array:
    """As in a masked assignment, a NaN that is covered or transparent is gone."""
    return jnp.where(unseen & ~jnp.isfinite(pixels), 0, pixels)


def paste(
    canvas: ArrayLike,
    patch: ArrayLike,
    position: ArrayLike | Sequence[float],
    *,
    alpha: ArrayLike | None = None,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Array:
    """A differentiable `canvas[..., top:top + h, left:left + w] = patch`. What overhangs is dropped.

    Args:
        canvas: `(*S)`, `(C, *S)` or `(N, C, *S)`.
        patch: like the canvas, with any spatial shape. It may be shared by the batch or the channels.
        position: where the patch's low corner goes, `(D,)` or `(N, D)`.
        alpha: the patch's opacity: a number, or its spatial shape with or without `N` in front.

    Returns:
        `canvas * (1 - splat(alpha)) + splat(alpha * patch)`.
    """
    canvas, patch = as_array("canvas", canvas, dtypes.PIXELS), as_array("patch", patch, dtypes.PIXELS)
    place, position = array_or_numbers("position", position, dtypes.POSITIONS)
    opacity, alpha = array_or_numbers("alpha", 1.0 if alpha is None else alpha, dtypes.PIXELS)
    channels_last = options.check_flag("channels_last", channels_last)
    onto, piece = rules.paste_layouts(canvas.shape, patch.shape, position.shape, channels_last)
    if alpha.ndim:
        rules.check_map_shape("alpha", alpha.shape, "patch", piece.size, onto)
    compute, result = rules.blend_dtypes(*(array.dtype.name for array in (canvas, patch, position, alpha)))
    grid = pixel_grid(piece.size, indexing=indexing, dtype=compute)

    def in_item(canvas: Array, patch: Array, position: Array, alpha: Array) -> Array:
        chex.assert_shape(alpha, patch.shape[1:])
        hidden = splat(alpha, grid + position, onto.size, indexing=indexing)
        ink = splat(
            alpha * blank(patch, alpha == 0), grid + position, (len(patch), *onto.size), indexing=indexing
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


def assign(
    canvas: ArrayLike,
    coords: ArrayLike,
    values: ArrayLike,
    *,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Array:
    """A differentiable `canvas[coords] = values`. Points that collide are averaged.

    Args:
        canvas, coords: as the image and coords of `sample`.
        values: what `sample(canvas, coords)` would return, or anything that broadcasts to it.

    Returns:
        With `W = splat(1)` and `V = splat(values)`: `V / W` where `W` reaches 1, else `canvas * (1 - W) + V`.
    """
    canvas, coords = as_array("canvas", canvas, dtypes.PIXELS), as_array("coords", coords, dtypes.POSITIONS)
    numbers, values = array_or_numbers("values", values, dtypes.PIXELS)
    channels_last = options.check_flag("channels_last", channels_last)
    layout = shapes.sample_layout(canvas.shape, coords.shape, channels_last, "canvas")
    rules.check_values_shape(values.shape, layout)
    compute, result = rules.blend_dtypes(canvas.dtype.name, coords.dtype.name, values.dtype.name)
    values = jnp.broadcast_to(jnp.asarray(numbers, compute), layout.result_shape)

    weight, total = (
        splat(part, coords, canvas.shape, indexing=indexing, channels_last=channels_last)
        for part in (jnp.ones_like(values), values)
    )
    full = weight >= rules.FULL_WEIGHT
    blended = jnp.where(full, 0, canvas.astype(compute)) * (1 - weight) + total
    return jnp.where(full, total / jnp.where(full, weight, 1), blended).astype(result)
