"""PyTorch's and SciPy's functions, whose treatment of a coordinate happens inside the kernel."""

from collections.abc import Sequence
from typing import Any

from jax import Array
from jax.typing import ArrayLike

import ref_jax
from gridtruth import dtypes, options, shapes
from gridtruth._kernels.dropins import grid_sample_spec, map_coordinates_spec
from gridtruth.spline_fill import check_spline_fill
from jax_impl._backends import in_place_of
from jax_impl._frontend.points import check_fill, make_call, read
from ref_jax.arguments import Fill, as_array, as_coordinates, is_readable


@in_place_of(ref_jax.grid_sample)
def grid_sample(
    input: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    channels_last: bool = False,
) -> Array:
    image, grid = as_array("input", input, dtypes.IMAGES), as_array("grid", grid, dtypes.POSITIONS)
    channels_last = options.check_flag("channels_last", channels_last)
    layout = shapes.grid_sample_layout(image.shape, grid.shape, channels_last)
    corners = options.check_grid_sample_options(mode, padding_mode, align_corners)
    spec = grid_sample_spec(
        mode, padding_mode, len(layout.size), corners=corners, channels_last=channels_last
    )
    return read(image, grid, None, None, make_call(image, grid, layout, spec, exact=mode == "nearest"))


@in_place_of(ref_jax.map_coordinates)
def map_coordinates(
    input: ArrayLike,
    coordinates: ArrayLike | Sequence[Any],
    order: int = 3,
    mode: str = "constant",
    cval: Fill = 0.0,
    prefilter: bool = True,
) -> Array:
    image = as_array("input", input, dtypes.IMAGES)
    coordinates = as_coordinates(coordinates)
    layout = shapes.map_coordinates_layout(image.shape, coordinates.shape)
    kernel = options.check_map_coordinates_options(order, mode, prefilter, len(layout.size))
    spec = map_coordinates_spec(kernel, mode, image.ndim, prefilter=bool(prefilter))
    call = make_call(image, coordinates, layout, spec, exact=kernel == "nearest")
    call = call._replace(plan=call.plan._replace(components_first=True))
    fill = check_fill("cval", cval, call)
    check_spline_fill("cval", cval, kernel, spec.padding, spec.grown, is_readable)
    return read(image, coordinates, fill, None, call)
