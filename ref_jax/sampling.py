"""Sampling at pixel coordinates, its two derivatives and its adjoint."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gridtruth import dtypes, limits, options, shapes
from gridtruth.shapes import Layout
from gridtruth.spline_fill import check_spline_fill
from ref_jax import lifting, splines
from ref_jax.arguments import Fill, as_array, as_fill, as_positions, from_batch, is_readable, to_batch, widen
from ref_jax.complex_images import in_parts
from ref_jax.point import Sampler


class Taps(NamedTuple):
    """The pixels that each point reads, and their weights, as `taps` returns them.

    Attributes:
        indices: `(*P, T, D)` integers: the position of each of a point's `T` taps, always within the image.
        weights: `(*P, T)` floats.
    """

    indices: Array
    weights: Array


@in_parts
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
    """Interpolates an image at positions in pixels, where the centre of pixel `i` is `i`.

    The result is differentiable to any order with respect to `image` and `coords`, to `fill` if that is an
    array, and under `"linear"` to a floating `mask`. At a kink the derivative is the right-hand one. A NaN
    coordinate gives NaN at that point alone, and adds nothing to any gradient.

    Under `jax.jit`, the options other than `fill` and `mask` must be static.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        coords: `(*P, D)`: positions in pixels, as floats or integers. For a batch of images,
            `(N or 1, *P, D)`; only `(D,)` and `(P, D)` are shared without that first axis.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"`, `"catmull_rom"`, or `"spline2"` to `"spline5"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        fill: What lies outside the image under `"zeros"`: a number, or `(C,)` with one value per channel.
        mask: `(*S)` or `(N, *S)`: bools or non-negative weights. Pixels where it is 0 are left out, and the
            other weights renormalised. It needs `"nearest"` or `"linear"`.
        prefilter: False if the image already holds a spline's coefficients, from `spline_filter`.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        `(*P)`, `(C, *P)` or `(N, C, *P)`, in the image's floating type. An integer or bool image keeps its
        type under `"nearest"`, and otherwise gives floats.

    Raises:
        ValueError: If a shape or an option is wrong.
        TypeError: If an argument has the wrong type.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> image = jnp.array([[0.0, 1.0, 2.0], [4.0, 5.0, 6.0]])
        >>> coords = jnp.array([[0.5, 1.0], [1.0, 2.5]])  # the second is half outside
        >>> ref_jax.sample(image, coords).tolist()
        [3.0, 3.0]
        >>> ref_jax.sample(image, coords, padding="border").tolist()
        [3.0, 6.0]
    """
    return _sample(
        image, coords, mode, padding, fill, mask, prefilter, indexing, channels_last, gradient=False
    )


@in_parts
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
    """Returns the derivative of each value of `sample` with respect to its own position.

    These are the only entries of that Jacobian that are not 0, so the cost is linear in the points. The
    result is differentiable in turn. At a kink it is the right-hand derivative.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        coords: `(*P, D)`: positions in pixels, as floats or integers. For a batch of images,
            `(N or 1, *P, D)`; only `(D,)` and `(P, D)` are shared without that first axis.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"`, `"catmull_rom"`, or `"spline2"` to `"spline5"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        fill: What lies outside the image under `"zeros"`: a number, or `(C,)` with one value per channel.
        mask: `(*S)` or `(N, *S)`: bools or non-negative weights. Pixels where it is 0 are left out, and the
            other weights renormalised. It needs `"nearest"` or `"linear"`.
        prefilter: False if the image already holds a spline's coefficients, from `spline_filter`.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        The shape of `sample`'s result with a last axis of length `D`, in the order of `indexing`. It has the
        image's floating type.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> image = jnp.array([[0.0, 1.0, 2.0], [4.0, 5.0, 6.0]])
        >>> ref_jax.spatial_gradient(image, jnp.array([0.5, 0.5])).tolist()
        [4.0, 1.0]
    """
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
    image, coords = as_array("image", image, dtypes.IMAGES), as_array("coords", coords, dtypes.POSITIONS)
    layout = shapes.sample_layout(
        image.shape, coords.shape, options.check_flag("channels_last", channels_last)
    )
    paddings = options.check_rule(mode, padding, len(layout.size))
    prefilter, xy = options.check_flag("prefilter", prefilter), options.check_indexing(indexing)
    result = dtypes.result_dtype(image.dtype.name, coords.dtype.name, mode == "nearest" and not gradient)
    compute = dtypes.compute_dtype(image.dtype.name, coords.dtype.name)
    fills = as_fill("fill", fill, layout, compute if result in dtypes.FLOATS else result)
    check_spline_fill("fill", fill, mode, paddings, prefilter, is_readable)
    if mask is not None:
        mask = as_array("mask", mask, dtypes.PIXELS)
        options.check_mask_rule(mode, paddings)
        shapes.check_mask_shape(mask.shape, layout)
        mask = mask if mask.ndim > len(layout.size) else mask[None]

    points = _positions(coords.astype(compute) if gradient else coords, compute, xy, layout)
    sampler = _sampler(mode, paddings, compute, prefilter=prefilter)
    values = lifting.sample_batch(to_batch(image, layout), points, fills, mask, sampler, prefilter, gradient)
    if gradient:
        return from_batch(values[..., ::-1] if xy else values, layout, channel_axis=-2).astype(result)
    return from_batch(values, layout).astype(result)


def _sampler(mode: str, paddings: tuple[str, ...], compute: str, *, prefilter: bool) -> Sampler:
    limits.check_linear_axes("coords", mode, len(paddings), "JAX")
    return Sampler(mode, paddings, splines.margins(mode, paddings, prefilter), compute)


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
    """Returns the pixels that each point reads, and their weights.

    They are the derivative of `sample` with respect to the image, in sparse form. A tap that falls on the
    fill has weight 0 and a legal index, and folded taps may share an index. A spline's taps weigh its
    coefficients.

    Args:
        size: The image's spatial shape: `D` integers, in array order.
        coords: `(*P, D)`: positions in pixels, as floats or integers.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"`, `"catmull_rom"`, or `"spline2"` to `"spline5"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.

    Returns:
        `Taps` of integer `indices` `(*P, T, D)`, in the order of `indexing`, and floating `weights`
        `(*P, T)`. `T` is the kernel's taps per axis to the power `D`.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> indices, weights = ref_jax.taps((4,), jnp.array([1.25]))
        >>> indices.tolist(), weights.tolist()
        ([[1], [2]], [0.75, 0.25])
    """
    coords = as_array("coords", coords, dtypes.POSITIONS)
    size = shapes.check_positions("coords", coords.shape, size)
    paddings, xy = options.check_rule(mode, padding, len(size)), options.check_indexing(indexing)
    compute = dtypes.compute_dtype(coords.dtype.name)
    sampler = _sampler(mode, paddings, compute, prefilter=False)
    indices, weights = lifting.taps_of_points(size, _positions(coords, compute, xy), sampler)
    return Taps(indices[..., ::-1] if xy else indices, weights)


@in_parts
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

    The result is differentiable with respect to `values` and `coords`. A point with a NaN coordinate is
    dropped.

    Args:
        values: `(*P)`, `(C, *P)` or `(N, C, *P)`, as sampling an image of that `shape` would give: floats,
            complex numbers, integers or bools.
        coords: `(*P, D)`: positions in pixels, as floats or integers. For a batch of images,
            `(N or 1, *P, D)`; only `(D,)` and `(P, D)` are shared without that first axis.
        shape: The whole image's shape, as integers: `(*S)`, `(C, *S)` or `(N, C, *S)`.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"`, `"catmull_rom"`, or `"spline2"` to `"spline5"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in `values`, in `shape` and in the result.

    Returns:
        An image of that `shape`, in the floating type of `values`, or else in float32 or wider.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> ref_jax.splat(jnp.array([8.0]), jnp.array([[1.25]]), (4,)).tolist()
        [0.0, 6.0, 2.0, 0.0]
    """
    values, coords = as_array("values", values, dtypes.IMAGES), as_array("coords", coords, dtypes.POSITIONS)
    channels_last = options.check_flag("channels_last", channels_last)
    layout = shapes.splat_layout(values.shape, coords.shape, shape, channels_last)
    paddings, xy = options.check_rule(mode, padding, len(layout.size)), options.check_indexing(indexing)
    compute = dtypes.compute_dtype(values.dtype.name, coords.dtype.name)
    sampler = _sampler(mode, paddings, compute, prefilter=True)
    points = _positions(coords, compute, xy, layout)
    images = lifting.splat_batch(to_batch(values, layout), points, layout.size, sampler)
    return from_batch(images, layout).astype(
        dtypes.result_dtype(values.dtype.name, coords.dtype.name, exact=False)
    )


@in_parts
def spline_filter(
    image: ArrayLike,
    ndim: int,
    *,
    mode: str = "linear",
    padding: str | Sequence[str],
    channels_last: bool = False,
) -> Array:
    """Computes a spline's coefficients, to filter an image once and sample it many times.

    Pass them to `sample` with `prefilter=False` and the same `mode` and `padding`.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        ndim: `D`, the number of spatial axes.
        mode: `"spline2"` to `"spline5"`. Any other mode of `sample` has the pixels for its coefficients.
        padding: `"reflect"`, `"mirror"` or `"wrap"`. One name, or a tuple with one per axis.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        The coefficients, in the image's shape and floating type. An integer or bool image gives float32.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> rule = {"mode": "spline3", "padding": "mirror"}
        >>> coefficients = ref_jax.spline_filter(jnp.array([2.0, 3.0, 7.0, 13.0]), 1, **rule)
        >>> value = ref_jax.sample(coefficients, jnp.array([2.0]), prefilter=False, **rule)
        >>> round(float(value), 3)  # the spline passes through the pixels
        7.0
    """
    image = as_array("image", image, dtypes.IMAGES)
    layout = shapes.filter_layout(image.shape, ndim, options.check_flag("channels_last", channels_last))
    paddings = options.check_filter_rule(mode, padding, len(layout.size))
    images = widen(to_batch(image, layout))
    if mode in options.SPLINES:
        images = lifting.filter_batch(images, mode, paddings)
    return jnp.astype(
        from_batch(images, layout), dtypes.result_dtype(image.dtype.name, "float32", exact=False)
    )
