"""Making coordinates, and converting them between pixels and normalized units."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from gridtruth import dtypes, options, shapes
from ref_jax.arguments import as_array, as_positions, widen
from ref_jax.conventions import unnormalize


def pixel_grid(size: Sequence[int], *, indexing: str = "ij", dtype: DTypeLike | None = None) -> Array:
    """The coords `(*size, D)` at which sampling returns the image, by default in JAX's default float."""
    size, xy = shapes.check_size("size", size), options.check_indexing(indexing)
    dtype = jnp.result_type(float) if dtype is None else jnp.dtype(dtype)
    dtypes.check_dtype("dtype", dtype.name, dtypes.POSITIONS)
    axes = jnp.meshgrid(*(jnp.arange(length) for length in size), indexing="ij")
    return jnp.stack(axes[::-1] if xy else axes, axis=-1).astype(dtype)


def inside(coords: ArrayLike, size: Sequence[int], *, indexing: str = "ij") -> Array:
    """Whether each point is finite and within `[0, n - 1]` on every axis."""
    coords = as_array("coords", coords, dtypes.POSITIONS)
    size = shapes.check_positions("coords", coords.shape, size)
    last = jnp.array(size[::-1] if options.check_indexing(indexing) else size) - 1
    coords = as_positions(coords, dtypes.compute_dtype(coords.dtype.name))
    return jnp.all((coords >= 0) & (coords <= last), axis=-1)


def to_pixels(
    grid: ArrayLike, size: Sequence[int], align_corners: bool | None, *, indexing: str = "ij"
) -> Array:
    """The coords of a normalized `(x, y[, z])` grid in an image of spatial shape `size`."""
    grid = widen(as_array("grid", grid, dtypes.POSITIONS))
    lengths = jnp.array(shapes.check_positions("grid", grid.shape, size)[::-1], grid.dtype)
    coords = unnormalize(grid, lengths, options.check_align_corners(align_corners))
    return coords if options.check_indexing(indexing) else coords[..., ::-1]


def to_normalized(
    coords: ArrayLike, size: Sequence[int], align_corners: bool | None, *, indexing: str = "ij"
) -> Array:
    """The inverse of `to_pixels`. With `align_corners`, an axis of length 1 has no extent and gives 0."""
    coords = widen(as_array("coords", coords, dtypes.POSITIONS))
    lengths = jnp.array(shapes.check_positions("coords", coords.shape, size)[::-1], coords.dtype)
    corners = options.check_align_corners(align_corners)
    coords = coords if options.check_indexing(indexing) else coords[..., ::-1]
    if corners:
        return jnp.where(lengths > 1, 2 * coords / jnp.maximum(lengths - 1, 1) - 1, 0 * coords)
    return (2 * coords + 1) / lengths - 1
