"""The library for JAX users: every function of `ref_jax`, on compiled kernels where there are any."""

from jax_impl import draw, mesh
from jax_impl._backends import BackendError, backends, instruction_sets, record_kernels, use_backend
from jax_impl.dropins import grid_sample, map_coordinates
from jax_impl.indexing import assign, crop, paste
from jax_impl.resizing import interpolate, resize
from jax_impl.sampling import sample, spatial_gradient, splat, spline_filter
from jax_impl.warping import forward_warp, transform, warp
from ref_jax import (
    Rendering,
    Taps,
    affine_grid,
    inside,
    pixel_grid,
    soft_rasterize,
    taps,
    to_normalized,
    to_pixels,
)

__all__ = [
    "BackendError",
    "Rendering",
    "Taps",
    "affine_grid",
    "assign",
    "backends",
    "crop",
    "draw",
    "forward_warp",
    "grid_sample",
    "inside",
    "instruction_sets",
    "interpolate",
    "map_coordinates",
    "mesh",
    "paste",
    "pixel_grid",
    "record_kernels",
    "resize",
    "sample",
    "soft_rasterize",
    "spatial_gradient",
    "splat",
    "spline_filter",
    "taps",
    "to_normalized",
    "to_pixels",
    "transform",
    "use_backend",
    "warp",
]
