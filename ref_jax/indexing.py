"""Slicing and assignment at real-valued positions, with gradients with respect to those positions."""

from collections.abc import Sequence

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gridtruth import dtypes, options, shapes
from gridtruth import indexing as rules
from ref_jax.arguments import Fill, as_array, from_batch, to_batch
from ref_jax.complex_images import in_parts
from ref_jax.division import exact_quotient
from ref_jax.grids import pixel_grid
from ref_jax.lifting import over_batch, over_points
from ref_jax.operands import array_or_numbers
from ref_jax.sampling import sample, splat


def cell_point(box: Array, index: Array, counts: tuple[int, ...]) -> Array:
    """The coords of the centre of cell `index`, where a box is cut into `counts` cells per axis."""
    chex.assert_shape([box, index], [(2 * len(counts),), (len(counts),)])
    low, high = jnp.split(box, 2)
    step = exact_quotient(high - low, jnp.array(counts, box.dtype))
    return low + (index + 0.5) * step - 0.5


@in_parts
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
    """Cuts boxes out of an image and resamples them: a differentiable `image[..., top:bottom, left:right]`.

    The result is differentiable with respect to the boxes too. A reversed box flips the crop, and an empty
    one repeats one value.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        boxes: The low corner, then the high one, as floats or integers, where pixel `i` spans `[i, i + 1)`:
            `(2D,)` or `(K, 2D)`, or for a batch of images `(N or 1, K, 2D)`.
        size: The spatial shape of each crop: `D` integers, in array order.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"`, `"catmull_rom"`, or `"spline2"` to `"spline5"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        fill: What lies outside the image under `"zeros"`: a number, or `(C,)` with one value per channel.
        samples: How many evenly spread points per axis each cell averages: one count, or one for each axis,
            in array order. When shrinking, set it to about the factor.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        `(C, *size)`, `(K, C, *size)` or `(N, K, C, *size)`, without `C` if the image has none, in the image's
        floating type. An integer or bool image keeps its type under `"nearest"` with one sample.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> image = jnp.array([[0.0, 1.0, 2.0], [4.0, 5.0, 6.0]])
        >>> box = jnp.array([0.0, 0.5, 2.0, 2.5])  # image[0:2, 0.5:2.5]
        >>> ref_jax.crop(image, box, (2, 2)).tolist()
        [[0.5, 1.5], [4.5, 5.5]]
    """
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
    images = to_batch(image if max(samples) == 1 else image.astype(compute), layout)
    values = sample(images, coords, mode=mode, padding=padding, fill=fill)
    if max(samples) > 1:
        for axis, cell in enumerate(zip(size, samples, strict=True), start=3):
            cut = (*values.shape[:axis], *cell, *values.shape[axis + 1 :])
            values = values.reshape(cut).mean(axis + 1)
        values = values.astype(result)
    chex.assert_shape(values, (layout.batch, layout.channels, None, *size))
    crops = jax.vmap(lambda one: from_batch(one, layout), 2, int(layout.leading == 2))(values)
    return crops[0] if boxes.ndim == 1 else crops


def blank(pixels: Array, unseen: Array) -> Array:
    """As in a masked assignment, a NaN that is covered or transparent is gone."""
    return jnp.where(unseen & ~jnp.isfinite(pixels), 0, pixels)


@in_parts
def paste(
    canvas: ArrayLike,
    patch: ArrayLike,
    position: ArrayLike | Sequence[float],
    *,
    alpha: ArrayLike | None = None,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Array:
    """Lays a patch on a canvas: a differentiable `canvas[..., top:top + h, left:left + w] = patch`.

    The result is differentiable with respect to all four arrays. What overhangs the canvas is dropped.

    Args:
        canvas: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D`
            spatial axes `S`.
        patch: Like the canvas, with any spatial shape. The batch or the channels may share one.
        position: Where the patch's low corner goes, in pixels: `(D,)` or `(N, D)` floats or integers, or a
            tuple of numbers and scalar arrays.
        alpha: The patch's opacity: a number, or an array of its spatial shape with or without `N` in front.
            The default is opaque.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in the canvas, the patch and the result.

    Returns:
        `canvas * (1 - splat(alpha)) + splat(alpha * patch)`, as a new array of the canvas's shape and
        floating type.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> ref_jax.paste(jnp.zeros(4), jnp.array([4.0, 8.0]), (0.25,)).tolist()
        [3.0, 7.0, 2.0, 0.0]
    """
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
        chex.assert_shape(alpha, patch.shape[1:])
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


@in_parts
def assign(
    canvas: ArrayLike,
    coords: ArrayLike,
    values: ArrayLike,
    *,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Array:
    """Writes values at real-valued positions: a differentiable `canvas[coords] = values`.

    A point between pixels is blended into each, points that collide are averaged, and points off the canvas
    are dropped. The result is differentiable with respect to all three arrays.

    Args:
        canvas: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D`
            spatial axes `S`.
        coords: `(*P, D)`: positions in pixels, as floats or integers. For a batch of images,
            `(N or 1, *P, D)`; only `(D,)` and `(P, D)` are shared without that first axis.
        values: What `sample(canvas, coords)` would return, or a number or array that broadcasts to it.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in the canvas, the values and the result.

    Returns:
        A new array of the canvas's shape and floating type. With `W = splat(1)` and `V = splat(values)`, it
        is `V / W` where `W` reaches 1, and `canvas * (1 - W) + V` elsewhere.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> coords, values = jnp.array([[0.25], [3.0], [3.0]]), jnp.array([2.0, 4.0, 6.0])
        >>> ref_jax.assign(jnp.full((5,), 10.0), coords, values).tolist()
        [4.0, 8.0, 10.0, 5.0, 10.0]
    """
    canvas, coords = as_array("canvas", canvas, dtypes.IMAGES), as_array("coords", coords, dtypes.POSITIONS)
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
