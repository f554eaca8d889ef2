"""PyTorch's and SciPy's functions: their treatment of a coordinate, then `sample`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jax.typing import ArrayLike

from gridtruth import dtypes, options, shapes
from ref_jax.arguments import Fill, as_array, as_fill, from_batch, is_array, to_batch, widen
from ref_jax.grids import pixel_grid, to_normalized, to_pixels
from ref_jax.lifting import over_batch, over_points
from ref_jax.sampling import sample


def clamp(p: Array, lengths: Array) -> Array:
    """PyTorch's: the slope is 0 on the edges too."""
    return jnp.where((p > 0) & (p < lengths - 1), p, stop_gradient(jnp.clip(p, 0, lengths - 1)))


def reflect(p: Array, low: float, span: Array) -> Array:
    """`p` folded into `[low, low + span]` by mirrors at both ends."""
    distance = jnp.fmod(jnp.where(p < low, low - p, p - low), jnp.maximum(2 * span, 1))
    folded = low + jnp.where(distance < span, distance, 2 * span - distance)
    return jnp.where((p >= low) & (p < low + span), p, folded)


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
    size = images.shape[2:]
    lengths = jnp.array(size, grid.dtype)
    padding = options.grid_sample_padding(padding_mode, corners)

    def locate(x: Array) -> Array:
        if padding_mode == "reflection":
            x = jnp.fmod(x, 4)  # one whole period, so that no finite x overflows
        finite = jnp.isfinite(x)
        p = to_pixels(jnp.where(finite, x, 0), size, corners)
        if mode != "bicubic" and padding_mode == "reflection":
            p = reflect(p, 0, lengths - 1) if corners else reflect(p, -0.5, lengths)
        if mode != "bicubic" and padding_mode != "zeros":
            p = clamp(p, lengths)
        if mode == "nearest":
            p = jnp.rint(p)
        return jnp.where(finite[::-1], p, x[::-1])

    kernel = options.GRID_SAMPLE_KERNELS[mode]
    return over_batch(partial(sample, mode=kernel, padding=padding), images, over_points(locate, grid))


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
    last = jnp.array(image.shape, p.dtype) - 1
    beyond = (p < 0) | (p > last)
    padding = _SCIPY_PADDINGS[mode]
    if mode == "constant":
        p = jnp.where(beyond.any(axis=-1, keepdims=True) & ~jnp.isnan(p), 0, p)
    elif mode == "wrap":
        # The first and the last pixel overlap.
        rest = jnp.fmod(p, jnp.maximum(last, 1))
        # A point just below 0 must not round onto the last pixel, where the slope is the mirrored one.
        shift = jnp.where((rest < 0) & (rest + last == last), jnp.nextafter(last, 0), last)
        p = jnp.where(beyond, rest + jnp.where(p < 0, shift, 0), p)
    elif kernel == "nearest" and padding == "reflect":
        # Folding before rounding decides which way a tie goes.
        p = reflect(p, -0.5, last + 1)
    elif kernel == "nearest" and mode == "mirror":
        phase = jnp.fmod(p, jnp.maximum(2 * last, 1))
        p = jnp.where((phase > last) & (phase < last + 1), phase, reflect(p, 0, last))
    values = sample(image, p, mode=kernel, padding=padding, fill=fill, prefilter=prefilter)
    if mode == "constant":
        return jnp.where(beyond.any(axis=-1) & ~jnp.isnan(p).any(axis=-1), fill.astype(values.dtype), values)
    return values
