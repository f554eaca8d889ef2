"""Warping an image by an affine or projective matrix."""

from collections.abc import Sequence
from functools import partial

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gridtruth import dtypes, options
from gridtruth import indexing as rules
from ref_jax import non_finite
from ref_jax.arguments import Fill, as_array, widen
from ref_jax.complex_images import in_parts
from ref_jax.grids import pixel_grid
from ref_jax.lifting import over_points
from ref_jax.sampling import sample


def map_point(matrix: Array, p: Array) -> Array:
    """`matrix @ (p, 1)`, divided by its last component if the matrix is square."""
    ndim = len(p)
    chex.assert_shape(matrix, ({ndim, ndim + 1}, ndim + 1))
    # This is not a matrix product, which accelerators may take at less than float32.
    mapped = jnp.sum(matrix[:, :ndim] * p, axis=-1) + matrix[:, ndim]
    if len(matrix) == ndim:
        return mapped
    # Each component is divided alone, since XLA would multiply a vector by a rounded reciprocal.
    return jnp.stack([non_finite.quotient(x, mapped[ndim]) for x in mapped[:ndim]])


@jax.jit
def _map_grid(matrices: Array, grid: Array) -> Array:
    return jax.vmap(lambda matrix: over_points(partial(map_point, matrix), grid))(matrices)


@in_parts
def transform(
    image: ArrayLike,
    matrix: ArrayLike,
    size: Sequence[int] | None = None,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    mask: ArrayLike | None = None,
    prefilter: bool = True,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Array:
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
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"`, `"catmull_rom"`, or `"spline2"` to `"spline5"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        fill: What lies outside the image under `"zeros"`: a number, or `(C,)` with one value per channel.
        mask: `(*S)` or `(N, *S)`: bools or non-negative weights. Pixels where it is 0 are left out, and the
            other weights renormalised. It needs `"nearest"` or `"linear"`.
        prefilter: False if the image already holds a spline's coefficients, from `spline_filter`.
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

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> image = jnp.array([[0.0, 1.0, 2.0], [4.0, 5.0, 6.0]])
        >>> matrix = jnp.array([[1.0, 0.0, 0.0], [0.0, 1.0, 0.5]])  # reads half a pixel to the right
        >>> ref_jax.transform(image, matrix, (2, 2)).tolist()
        [[0.5, 1.5], [4.5, 5.5]]
    """
    image, matrix = as_array("image", image, dtypes.IMAGES), as_array("matrix", matrix, dtypes.POSITIONS)
    channels_last = options.check_flag("channels_last", channels_last)
    layout = rules.transform_layout(image.shape, matrix.shape, size, channels_last)
    options.check_rule(mode, padding, len(layout.size))
    matrices = widen(matrix if layout.batched_coords else matrix[None], image)
    coords = _map_grid(matrices, pixel_grid(layout.points, indexing=indexing, dtype=matrices.dtype))
    return sample(
        image,
        coords if layout.leading == 2 else coords[0],
        mode=mode,
        padding=padding,
        fill=fill,
        mask=mask,
        prefilter=prefilter,
        indexing=indexing,
        channels_last=channels_last,
    )
