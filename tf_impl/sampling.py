"""Sampling at pixel coordinates, its two derivatives and its adjoint."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf
from tensorflow import Tensor

from gridtruth import dtypes, limits, options, shapes
from gridtruth.shapes import Layout
from tf_impl import kernels, primitives
from tf_impl.arguments import (
    Fill,
    Size,
    TensorLike,
    as_coords,
    as_fill,
    as_positions,
    as_tensor,
    components,
    compute_dtype,
    public,
    to_planes,
)
from tf_impl.complex_images import in_parts
from tf_impl.lengths import (
    Shape,
    as_size,
    count_of,
    require_pixels,
    require_shape,
    reshape,
    shape_of,
    values_of,
)
from tf_impl.masking import masked_pull, masked_slopes
from tf_impl.stencil import Stencil, stencil


class Taps(NamedTuple):
    """The pixels that each point reads, and their weights, as `taps` returns them.

    Attributes:
        indices: `(*P, T, D)` integers: the position of each of a point's `T` taps, always within the image.
        weights: `(*P, T)` floats.
    """

    indices: Tensor
    weights: Tensor


@public
@in_parts
def sample(
    image: TensorLike,
    coords: TensorLike,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    mask: TensorLike | None = None,
    prefilter: bool = True,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Tensor:
    """Interpolates an image at positions in pixels, where the centre of pixel `i` is `i`.

    The result is differentiable to any order with respect to `image` and `coords`, to `fill` if that is an
    array, and under `"linear"` to a floating `mask`. At a kink the derivative is the right-hand one. A NaN
    coordinate gives NaN at that point alone, and adds nothing to any gradient.

    Tensors, variables and NumPy arrays are accepted. Under `tf.function`, only the number of axes and `D`
    must be known.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        coords: `(*P, D)`: positions in pixels, as floats or integers. For a batch of images,
            `(N or 1, *P, D)`; only `(D,)` and `(P, D)` are shared without that first axis.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"` or `"catmull_rom"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        fill: What lies outside the image under `"zeros"`: a number, or `(C,)` with one value per channel.
        mask: `(*S)` or `(N, *S)`: bools or non-negative weights. Pixels where it is 0 are left out, and the
            other weights renormalised. It needs `"nearest"` or `"linear"`.
        prefilter: Has no effect, as only splines are prefiltered.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        `(*P)`, `(C, *P)` or `(N, C, *P)`, in the image's floating type. An integer or bool image keeps its
        type under `"nearest"`, and otherwise gives floats.

    Raises:
        ValueError: If a shape or an option is wrong.
        TypeError: If an argument has the wrong type.
        NoSplinesError: If `mode` is a spline.

    Example:
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> image = tf.constant([[0.0, 1.0, 2.0], [4.0, 5.0, 6.0]])
        >>> coords = tf.constant([[0.5, 1.0], [1.0, 2.5]])  # the second is half outside
        >>> tf_impl.sample(image, coords).numpy().tolist()
        [3.0, 3.0]
        >>> tf_impl.sample(image, coords, padding="border").numpy().tolist()
        [3.0, 6.0]
    """
    return _sample(
        image, coords, mode, padding, fill, mask, prefilter, indexing, channels_last, gradient=False
    )


@public
@in_parts
def spatial_gradient(
    image: TensorLike,
    coords: TensorLike,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    mask: TensorLike | None = None,
    prefilter: bool = True,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Tensor:
    """Returns the derivative of each value of `sample` with respect to its own position.

    These are the only entries of that Jacobian that are not 0, so the cost is linear in the points. The
    result is differentiable in turn. At a kink it is the right-hand derivative.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        coords: `(*P, D)`: positions in pixels, as floats or integers. For a batch of images,
            `(N or 1, *P, D)`; only `(D,)` and `(P, D)` are shared without that first axis.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"` or `"catmull_rom"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        fill: What lies outside the image under `"zeros"`: a number, or `(C,)` with one value per channel.
        mask: `(*S)` or `(N, *S)`: bools or non-negative weights. Pixels where it is 0 are left out, and the
            other weights renormalised. It needs `"nearest"` or `"linear"`.
        prefilter: Has no effect, as only splines are prefiltered.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        The shape of `sample`'s result with a last axis of length `D`, in the order of `indexing`. It has the
        image's floating type.

    Example:
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> image = tf.constant([[0.0, 1.0, 2.0], [4.0, 5.0, 6.0]])
        >>> tf_impl.spatial_gradient(image, tf.constant([0.5, 0.5])).numpy().tolist()
        [4.0, 1.0]
    """
    return _sample(
        image, coords, mode, padding, fill, mask, prefilter, indexing, channels_last, gradient=True
    )


def _sample(
    image: TensorLike,
    coords: TensorLike,
    mode: str,
    padding: str | Sequence[str],
    fill: Fill,
    mask: TensorLike | None,
    prefilter: bool,
    indexing: str,
    channels_last: bool,
    *,
    gradient: bool,
) -> Tensor:
    image, coords = as_tensor("image", image, dtypes.IMAGES), as_coords("coords", coords)
    channels_last, coords_shape = options.check_flag("channels_last", channels_last), shape_of(coords)
    layout = shapes.sample_layout(shape_of(image), coords_shape, channels_last)
    paddings = options.check_rule(mode, padding, len(layout.size))
    options.check_flag("prefilter", prefilter)
    xy = options.check_indexing(indexing)
    kernels.check_mode(mode)
    limits.check_linear_axes("coords", mode, len(paddings), "TensorFlow")
    result = dtypes.result_dtype(
        image.dtype.name, coords.dtype.name, exact=mode == "nearest" and not gradient
    )
    dtype = compute_dtype(image, coords) if result in dtypes.FLOATS else result
    fills = as_fill("fill", fill, layout, dtype)
    masks = None if mask is None else _mask_planes(mask, mode, paddings, layout)

    coords = require_pixels(coords, "image", layout.size)
    found = _stencil(coords, coords_shape, image, layout, mode, paddings, xy)
    planes, shape = to_planes(image, layout.batch, layout.size, layout), values_of(layout.result_shape)
    if not gradient:
        if masks is None:
            values = primitives.pull(planes, found, fills, dtype)
        else:
            values = masked_pull(planes, found, fills, masks, dtype)
        return tf.cast(reshape(values, shape), result)
    if masks is None:
        slopes = primitives.pull_slopes(planes, found, fills, dtype)
    else:
        slopes = masked_slopes(planes, found, masks, dtype)
    return tf.cast(reshape(tf.stack(slopes[::-1] if xy else slopes, axis=-1), (*shape, len(slopes))), result)


def _mask_planes(mask: TensorLike, mode: str, paddings: Sequence[str], layout: Layout) -> Tensor:
    mask = as_tensor("mask", mask, dtypes.PIXELS)
    options.check_mask_rule(mode, paddings)
    shape = shape_of(mask)
    shapes.check_mask_shape(shape, layout)
    accepted = [layout.size, (layout.batch, *layout.size), (1, *layout.size)]
    mask = require_shape(mask, shape, accepted, "mask must have the image's spatial shape")
    batch = shape[0] if len(shape) > len(layout.size) else 1
    return to_planes(mask, batch, layout.size, layout._replace(channels=1))


def _stencil(
    coords: Tensor,
    shape: Shape,
    other: Tensor,
    layout: Layout,
    mode: str,
    paddings: Sequence[str],
    xy: bool,
    *,
    stacked: bool = False,
) -> Stencil:
    """The taps of `coords`, which have that `shape`, with weights as wide as the `other` argument."""
    batch = shape[:1] if layout.batched_coords else (1,)
    rule = "coords must start with the batch size of the image, or with 1"
    coords = require_shape(coords, batch, [(layout.batch,), (1,)], rule)
    positions = components(as_positions(coords, other), batch[0], layout, xy)
    return stencil(
        values_of(layout.size), positions, mode, paddings, compute_dtype(coords, other), stacked=stacked
    )


@public
def taps(
    size: Size,
    coords: TensorLike,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    indexing: str = "ij",
) -> Taps:
    """Returns the pixels that each point reads, and their weights.

    They are the derivative of `sample` with respect to the image, in sparse form. A tap that falls on the
    fill has weight 0 and a legal index, and folded taps may share an index.

    A size may be or hold tensors.

    Args:
        size: The image's spatial shape: `D` integers, in array order.
        coords: `(*P, D)`: positions in pixels, as floats or integers.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"` or `"catmull_rom"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.

    Returns:
        `Taps` of integer `indices` `(*P, T, D)`, in the order of `indexing`, and floating `weights`
        `(*P, T)`. `T` is the kernel's taps per axis to the power `D`.

    Example:
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> indices, weights = tf_impl.taps((4,), tf.constant([1.25]))
        >>> indices.numpy().tolist(), weights.numpy().tolist()
        ([[1], [2]], [0.75, 0.25])
    """
    coords = as_coords("coords", coords)
    shape = shape_of(coords)
    size = shapes.check_positions("coords", shape, as_size("size", size))
    paddings, xy = options.check_rule(mode, padding, len(size)), options.check_indexing(indexing)
    kernels.check_mode(mode)

    flat = tf.reshape(as_positions(require_pixels(coords, "size", size)), (-1, len(size)))
    positions, step = tf.unstack(flat, axis=1), -1 if xy else 1
    found = stencil(values_of(size), positions[::step], mode, paddings, compute_dtype(coords), stacked=True)
    (weights,) = found.pixel_weights()
    indices = tf.stack([found.indices(axis)[0] for axis in range(len(size))][::step])
    each = (*values_of(shape[:-1]), weights.shape[0])
    return Taps(
        indices=reshape(tf.transpose(indices), (*each, len(size))),
        weights=reshape(tf.transpose(weights), each),
    )


@public
@in_parts
def splat(
    values: TensorLike,
    coords: TensorLike,
    shape: Size,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    indexing: str = "ij",
    channels_last: bool = False,
) -> Tensor:
    """Adds `values` into an image of zeros at `coords`: the exact adjoint of `sample` at `fill=0`.

    The result is differentiable with respect to `values` and `coords`. A point with a NaN coordinate is
    dropped.

    A size may be or hold tensors.

    Args:
        values: `(*P)`, `(C, *P)` or `(N, C, *P)`, as sampling an image of that `shape` would give: floats,
            complex numbers, integers or bools.
        coords: `(*P, D)`: positions in pixels, as floats or integers. For a batch of images,
            `(N or 1, *P, D)`; only `(D,)` and `(P, D)` are shared without that first axis.
        shape: The whole image's shape, as integers: `(*S)`, `(C, *S)` or `(N, C, *S)`.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"` or `"catmull_rom"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in `values`, in `shape` and in the result.

    Returns:
        An image of that `shape`, in the floating type of `values`, or else in float32 or wider.

    Example:
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> tf_impl.splat(tf.constant([8.0]), tf.constant([[1.25]]), (4,)).numpy().tolist()
        [0.0, 6.0, 2.0, 0.0]
    """
    values, coords = as_tensor("values", values, dtypes.IMAGES), as_coords("coords", coords)
    channels_last = options.check_flag("channels_last", channels_last)
    values_shape, coords_shape = shape_of(values), shape_of(coords)
    shape = shapes.check_size("shape", as_size("shape", shape), least=0)
    layout = shapes.splat_layout(values_shape, coords_shape, shape, channels_last)
    paddings, xy = options.check_rule(mode, padding, len(layout.size)), options.check_indexing(indexing)
    kernels.check_mode(mode)

    rule = "values must have the shape that sampling an image of that shape at coords gives"
    values = require_shape(values, values_shape, [layout.result_shape], rule)
    found = _stencil(
        require_pixels(coords, "shape", layout.size),
        coords_shape,
        values,
        layout,
        mode,
        paddings,
        xy,
        stacked=True,
    )
    planes = to_planes(tf.cast(values, compute_dtype(values, coords)), layout.batch, layout.points, layout)
    image = reshape(primitives.push(planes, found, count_of(layout.size)), values_of(shape))
    return tf.cast(image, dtypes.result_dtype(values.dtype.name, coords.dtype.name, exact=False))
