"""Making coordinates, and converting them between pixels and normalized units."""

from math import prod
from typing import Any

import tensorflow as tf
from tensorflow import Tensor

from gridtruth import dtypes, options, shapes
from tf_impl.arguments import Size, TensorLike, as_coords, as_positions, public, widen
from tf_impl.division import divide
from tf_impl.lengths import (
    Length,
    as_number,
    as_size,
    as_vector,
    require_pixels,
    reshape,
    shape_of,
    values_of,
)


@public
def pixel_grid(size: Size, *, indexing: str = "ij", dtype: Any = None) -> Tensor:
    """Returns the position of every pixel: the coords at which sampling gives the image back.

    A size may be or hold tensors.

    Args:
        size: The image's spatial shape: `D` integers, in array order.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        dtype: A floating or integer type. The default is float32.

    Returns:
        `(*size, D)`, of that `dtype`.

    Example:
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> tf_impl.pixel_grid((2, 2)).numpy().tolist()
        [[[0.0, 0.0], [0.0, 1.0]], [[1.0, 0.0], [1.0, 1.0]]]
    """
    size, xy = shapes.check_size("size", as_size("size", size)), options.check_indexing(indexing)
    dtype = tf.as_dtype(tf.float32 if dtype is None else dtype)
    dtypes.check_dtype("dtype", dtype.name, dtypes.POSITIONS)
    lengths, axes = values_of(size), []
    for axis, length in enumerate(lengths):
        steps = tf.cast(
            tf.range(require_pixels(as_number(length, tf.int64), "size", size[axis : axis + 1])), dtype
        )
        # Three axes whatever the size has, as TensorFlow broadcasts no more than five.
        block = as_vector([prod(lengths[:axis]), length, prod(lengths[axis + 1 :])])
        axes.append(reshape(tf.broadcast_to(steps[:, None], block), lengths))
    return tf.stack(axes[::-1] if xy else axes, axis=-1)


def _checked(name: str, positions: TensorLike, size: Size) -> tuple[Tensor, list[Length]]:
    positions = as_coords(name, positions)
    size = shapes.check_positions(name, shape_of(positions), as_size("size", size))
    return require_pixels(positions, "size", size), values_of(size)


@public
def inside(coords: TensorLike, size: Size, *, indexing: str = "ij") -> Tensor:
    """Tells whether each point is finite and within `[0, n - 1]` on every axis of length `n`.

    A size may be or hold tensors.

    Args:
        coords: `(*P, D)`: positions in pixels, as floats or integers.
        size: The image's spatial shape: `D` integers, in array order.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.

    Returns:
        `(*P)` bools.

    Example:
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> tf_impl.inside(tf.constant([[1.0, 2.0], [1.5, 2.0]]), (2, 3)).numpy().tolist()
        [True, False]
    """
    coords, lengths = _checked("coords", coords, size)
    last = as_vector(lengths[::-1] if options.check_indexing(indexing) else lengths) - 1
    coords = as_positions(coords)
    return tf.reduce_all((coords >= 0) & (coords <= tf.cast(last, coords.dtype)), axis=-1)


def unnormalize(x: Tensor, length: Length, corners: bool) -> Tensor:
    n = as_number(length, x.dtype)
    return (x + 1) * ((n - 1) / 2) if corners else (x + 1) * (n / 2) - 0.5


def normalize(p: Tensor, length: Length, corners: bool) -> Tensor:
    n = as_number(length, p.dtype)
    centred = p - (n - 1) / 2
    if not corners:
        return divide(centred, n / 2)
    return divide(centred, tf.maximum(n - 1, 1) / 2) * tf.cast(n > 1, p.dtype)


@public
def to_pixels(grid: TensorLike, size: Size, align_corners: bool | None, *, indexing: str = "ij") -> Tensor:
    """Converts a normalized grid, as `grid_sample` takes it, to coords in pixels, as `sample` takes them.

    A size may be or hold tensors.

    Args:
        grid: `(*P, D)`: positions from -1 to 1, as floats or integers, always in the order `(x, y[, z])`.
        size: The image's spatial shape: `D` integers, in array order.
        align_corners: True if -1 and 1 are the centres of the first and last pixels. If False or None, they
            are those pixels' outer edges.
        indexing: The order of the result's components: `"ij"` for array order, or `"xy"` for the reverse.

    Returns:
        `(*P, D)`, in float32 or wider.

    Example:
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> top_right = tf.constant([1.0, -1.0])
        >>> tf_impl.to_pixels(top_right, (4, 6), align_corners=True).numpy().tolist()
        [0.0, 5.0]
        >>> tf_impl.to_pixels(top_right, (4, 6), align_corners=False).numpy().tolist()
        [-0.5, 5.5]
    """
    grid, lengths = _checked("grid", grid, size)
    corners, xy = options.check_align_corners(align_corners), options.check_indexing(indexing)
    pairs = zip(tf.unstack(widen(grid), axis=-1), lengths[::-1], strict=True)
    coords = [unnormalize(x, length, corners) for x, length in pairs]
    return tf.stack(coords if xy else coords[::-1], axis=-1)


@public
def to_normalized(
    coords: TensorLike, size: Size, align_corners: bool | None, *, indexing: str = "ij"
) -> Tensor:
    """Converts coords in pixels to a normalized grid: the inverse of `to_pixels`.

    A size may be or hold tensors.

    Args:
        coords: `(*P, D)`: positions in pixels, as floats or integers.
        size: The image's spatial shape: `D` integers, in array order.
        align_corners: True if -1 and 1 are the centres of the first and last pixels. If False or None, they
            are those pixels' outer edges.
        indexing: The order of the components of `coords`: `"ij"` for array order, or `"xy"` for the reverse.

    Returns:
        `(*P, D)`, in the order `(x, y[, z])` and in float32 or wider. With `align_corners`, an axis of length
        1 has no extent and gives 0.

    Example:
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> tf_impl.to_normalized(tf.constant([0.0, 4.0]), (3, 5), align_corners=True).numpy().tolist()
        [1.0, -1.0]
    """
    coords, lengths = _checked("coords", coords, size)
    corners, xy = options.check_align_corners(align_corners), options.check_indexing(indexing)
    components = tf.unstack(widen(coords), axis=-1)
    pairs = zip(components if xy else components[::-1], lengths[::-1], strict=True)
    return tf.stack([normalize(p, length, corners) for p, length in pairs], axis=-1)
