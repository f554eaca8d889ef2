"""PyTorch's and SciPy's functions: their treatment of a coordinate, then `sample`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gridtruth import dtypes, options, shapes
from ref_jax.arguments import Fill, as_array, as_fill, from_batch, is_array, to_batch, widen
from ref_jax.conventions import SCIPY_PADDINGS, scipy_position, torch_position
from ref_jax.grids import pixel_grid, to_normalized
from ref_jax.lifting import over_batch, over_points
from ref_jax.sampling import sample


def grid_sample(
    input: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    channels_last: bool = False,
) -> Array:
    """`torch.nn.functional.grid_sample`, in values and gradients.

    `input` is `(N, C, H, W)` or `(N, C, D, H, W)`, and `grid` holds normalized `(x, y[, z])` positions.
    Either batch may be 1.
    """
    image, grid = as_array("input", input, dtypes.PIXELS), as_array("grid", grid, dtypes.POSITIONS)
    channels_last = options.check_flag("channels_last", channels_last)
    layout = shapes.grid_sample_layout(image.shape, grid.shape, channels_last)
    corners = options.check_grid_sample_options(mode, padding_mode, align_corners)
    values = _grid_sample(to_batch(image, layout), widen(grid, image), mode, padding_mode, corners)
    return from_batch(values, layout)


@partial(jax.jit, static_argnames=["mode", "padding_mode", "corners"])
def _grid_sample(images: Array, grid: Array, mode: str, padding_mode: str, corners: bool) -> Array:
    kernel, padding = options.GRID_SAMPLE_KERNELS[mode], options.grid_sample_padding(padding_mode, corners)
    lengths = jnp.array(images.shape[2:], grid.dtype)
    coords = torch_position(grid[..., ::-1], lengths, kernel, padding, corners)
    return over_batch(partial(sample, mode=kernel, padding=padding), images, coords)


def affine_grid(
    theta: ArrayLike, size: Sequence[int], align_corners: bool | None = None, *, channels_last: bool = False
) -> Array:
    """`torch.nn.functional.affine_grid`: the grid `(N, *S, D)` of the matrices `theta`, `(N, D, D + 1)`."""
    theta = as_array("theta", theta, dtypes.FLOATS)
    spatial = shapes.affine_grid_size(theta.shape, size, options.check_flag("channels_last", channels_last))
    matrices = widen(theta)
    identity = to_normalized(pixel_grid(spatial, dtype=matrices.dtype), spatial, align_corners)

    def transform(matrix: Array) -> Array:
        # Not a matrix product, which accelerators may take at less than float32.
        return over_points(lambda x: jnp.sum(matrix[:, :-1] * x, axis=-1) + matrix[:, -1], identity)

    return jax.vmap(transform)(matrices).astype(theta.dtype)


def map_coordinates(
    input: ArrayLike,
    coordinates: ArrayLike | Sequence[Any],
    order: int = 3,
    mode: str = "constant",
    cval: Fill = 0.0,
    prefilter: bool = True,
) -> Array:
    """`scipy.ndimage.map_coordinates`, differentiable. `coordinates` is `(D, *P)`, or one array per axis."""
    image = as_array("input", input, dtypes.PIXELS)
    if isinstance(coordinates, (tuple, list)):
        rows = [row if is_array(row) else jnp.asarray(row) for row in coordinates]
        shapes.check_rows([row.shape for row in rows])
        coordinates = jnp.stack(rows)
    coordinates = as_array("coordinates", coordinates, dtypes.POSITIONS)
    layout = shapes.map_coordinates_layout(image.shape, coordinates.shape)
    kernel = options.check_map_coordinates_options(order, mode)
    coords = widen(jnp.moveaxis(coordinates, 0, -1), image)
    result = dtypes.result_dtype(image.dtype.name, coords.dtype.name, kernel == "nearest")
    fill = as_fill("cval", cval, layout, coords.dtype.name if result in dtypes.FLOATS else result)[0]
    return _map_coordinates(image, coords, fill, kernel, mode, options.check_flag("prefilter", prefilter))


@partial(jax.jit, static_argnames=["kernel", "mode", "prefilter"])
def _map_coordinates(image: Array, p: Array, fill: Array, kernel: str, mode: str, prefilter: bool) -> Array:
    p, cuts = scipy_position(p, jnp.array(image.shape, p.dtype), kernel, mode)
    cut = cuts.any(axis=-1) & ~jnp.isnan(p).any(axis=-1)
    # A point that is cut has no slope along its other axes either, whatever pixels lie there.
    p = jnp.where(cut[..., None], 0, p)
    values = sample(image, p, mode=kernel, padding=SCIPY_PADDINGS[mode], fill=fill, prefilter=prefilter)
    return jnp.where(cut, fill.astype(values.dtype), values)
