"""Sampling at pixel coordinates, its two derivatives and its adjoint."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gridtruth import dtypes, options, shapes
from gridtruth.shapes import Layout
from ref_jax import lifting, splines
from ref_jax.arguments import Fill, as_array, as_fill, as_positions, from_batch, to_batch, widen
from ref_jax.point import Sampler


class Taps(NamedTuple):
    indices: Array  # (*P, T, D)
    weights: Array  # (*P, T)


def sample(
    image: ArrayLike,
    coords: ArrayLike,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    mask: ArrayLike | None = None,
    prefilter: bool = True,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Array:
    """The image's values at `coords`, where the centre of pixel `i` is `i`.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`.
        coords: `(*P, D)`; for a batch `(D,)`, `(P, D)` or `(N or 1, *P, D)`.
        mode: `nearest`, `linear`, `cubic`, `catmull_rom` or `spline2` to `spline5`.
        padding: `zeros`, `border`, `reflect`, `mirror`, `wrap` or `extrapolate`; one, or one per axis.
        fill: what lies outside under `zeros`: a number, or one value per channel.
        mask: `(*S)` or `(N, *S)`. Pixels where it is 0 are left out, and the other weights renormalised.
        prefilter: false if the image already holds a spline's coefficients.
        indexing: `"xy"` if the components of a position come last axis first.
        channels_last: true if channels come last, in the image and in the result.

    Returns:
        `(*P)`, `(C, *P)` or `(N, C, *P)`, in the image's floating type.
    """
    return _sample(
        image, coords, mode, padding, fill, mask, prefilter, indexing, channels_last, gradient=False
    )


def spatial_gradient(
    image: ArrayLike,
    coords: ArrayLike,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    mask: ArrayLike | None = None,
    prefilter: bool = True,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Array:
    """The derivative of `sample` by each point's own position: its result with a last axis of length `D`."""
    return _sample(
        image, coords, mode, padding, fill, mask, prefilter, indexing, channels_last, gradient=True
    )


def _sample(
    image: ArrayLike,
    coords: ArrayLike,
    mode: str,
    padding: str | Sequence[str],
    fill: Fill,
    mask: ArrayLike | None,
    prefilter: bool,
    indexing: str,
    channels_last: bool,
    *,
    gradient: bool,
) -> Array:
    image, coords = as_array("image", image, dtypes.PIXELS), as_array("coords", coords, dtypes.POSITIONS)
    layout = shapes.sample_layout(
        image.shape, coords.shape, options.check_flag("channels_last", channels_last)
    )
    paddings = options.check_rule(mode, padding, len(layout.size))
    prefilter, xy = options.check_flag("prefilter", prefilter), options.check_indexing(indexing)
    result = dtypes.result_dtype(image.dtype.name, coords.dtype.name, mode == "nearest" and not gradient)
    compute = dtypes.compute_dtype(image.dtype.name, coords.dtype.name)
    fills = as_fill("fill", fill, layout, compute if result in dtypes.FLOATS else result)
    if mask is not None:
        mask = as_array("mask", mask, dtypes.PIXELS)
        options.check_mask_rule(mode, paddings)
        shapes.check_mask_shape(mask.shape, layout)
        mask = mask if mask.ndim > len(layout.size) else mask[None]

    points = _positions(coords.astype(compute) if gradient else coords, compute, xy, layout)
    sampler = Sampler(mode, paddings, splines.margins(mode, paddings, prefilter), compute)
    values = lifting.sample_batch(to_batch(image, layout), points, fills, mask, sampler, prefilter, gradient)
    if gradient:
        return from_batch(values[..., ::-1] if xy else values, layout, channel_axis=-2).astype(result)
    return from_batch(values, layout).astype(result)


def _positions(coords: Array, compute: str, xy: bool, layout: Layout | None = None) -> Array:
    """Coords in array order, with a batch axis if there is a `layout`."""
    coords = as_positions(coords, compute)
    coords = coords[..., ::-1] if xy else coords
    return coords if layout is None or layout.batched_coords else coords[None]


def taps(
    size: Sequence[int],
    coords: ArrayLike,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    indexing: str = "ij",
) -> Taps:
    """The pixels that each point reads and their weights: the derivative of `sample` by the image.

    A tap that falls on the fill has weight 0 and a legal index. A spline's taps weigh its coefficients.
    """
    coords = as_array("coords", coords, dtypes.POSITIONS)
    size = shapes.check_positions("coords", coords.shape, size)
    paddings, xy = options.check_rule(mode, padding, len(size)), options.check_indexing(indexing)
    compute = dtypes.compute_dtype(coords.dtype.name)
    sampler = Sampler(mode, paddings, splines.margins(mode, paddings, prefilter=False), compute)
    indices, weights = lifting.taps_of_points(size, _positions(coords, compute, xy), sampler)
    return Taps(indices[..., ::-1] if xy else indices, weights)


def splat(
    values: ArrayLike,
    coords: ArrayLike,
    shape: Sequence[int],
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    indexing: str = "ij",
    channels_last: bool = False,
) -> Array:
    """Adds `values` into an image of zeros at `coords`: the exact adjoint of `sample` at `fill=0`.

    `shape` is the whole image's, and `values` has the shape that sampling such an image would give.
    """
    values, coords = as_array("values", values, dtypes.PIXELS), as_array("coords", coords, dtypes.POSITIONS)
    channels_last = options.check_flag("channels_last", channels_last)
    layout = shapes.splat_layout(values.shape, coords.shape, shape, channels_last)
    paddings, xy = options.check_rule(mode, padding, len(layout.size)), options.check_indexing(indexing)
    compute = dtypes.compute_dtype(values.dtype.name, coords.dtype.name)
    sampler = Sampler(mode, paddings, splines.margins(mode, paddings, prefilter=True), compute)
    points = _positions(coords, compute, xy, layout)
    images = lifting.splat_batch(to_batch(values, layout), points, layout.size, sampler)
    return from_batch(images, layout).astype(
        dtypes.result_dtype(values.dtype.name, coords.dtype.name, exact=False)
    )


def spline_filter(
    image: ArrayLike,
    ndim: int,
    *,
    mode: str = "linear",
    padding: str | Sequence[str],
    channels_last: bool = False,
) -> Array:
    """Coefficients to sample with `prefilter=False` and the same `mode` and `padding`.

    The image's last `ndim` axes are space. A mode that is no spline has the pixels for coefficients.
    """
    image = as_array("image", image, dtypes.PIXELS)
    layout = shapes.filter_layout(image.shape, ndim, options.check_flag("channels_last", channels_last))
    paddings = options.check_filter_rule(mode, padding, len(layout.size))
    images = widen(to_batch(image, layout))
    if mode in options.SPLINES:
        images = lifting.filter_batch(images, mode, paddings)
    return jnp.astype(
        from_batch(images, layout), dtypes.result_dtype(image.dtype.name, "float32", exact=False)
    )
