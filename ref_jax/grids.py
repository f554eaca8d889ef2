"""Making coordinates, and converting them between pixels and normalized units."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from gridtruth import dtypes, options, shapes
from ref_jax.arguments import as_array, as_positions, widen
from ref_jax.conventions import unnormalize
from ref_jax.division import exact_quotient


def pixel_grid(size: Sequence[int], *, indexing: str = "ij", dtype: DTypeLike | None = None) -> Array:
    """Returns the position of every pixel: the coords at which sampling gives the image back.

    Args:
        size: The image's spatial shape: `D` integers, in array order.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        dtype: A floating or integer type. The default is JAX's default float.

    Returns:
        `(*size, D)`, of that `dtype`.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> ref_jax.pixel_grid((2, 2)).tolist()
        [[[0.0, 0.0], [0.0, 1.0]], [[1.0, 0.0], [1.0, 1.0]]]
    """
    size, xy = shapes.check_size("size", size), options.check_indexing(indexing)
    dtype = jnp.result_type(float) if dtype is None else jnp.dtype(dtype)
    dtypes.check_dtype("dtype", dtype.name, dtypes.POSITIONS)
    axes = jnp.meshgrid(*(jnp.arange(length) for length in size), indexing="ij")
    return jnp.stack(axes[::-1] if xy else axes, axis=-1).astype(dtype)


def inside(coords: ArrayLike, size: Sequence[int], *, indexing: str = "ij") -> Array:
    """Tells whether each point is finite and within `[0, n - 1]` on every axis of length `n`.

    Args:
        coords: `(*P, D)`: positions in pixels, as floats or integers.
        size: The image's spatial shape: `D` integers, in array order.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.

    Returns:
        `(*P)` bools.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> ref_jax.inside(jnp.array([[1.0, 2.0], [1.5, 2.0]]), (2, 3)).tolist()
        [True, False]
    """
    coords = as_array("coords", coords, dtypes.POSITIONS)
    size = shapes.check_positions("coords", coords.shape, size)
    last = jnp.array(size[::-1] if options.check_indexing(indexing) else size) - 1
    coords = as_positions(coords, dtypes.compute_dtype(coords.dtype.name))
    return jnp.all((coords >= 0) & (coords <= last), axis=-1)


def to_pixels(
    grid: ArrayLike, size: Sequence[int], align_corners: bool | None, *, indexing: str = "ij"
) -> Array:
    """Converts a normalized grid, as `grid_sample` takes it, to coords in pixels, as `sample` takes them.

    Args:
        grid: `(*P, D)`: positions from -1 to 1, as floats or integers, always in the order `(x, y[, z])`.
        size: The image's spatial shape: `D` integers, in array order.
        align_corners: True if -1 and 1 are the centres of the first and last pixels. If False or None, they
            are those pixels' outer edges.
        indexing: The order of the result's components: `"ij"` for array order, or `"xy"` for the reverse.

    Returns:
        `(*P, D)`, in float32 or wider.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> top_right = jnp.array([1.0, -1.0])
        >>> ref_jax.to_pixels(top_right, (4, 6), align_corners=True).tolist()
        [0.0, 5.0]
        >>> ref_jax.to_pixels(top_right, (4, 6), align_corners=False).tolist()
        [-0.5, 5.5]
    """
    grid = widen(as_array("grid", grid, dtypes.POSITIONS))
    lengths = jnp.array(shapes.check_positions("grid", grid.shape, size)[::-1], grid.dtype)
    coords = unnormalize(grid, lengths, options.check_align_corners(align_corners))
    return coords if options.check_indexing(indexing) else coords[..., ::-1]


def to_normalized(
    coords: ArrayLike, size: Sequence[int], align_corners: bool | None, *, indexing: str = "ij"
) -> Array:
    """Converts coords in pixels to a normalized grid: the inverse of `to_pixels`.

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
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> ref_jax.to_normalized(jnp.array([0.0, 4.0]), (3, 5), align_corners=True).tolist()
        [1.0, -1.0]
    """
    coords = widen(as_array("coords", coords, dtypes.POSITIONS))
    lengths = jnp.array(shapes.check_positions("coords", coords.shape, size)[::-1], coords.dtype)
    corners = options.check_align_corners(align_corners)
    coords = coords if options.check_indexing(indexing) else coords[..., ::-1]
    if corners:
        return jnp.where(lengths > 1, exact_quotient(2 * coords, jnp.maximum(lengths - 1, 1)) - 1, 0 * coords)
    return exact_quotient(2 * coords + 1, lengths) - 1
