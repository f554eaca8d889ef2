"""PyTorch's and SciPy's functions: their treatment of a coordinate, then `sample`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gridtruth import dtypes, limits, options, shapes
from gridtruth.spline_fill import check_spline_fill
from ref_jax.arguments import (
    Fill,
    as_array,
    as_coordinates,
    as_fill,
    from_batch,
    is_readable,
    to_batch,
    widen,
)
from ref_jax.base_grid import base_positions
from ref_jax.complex_images import in_parts
from ref_jax.conventions import SCIPY_PADDINGS, scipy_position, torch_position
from ref_jax.lifting import over_batch, over_points
from ref_jax.sampling import sample


@in_parts
def grid_sample(
    input: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    channels_last: bool = False,
) -> Array:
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
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> image = jnp.array([[[[0.0, 1.0], [2.0, 3.0]]]])
        >>> grid = jnp.array([[[[0.0, 0.0], [1.0, -1.0]]]])  # the middle, and the top right
        >>> ref_jax.grid_sample(image, grid, align_corners=True).tolist()
        [[[[1.5, 1.0]]]]
    """
    image, grid = as_array("input", input, dtypes.IMAGES), as_array("grid", grid, dtypes.POSITIONS)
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
    """Makes the grid of an affine map for `grid_sample`, like `torch.nn.functional.affine_grid`.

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
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> theta = jnp.array([[[1.0, 0.0, 0.25], [0.0, 1.0, 0.0]]])  # reads further to the right
        >>> ref_jax.affine_grid(theta, (1, 1, 1, 2)).tolist()
        [[[[-0.25, 0.0], [0.75, 0.0]]]]
    """
    theta = as_array("theta", theta, dtypes.FLOATS)
    spatial = shapes.affine_grid_size(theta.shape, size, options.check_flag("channels_last", channels_last))
    matrices, corners = widen(theta), options.check_align_corners(align_corners)
    axes = jnp.meshgrid(*(base_positions(n, corners, matrices.dtype) for n in spatial), indexing="ij")
    identity = jnp.stack(axes[::-1], axis=-1)

    def transform(matrix: Array) -> Array:
        # Not a matrix product, which accelerators may take at less than float32.
        return over_points(lambda x: jnp.sum(matrix[:, :-1] * x, axis=-1) + matrix[:, -1], identity)

    return jax.vmap(transform)(matrices).astype(theta.dtype)


@in_parts
def map_coordinates(
    input: ArrayLike,
    coordinates: ArrayLike | Sequence[Any],
    order: int = 3,
    mode: str = "constant",
    cval: Fill = 0.0,
    prefilter: bool = True,
) -> Array:
    """Interpolates an array at real-valued indices, like `scipy.ndimage.map_coordinates`.

    The result is differentiable with respect to `input` and `coordinates`. The modes have SciPy's meanings:
    what JAX's function calls `"constant"` and `"wrap"` are `"grid-constant"` and `"grid-wrap"`.

    Args:
        input: `(*S)`: floats, complex numbers, integers or bools. All `D` axes are spatial.
        coordinates: `(D, *P)` floats or integers, or a sequence of one array per axis. These broadcast to
            `(*P)`.
        order: The spline's degree, from 0 (nearest) and 1 (linear) to 5.
        mode: How the array goes on beyond its edges: `"constant"`, `"grid-constant"`, `"nearest"`,
            `"reflect"`, `"grid-mirror"`, `"mirror"`, `"wrap"` or `"grid-wrap"`.
        cval: The number that lies outside under `"constant"` and `"grid-constant"`.
        prefilter: False if `input` already holds a spline's coefficients.

    Returns:
        `(*P)`, in the floating type of `input`. Integers and bools keep their type at order 0, and otherwise
        give floats, where SciPy would round.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> image = jnp.array([[0.0, 1.0, 2.0], [4.0, 5.0, 6.0]])
        >>> rows, cols = jnp.array([0.5, 1.0]), jnp.array([1.0, 0.5])
        >>> ref_jax.map_coordinates(image, [rows, cols], order=1).tolist()
        [3.0, 4.5]
    """
    image = as_array("input", input, dtypes.IMAGES)
    coordinates = as_coordinates(coordinates)
    layout = shapes.map_coordinates_layout(image.shape, coordinates.shape)
    kernel = options.check_map_coordinates_options(order, mode, prefilter, len(layout.size))
    limits.check_linear_axes("coordinates", kernel, image.ndim, "JAX")
    coords = widen(jnp.moveaxis(coordinates, 0, -1), image)
    result = dtypes.result_dtype(image.dtype.name, coords.dtype.name, kernel == "nearest")
    fill = as_fill("cval", cval, layout, coords.dtype.name if result in dtypes.FLOATS else result)[0]
    check_spline_fill("cval", cval, kernel, [SCIPY_PADDINGS[mode]], prefilter, is_readable)
    return _map_coordinates(image, coords, fill, kernel, mode, bool(prefilter))


@partial(jax.jit, static_argnames=["kernel", "mode", "prefilter"])
def _map_coordinates(image: Array, p: Array, fill: Array, kernel: str, mode: str, prefilter: bool) -> Array:
    p, cuts = scipy_position(p, jnp.array(image.shape, p.dtype), kernel, mode)
    cut = cuts.any(axis=-1) & ~jnp.isnan(p).any(axis=-1)
    # A point that is cut has no slope along its other axes either, whatever pixels lie there.
    p = jnp.where(cut[..., None], 0, p)
    values = sample(image, p, mode=kernel, padding=SCIPY_PADDINGS[mode], fill=fill, prefilter=prefilter)
    return jnp.where(cut, fill.astype(values.dtype), values)
