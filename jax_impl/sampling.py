"""Sampling at pixel coordinates, its derivative and its adjoint. The functions are described in `ref_jax`."""

from collections.abc import Sequence

from jax import Array
from jax.typing import ArrayLike

import ref_jax
from gridtruth import dtypes, options, shapes
from gridtruth._kernels.spec import Spec
from gridtruth.shapes import Layout
from jax_impl import _ops
from jax_impl._backends import choose_kernels, in_place_of
from jax_impl._frontend.points import make_call, sample_points, write
from ref_jax.arguments import Fill, as_array, widen


def _checked(image: ArrayLike, coords: ArrayLike, channels_last: bool) -> tuple[Array, Array, Layout]:
    image, coords = as_array("image", image, dtypes.IMAGES), as_array("coords", coords, dtypes.POSITIONS)
    channels_last = options.check_flag("channels_last", channels_last)
    return image, coords, shapes.sample_layout(image.shape, coords.shape, channels_last)


@in_place_of(ref_jax.sample)
def sample(
    image: ArrayLike,
    coords: ArrayLike,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    mask: ArrayLike | None = None,
    prefilter: bool = True,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Array:
    return sample_points(
        *_checked(image, coords, channels_last), mode, padding, fill, mask, prefilter, indexing
    )


@in_place_of(ref_jax.spatial_gradient)
def spatial_gradient(
    image: ArrayLike,
    coords: ArrayLike,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    mask: ArrayLike | None = None,
    prefilter: bool = True,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Array:
    checked = _checked(image, coords, channels_last)
    return sample_points(*checked, mode, padding, fill, mask, prefilter, indexing, gradient=True)


@in_place_of(ref_jax.splat)
def splat(
    values: ArrayLike,
    coords: ArrayLike,
    shape: Sequence[int],
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    indexing: str = "ij",
    channels_last: bool = False,
) -> Array:
    values, coords = as_array("values", values, dtypes.IMAGES), as_array("coords", coords, dtypes.POSITIONS)
    channels_last = options.check_flag("channels_last", channels_last)
    layout = shapes.splat_layout(values.shape, coords.shape, shape, channels_last)
    paddings, xy = options.check_rule(mode, padding, len(layout.size)), options.check_indexing(indexing)
    spec = Spec(mode, paddings, order=(0,) * len(paddings), xy=xy, grown=mode in options.SPLINES)
    return write(values, coords, make_call(values, coords, layout, spec, exact=False))


@in_place_of(ref_jax.spline_filter)
def spline_filter(
    image: ArrayLike,
    ndim: int,
    *,
    mode: str = "linear",
    padding: str | Sequence[str],
    channels_last: bool = False,
) -> Array:
    image = as_array("image", image, dtypes.IMAGES)
    layout = shapes.filter_layout(image.shape, ndim, options.check_flag("channels_last", channels_last))
    paddings = options.check_filter_rule(mode, padding, len(layout.size))
    instruction_set, filtered = choose_kernels(layout.size, image.shape), widen(image)
    first = layout.leading - bool(layout.channels_last and layout.leading)
    for axis, name in enumerate(paddings if mode in options.SPLINES else (), start=first):
        filtered = _ops.prefilter(filtered, axis, mode, name, instruction_set)
    return filtered.astype(dtypes.result_dtype(image.dtype.name, "float32", exact=False))
