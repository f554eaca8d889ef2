"""Moving an image by a matrix or along a flow, by reading from where that points."""

from collections.abc import Sequence
from math import prod

import tensorflow as tf
from tensorflow import Tensor

from gridtruth import dtypes, options
from gridtruth import indexing as rules
from tf_impl.arguments import Fill, Size, TensorLike, as_coords, as_tensor, public, widen
from tf_impl.complex_images import in_parts
from tf_impl.division import divide
from tf_impl.elementwise import keep, select
from tf_impl.grids import pixel_grid
from tf_impl.lengths import (
    Length,
    as_number,
    as_size,
    require_pixels,
    require_shape,
    reshape,
    shape_of,
    value_of,
    values_of,
)
from tf_impl.sampling import sample


def _matrix_coords(matrices: Tensor, batch: Length, size: Sequence[Length], xy: bool) -> Tensor:
    """Returns the coords `(batch, prod(size), D)` to which that many matrices map a grid's pixels."""
    ndim, rows = len(size), matrices.shape[-2]
    # TF32 would narrow a matrix product, so each axis in array order adds its own term.
    *columns, mapped = tf.unstack(reshape(matrices, (batch, 1, rows, ndim + 1)), axis=-1)
    for axis, (column, length) in enumerate(zip(columns[::-1] if xy else columns, size, strict=True)):
        steps = tf.cast(tf.range(as_number(length, tf.int64)), mapped.dtype)
        mapped = tf.expand_dims(mapped, 2) + tf.expand_dims(column, 2) * tf.expand_dims(steps, 1)
        mapped = reshape(mapped, (batch, prod(size[: axis + 1]), rows))
    if rows == ndim:
        return mapped
    *components, divisor = tf.unstack(mapped, axis=-1)
    return tf.stack([_quotient(x, divisor) for x in components], axis=-1)


def _quotient(x: Tensor, divisor: Tensor) -> Tensor:
    """Returns `x / divisor`, with no derivative where that would overflow: a horizon spoils no gradient."""
    value = tf.stop_gradient(x / divisor)
    finite = tf.math.is_finite(value / divisor)
    return select(finite, divide(keep(finite, x), select(finite, divisor, tf.ones((), x.dtype))), value)


@public
@in_parts
def transform(
    image: TensorLike,
    matrix: TensorLike,
    size: Size | None = None,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    mask: TensorLike | None = None,
    prefilter: bool = True,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Tensor:
    """Warps an image by an affine or projective matrix, in pixels: `out[p] = image[matrix @ (p, 1)]`.

    The matrix maps the result's coords to the image's, as in SciPy's `affine_transform`. With `indexing="xy"`
    it is OpenCV's under `WARP_INVERSE_MAP`. The result equals `sample` at those coords, and is differentiable
    with respect to the matrix too.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        matrix: Floats or integers: `(D, D + 1)`, whose last column is the shift, or `(D + 1, D + 1)`, whose
            last row gives the divisor of each position. With a leading `N`, each image of a batch has its
            own.
        size: The result's spatial shape: `D` integers, in array order. The default is the image's.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"` or `"catmull_rom"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        fill: What lies outside the image under `"zeros"`: a number, or `(C,)` with one value per channel.
        mask: `(*S)` or `(N, *S)`: bools or non-negative weights. Pixels where it is 0 are left out, and the
            other weights renormalised. It needs `"nearest"` or `"linear"`.
        prefilter: Has no effect, as only splines are prefiltered.
        indexing: `"xy"` if the matrix acts on `(x, y[, z], 1)`, and `"ij"` if on coords in array order.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        `(*size)`, `(C, *size)` or `(N, C, *size)`, in the image's floating type. An integer or bool image
        keeps its type under `"nearest"`, and otherwise gives floats. Where a divisor is 0 the position is
        infinite or NaN: `sample`'s rules give the value there, and the point adds nothing to the matrix's
        gradient.

    Raises:
        ValueError: If a shape or an option is wrong.
        TypeError: If an argument has the wrong type.
        NoSplinesError: If `mode` is a spline.

    Example:
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> image = tf.constant([[0.0, 1.0, 2.0], [4.0, 5.0, 6.0]])
        >>> matrix = tf.constant([[1.0, 0.0, 0.0], [0.0, 1.0, 0.5]])  # reads half a pixel to the right
        >>> tf_impl.transform(image, matrix, (2, 2)).numpy().tolist()
        [[0.5, 1.5], [4.5, 5.5]]
    """
    image, matrix = as_tensor("image", image, dtypes.IMAGES), as_tensor("matrix", matrix, dtypes.POSITIONS)
    if not matrix.shape[-2:].is_fully_defined():
        raise ValueError(
            f"matrix must have a known number of rows and columns; got shape {matrix.shape}. "
            "State it with tf.ensure_shape"
        )
    channels_last, shape = options.check_flag("channels_last", channels_last), shape_of(matrix)
    layout = rules.transform_layout(shape_of(image), shape, as_size("size", size), channels_last)
    options.check_rule(mode, padding, len(layout.size))
    xy = options.check_indexing(indexing)
    batch = shape[:-2] or (1,)
    rule = "matrix must start with the batch size of the image, or with 1"
    matrix = require_shape(matrix, batch, [(layout.batch,), (1,)], rule)
    matrices = widen(require_pixels(matrix, "image" if size is None else "size", layout.points), image)

    items, lengths = value_of(batch[0]), values_of(layout.points)
    coords = _matrix_coords(matrices, items, lengths, xy)
    leading = [items] if layout.leading == 2 else []
    return sample(
        image,
        reshape(coords, (*leading, *lengths, len(lengths))),
        mode=mode,
        padding=padding,
        fill=fill,
        mask=mask,
        prefilter=prefilter,
        indexing=indexing,
        channels_last=channels_last,
    )


@public
@in_parts
def warp(
    image: TensorLike,
    flow: TensorLike,
    *,
    indexing: str,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    mask: TensorLike | None = None,
    prefilter: bool = True,
    channels_last: bool = False,
) -> Tensor:
    """Warps an image backward along a flow, as `grid_sample` does: `out[p] = image[p + flow[p]]`.

    The result is differentiable with respect to the image and the flow.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        flow: Displacements in pixels, as floats or integers: `(*S, D)`, shared by a batch, or `(N, *S, D)`.
        indexing: `"xy"` if the flow holds the last axis first, as most optical flow does, or `"ij"` if it is
            in array order. It has no default, because a wrong guess would be silent.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"` or `"catmull_rom"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        fill: What lies outside the image under `"zeros"`: a number, or `(C,)` with one value per channel.
        mask: `(*S)` or `(N, *S)`: bools or non-negative weights. Pixels where it is 0 are left out, and the
            other weights renormalised. It needs `"nearest"` or `"linear"`.
        prefilter: Has no effect, as only splines are prefiltered.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        An image of the same shape, in the image's floating type. An integer or bool image keeps its type
        under `"nearest"`, and otherwise gives floats.

    Raises:
        NoSplinesError: If `mode` is a spline.

    Example:
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> row, flow = tf.constant([1.0, 2.0, 3.0]), tf.ones((3, 1))
        >>> tf_impl.warp(row, flow, indexing="ij").numpy().tolist()
        [2.0, 3.0, 0.0]
    """
    image, flow = as_tensor("image", image, dtypes.IMAGES), as_coords("flow", flow)
    channels_last, shape = options.check_flag("channels_last", channels_last), shape_of(flow)
    layout = rules.flow_layout(shape_of(image), shape, channels_last)
    ndim = len(layout.size)
    accepted = [(*batch, *layout.size, ndim) for batch in [(), (layout.batch,), (1,)]]
    rule = "flow must have the image's spatial shape, after its batch size or 1 if it has a batch axis"
    flow = widen(require_shape(flow, shape, accepted, rule), image)

    # The points are joined for the sum, as TensorFlow broadcasts no more than five axes.
    batch, lengths = value_of(shape[0]) if layout.batched_coords else 1, values_of(layout.size)
    grid = pixel_grid(lengths, indexing=indexing, dtype=flow.dtype)
    coords = reshape(grid, (prod(lengths), ndim)) + reshape(flow, (batch, prod(lengths), ndim))
    leading = [batch] if layout.leading == 2 else []
    return sample(
        image,
        reshape(coords, (*leading, *lengths, ndim)),
        mode=mode,
        padding=padding,
        fill=fill,
        mask=mask,
        prefilter=prefilter,
        indexing=indexing,
        channels_last=channels_last,
    )
