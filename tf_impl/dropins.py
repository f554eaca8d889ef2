"""PyTorch's and SciPy's functions: their treatment of a coordinate, then `pull`."""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from gridtruth import dtypes, limits, options, shapes
from tf_impl import kernels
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
    is_array,
    public,
    to_planes,
    widen,
)
from tf_impl.base_grid import base_positions
from tf_impl.complex_images import in_parts
from tf_impl.elementwise import fmod, keep, select, sign
from tf_impl.grids import unnormalize
from tf_impl.lengths import (
    Length,
    as_number,
    as_size,
    count_of,
    require_pixels,
    require_shape,
    reshape,
    shape_of,
    value_of,
    values_of,
)
from tf_impl.primitives import pull
from tf_impl.stencil import stencil

# SciPy's `constant` and `wrap` move the position, and then take mirrored taps.
_SCIPY_PADDINGS = {
    "constant": "mirror",
    "grid-constant": "zeros",
    "nearest": "border",
    "reflect": "reflect",
    "grid-mirror": "reflect",
    "mirror": "mirror",
    "wrap": "mirror",
    "grid-wrap": "wrap",
}


def _reflect(p: Tensor, low: float, span: Tensor) -> Tensor:
    """`p` folded into `[low, low + span]` by mirrors at both ends."""
    phase = sign(p >= low, p.dtype) * (p - low) % tf.maximum(2 * span, 1)
    return select((p >= low) & (p < low + span), p, low + select(phase < span, phase, 2 * span - phase))


def _torch_position(x: Tensor, length: Length, mode: str, padding: str, corners: bool) -> Tensor:
    """A normalized coordinate in pixels, folded as PyTorch does. One that is not finite stays as it is."""
    finite, reflects = tf.math.is_finite(x), padding in ("reflect", "mirror")
    p = keep(finite, x)
    p = unnormalize(fmod(p, 4.0) if reflects else p, length, corners)  # a period, so that no x overflows
    if mode != "bicubic" and padding != "zeros":
        last = as_number(length - 1, p.dtype)
        if reflects:
            p = _reflect(p, 0.0, last) if corners else _reflect(p, -0.5, last + 1)
        # The slope is 0 on the edges too.
        p = select(p < last, keep(p > 0, p), last)
    return select(finite, p, tf.stop_gradient(x))


@public
@in_parts
def grid_sample(
    input: TensorLike,
    grid: TensorLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    channels_last: bool = False,
) -> Tensor:
    """Samples images at normalized positions, like `torch.nn.functional.grid_sample`.

    Values and gradients equal PyTorch's, ties and kinks included. Beyond that, it has derivatives of any
    order in both modes, mixes types, and lets either batch be 1.

    Args:
        input: `(N, C, H, W)` or `(N, C, D, H, W)`: floats, complex numbers, integers or bools.
        grid: `(N, H_out, W_out, 2)` or `(N, D_out, H_out, W_out, 3)`: positions from -1 to 1 in the order
            `(x, y[, z])`, where x runs along `W`. Floats or integers.
        mode: `"bilinear"`, `"nearest"` or `"bicubic"`, for images and volumes alike.
        padding_mode: What lies outside the image: `"zeros"`, `"border"` or `"reflection"`.
        align_corners: True if -1 and 1 are the centres of the first and last pixels. If False or None, they
            are those pixels' outer edges.
        channels_last: True if channels come last, in `input` and in the result.

    Returns:
        `(N, C, H_out, W_out)` or `(N, C, D_out, H_out, W_out)`, in the image's floating type. An integer or
        bool image keeps its type under `"nearest"`, and otherwise gives floats.

    Example:
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> image = tf.constant([[[[0.0, 1.0], [2.0, 3.0]]]])
        >>> grid = tf.constant([[[[0.0, 0.0], [1.0, -1.0]]]])  # the middle, and the top right
        >>> tf_impl.grid_sample(image, grid, align_corners=True).numpy().tolist()
        [[[[1.5, 1.0]]]]
    """
    image, grid = as_tensor("input", input, dtypes.IMAGES), as_tensor("grid", grid, dtypes.POSITIONS)
    channels_last = options.check_flag("channels_last", channels_last)
    image_shape, grid_shape = shape_of(image), shape_of(grid)
    layout = shapes.grid_sample_layout(image_shape, grid_shape, channels_last)
    corners = options.check_grid_sample_options(mode, padding_mode, align_corners)
    if grid.shape[-1] is None:
        grid = tf.ensure_shape(grid, (*grid.shape[:-1], len(layout.size)))
    rule = "grid must start with the batch size of input, or with 1"
    images, grids = batches = image_shape[0], grid_shape[0]
    grid = require_shape(grid, batches, [(images, images), (images, 1), (1, grids)], rule)
    grid = widen(require_pixels(grid, "input", layout.size), image)

    padding = options.grid_sample_padding(padding_mode, corners)
    size = values_of(layout.size)
    positions = [
        _torch_position(x, length, mode, padding, corners)
        for x, length in zip(components(grid, grids, layout, reverse=True), size, strict=True)
    ]
    kernel = options.GRID_SAMPLE_KERNELS[mode]
    found = stencil(size, positions, kernel, [padding] * len(size), grid.dtype.name, ties_to_even=True)
    result = dtypes.result_dtype(image.dtype.name, grid.dtype.name, exact=mode == "nearest")
    planes = to_planes(image, images, layout.size, layout)
    values = pull(planes, found, None, grid.dtype.name if result in dtypes.FLOATS else result)
    shape = layout._replace(batch=shape_of(values)[0]).result_shape
    return tf.cast(reshape(values, values_of(shape)), result)


@public
def affine_grid(
    theta: TensorLike, size: Size, align_corners: bool | None = None, *, channels_last: bool = False
) -> Tensor:
    """Makes the grid of an affine map for `grid_sample`, like `torch.nn.functional.affine_grid`.

    `size` may be `tf.shape(image)`, or `image.shape` if only its batch and channels are unknown.

    Args:
        theta: `(N, 2, 3)` or `(N, 3, 4)` floats. Each matrix maps a normalized `(x, y[, z], 1)` of the result
            to the position to read.
        size: The shape of the images to be made, as integers: `(N, C, H, W)` or `(N, C, D, H, W)`.
        align_corners: True if -1 and 1 are the centres of the first and last pixels. If False or None, they
            are those pixels' outer edges. Give `grid_sample` the same.
        channels_last: True if `size` has its channels last.

    Returns:
        `(N, H, W, 2)` or `(N, D, H, W, 3)`, in the type of `theta`.

    Example:
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> theta = tf.constant([[[1.0, 0.0, 0.25], [0.0, 1.0, 0.0]]])  # reads further to the right
        >>> tf_impl.affine_grid(theta, (1, 1, 1, 2)).numpy().tolist()
        [[[[-0.25, 0.0], [0.75, 0.0]]]]
    """
    theta = as_tensor("theta", theta, dtypes.FLOATS)
    channels_last, shape = options.check_flag("channels_last", channels_last), shape_of(theta)
    size = as_size("size", size, unused=(0, -1 if channels_last else 1))
    size = shapes.check_size("size", size, least=0, allocated=False)
    spatial = shapes.affine_grid_size(shape, size, channels_last)
    corners = options.check_align_corners(align_corners)
    ndim, any_batch = len(spatial), value_of(size[0]) is None
    expected = (shape[0] if any_batch else size[0], ndim, ndim + 1)
    rule = f"theta must have shape (N, {ndim}, {ndim + 1}), with the N of size"
    matrices = widen(require_pixels(require_shape(theta, shape, [expected], rule), "size", spatial))

    # Sums, as a matrix product would be narrowed by TF32. Each axis in turn spreads the grid along itself.
    batch, lengths = value_of(shape[0]), values_of(spatial)
    *columns, grid = tf.unstack(reshape(matrices, (batch, 1, 1, ndim, ndim + 1)), axis=-1)
    for done, (column, length) in enumerate(zip(columns, lengths[::-1], strict=True)):
        x = base_positions(length, corners, grid.dtype)
        grid = reshape(grid, (batch, 1, prod(lengths[ndim - done :]), ndim)) + x[:, None, None] * column
    return tf.cast(reshape(grid, (batch, *lengths, ndim)), theta.dtype)


def _scipy_position(p: Tensor, length: Length, order: int, mode: str) -> Tensor:
    last = as_number(length - 1, p.dtype)
    if mode == "wrap":  # the first and the last pixel overlap
        rest = fmod(p, tf.maximum(last, 1))
        # A point just below 0 must not round onto the last pixel, where the slope is the mirrored one.
        rounded = (rest < 0) & (rest + last == last)
        shift = select(rounded, last * (1 - np.finfo(p.dtype.name).eps), last)
        return select(p < 0, rest + shift, select(p > last, rest, p))
    # Folding before rounding decides which way a tie goes.
    if order == 0 and _SCIPY_PADDINGS[mode] == "reflect":
        return _reflect(p, -0.5, last + 1)
    if order == 0 and mode == "mirror":
        phase = fmod(p, tf.maximum(2 * last, 1))
        return select((phase > last) & (phase < last + 1), phase, _reflect(p, 0.0, last))
    return p


@public
@in_parts
def map_coordinates(
    input: TensorLike,
    coordinates: TensorLike | Sequence[Any],
    order: int = 3,
    mode: str = "constant",
    cval: Fill = 0.0,
    prefilter: bool = True,
) -> Tensor:
    """Interpolates an array at real-valued indices, like `scipy.ndimage.map_coordinates`.

    The result is differentiable with respect to `input` and `coordinates`. The modes have SciPy's meanings:
    what JAX's function calls `"constant"` and `"wrap"` are `"grid-constant"` and `"grid-wrap"`.

    Args:
        input: `(*S)`: floats, complex numbers, integers or bools. All `D` axes are spatial.
        coordinates: `(D, *P)` floats or integers, or a sequence of one array per axis. These broadcast to
            `(*P)`.
        order: 0 for nearest, or 1 for linear. The default is SciPy's 3, so it must be given.
        mode: How the array goes on beyond its edges: `"constant"`, `"grid-constant"`, `"nearest"`,
            `"reflect"`, `"grid-mirror"`, `"mirror"`, `"wrap"` or `"grid-wrap"`.
        cval: The number that lies outside under `"constant"` and `"grid-constant"`.
        prefilter: Has no effect, as only splines are prefiltered.

    Returns:
        `(*P)`, in the floating type of `input`. Integers and bools keep their type at order 0, and otherwise
        give floats, where SciPy would round.

    Raises:
        NoSplinesError: If `order` is over 1.

    Example:
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> image = tf.constant([[0.0, 1.0, 2.0], [4.0, 5.0, 6.0]])
        >>> rows, cols = tf.constant([0.5, 1.0]), tf.constant([1.0, 0.5])
        >>> tf_impl.map_coordinates(image, [rows, cols], order=1).numpy().tolist()
        [3.0, 4.5]
    """
    image = as_tensor("input", input, dtypes.IMAGES)
    if isinstance(coordinates, (tuple, list)):
        coordinates = _stack_rows(coordinates)
    coordinates = as_coords("coordinates", coordinates, components=0)
    layout = shapes.map_coordinates_layout(shape_of(image), shape_of(coordinates))
    kernel = options.check_map_coordinates_options(order, mode, prefilter, len(layout.size))
    kernels.check_order(order)
    limits.check_linear_axes("coordinates", kernel, len(layout.size), "TensorFlow")
    result = dtypes.result_dtype(image.dtype.name, coordinates.dtype.name, exact=kernel == "nearest")
    compute = compute_dtype(image, coordinates)
    dtype = compute if result in dtypes.FLOATS else result
    fill = as_fill("cval", cval, layout, dtype)

    size, count = values_of(layout.size), count_of(layout.points)
    coordinates = as_positions(require_pixels(coordinates, "input", layout.size), image)
    rows = zip(tf.unstack(reshape(coordinates, (len(size), 1, 1, count, 1))), size, strict=True)
    paddings = [_SCIPY_PADDINGS[mode]] * len(size)
    if mode == "constant":
        cuts = [((p < 0) | (p > as_number(length - 1, p.dtype)), p) for p, length in rows]
        found = stencil(size, [keep(~cut, p) for cut, p in cuts], kernel, paddings, compute)
        found = found._replace(outside=reduce(tf.logical_or, [cut for cut, _ in cuts]))
    else:
        found = stencil(
            size, [_scipy_position(p, n, order, mode) for p, n in rows], kernel, paddings, compute
        )
    values = pull(to_planes(image, 1, layout.size, layout), found, fill, dtype)
    return tf.cast(reshape(values, values_of(layout.points)), result)


def _stack_rows(rows: Sequence[Any]) -> Tensor:
    # float64 holds Python's numbers exactly.
    arrays = [row if is_array(row) else np.array(row, np.float64) for row in rows]
    tensors = [as_tensor("coordinates", row, dtypes.POSITIONS) for row in arrays]
    shapes.check_rows([shape_of(row) for row in tensors])
    if len({row.dtype for row in tensors}) > 1:
        tensors = [widen(row, *tensors) for row in tensors]
    if not all(row.shape.is_fully_defined() and row.shape == tensors[0].shape for row in tensors):
        # Unlike `tf.broadcast_to`, a sum keeps the lengths that are known, and every converter has it.
        zeros = reduce(tf.add, map(tf.zeros_like, tensors))
        tensors = [row + zeros for row in tensors]
    return tf.stack(tensors)
